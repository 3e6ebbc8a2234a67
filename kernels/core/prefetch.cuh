// Asking L2 to fetch memory. Nobody waits for it.
#pragma once
#include "features.cuh"

// The line of 128 bytes that holds `address`, on any card.
__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// A hint that costs one instruction on Hopper and later cards. Earlier ones go without.
// `bytes` is a multiple of 16, and the run is moved back to a 16-byte boundary.
__device__ inline void prefetch_run(const void* first, int bytes) {
  if constexpr (target_features().tma) {
    const size_t aligned = size_t(first) / 16 * 16;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(aligned), "r"(bytes));
  }
}
