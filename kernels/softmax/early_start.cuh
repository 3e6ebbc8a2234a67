// For a kernel on rows that is launched as a dependent. It must start early before it touches
// global memory.
#pragma once
#include "core/dependent_launch.cuh"
#include "core/prefetch.cuh"
#include "core/types.cuh"

// Asks L2 for this block's share of x: its rows, or its part of one.
template <typename Team, typename T>
__device__ void prefetch_share(const T* x, long long rows, int width) {
  if (threadIdx.x == 0) {
    const int each = ceil_div(width, Team::size());
    const long long first = Team::row() * width + Team::rank() * each;
    const int count = min(rows * width - first, 1LL * each * blockDim.x);
    const int bytes = count * int(sizeof(T)) / 16 * 16;
    if (bytes > 0) prefetch_run(x + first, bytes);
  }
}

// The kernel before may still be writing x, so we cannot read it yet. But L2 sees every write, so
// it may fetch x now.
template <typename Team, typename T>
__device__ void start_early(const T* x, long long rows, int width, bool prefetch = true) {
  if (prefetch) prefetch_share<Team>(x, rows, width);
  wait_for_previous_kernel();
  let_next_kernel_start();
}
