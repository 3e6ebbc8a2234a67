// Rows too short to occupy a block. Each gets LANES lanes of a warp, so there is no barrier and no
// shared memory.
#include "fold.cuh"

template <typename T, typename Out, typename Reducer, int THREADS, int LOADS, int LANES>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_short_rows(long long rows, int n, Pitched<T> x, float divisor, Out* out) {
  const Reducer reducer;
  const long long row = 1LL * blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES;
  const int lane = threadIdx.x % LANES;
  auto state = reducer.identity();
  if (row < rows) state = fold<LANES, LOADS>(reducer, n, x.row(row), lane, 0, 1);
  state = warp_reduce<LANES>(state, reducer);  // lanes with no row must still shuffle
  if (row < rows && lane == 0) out[row] = Out(reducer.finish(state, divisor));
}
