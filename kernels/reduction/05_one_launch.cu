// Rung 5: no atomic touches the data. Each block stores its partial result, and the last to finish
// merges them in a fixed order. So the bits repeat, and any reducer will do.
#include "fold.cuh"
#include "tickets.cuh"

// Reduces each row of n elements with `parts` blocks. A whole array is one row.
template <typename T, typename Out, typename Reducer, int THREADS, int LOADS>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_one_launch(long long n, Pitched<T> x, float divisor, Out* out, int parts,
                      typename Reducer::State* partials, unsigned* tickets) {
  const Reducer reducer;
  const int row = blockIdx.x / parts, part = blockIdx.x % parts;
  auto state = fold<THREADS, LOADS>(reducer, n, x.row(row), threadIdx.x, part, parts);
  state = block_reduce(state, reducer);

  if (parts > 1) {
    if (threadIdx.x == 0) partials[blockIdx.x] = state;
    if (!arrives_last(&tickets[row], parts)) return;
    state = merge_in_block(reducer, parts, partials + row * parts);
  }
  if (threadIdx.x == 0) out[row] = Out(reducer.finish(state, divisor));
}
