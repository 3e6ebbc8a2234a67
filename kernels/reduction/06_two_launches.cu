// Rung 6: the partial results meet in a second kernel, which is launched early and waits for the
// first to end. That leaves no counter to clear, no fence and no ticket.
#include "core/dependent_launch.cuh"
#include "fold.cuh"

template <typename T, typename Out, typename Reducer, int THREADS, int LOADS>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_two_launches(long long n, Pitched<T> x, float divisor, Out* out, int parts,
                        typename Reducer::State* partials) {
  let_next_kernel_start();
  const Reducer reducer;
  const int row = blockIdx.x / parts, part = blockIdx.x % parts;
  auto state = fold<THREADS, LOADS>(reducer, n, x.row(row), threadIdx.x, part, parts);
  state = block_reduce(state, reducer);

  if (threadIdx.x > 0) return;
  if (parts > 1) {
    partials[blockIdx.x] = state;
  } else {  // there is no second launch
    out[row] = Out(reducer.finish(state, divisor));
  }
}

// A block for each row.
template <typename Out, typename Reducer>
__global__ void __launch_bounds__(1024)
    merge_parts(int parts, const typename Reducer::State* partials, float divisor, Out* out) {
  wait_for_previous_kernel();
  const Reducer reducer;
  const auto state = merge_in_block(reducer, parts, partials + 1LL * blockIdx.x * parts);
  if (threadIdx.x == 0) out[blockIdx.x] = Out(reducer.finish(state, divisor));
}
