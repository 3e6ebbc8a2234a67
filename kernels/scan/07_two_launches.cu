// Rung 7: for an array that fits in L2, where reading twice is cheap and waiting is what costs.
// It is rung 4 without the middle launch: each block adds up the totals before its own. Both
// launches are dependent, and they fetch their tiles at the same time.
#include "core/dependent_launch.cuh"
#include "tile.cuh"

template <typename T, int kRounds, int kThreads>
__global__ void __launch_bounds__(kThreads)
    post_totals(Lines<T> lines, unsigned tiles_per_line, SumOf<T>* totals) {
  using Held = Tile<T, kRounds, kThreads>;
  const unsigned line = blockIdx.x / tiles_per_line, index = blockIdx.x % tiles_per_line;
  if (threadIdx.x == 0) lines.prefetch(line * lines.length + index * Held::kLength, Held::kLength);
  wait_for_previous_kernel();
  let_next_kernel_start();  // only now, which tells it that x is complete
  const Held tile(lines, line, index);
  if (threadIdx.x == 0) totals[blockIdx.x] = tile.total;
}

template <typename T, int kRounds, int kThreads>
__global__ void __launch_bounds__(kThreads)
    scan_two_launches(Lines<T> lines, unsigned tiles_per_line, const SumOf<T>* totals) {
  const unsigned line = blockIdx.x / tiles_per_line, index = blockIdx.x % tiles_per_line;
  let_next_kernel_start();
  // post_totals does not change x, so it may be read before the wait.
  const Tile<T, kRounds, kThreads> tile(lines, line, index);
  wait_for_previous_kernel();
  SumOf<T> mine = 0;
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < index; i += kThreads) mine += totals[blockIdx.x - index + i];
  tile.store_scan(block_prefix(mine).total);
}
