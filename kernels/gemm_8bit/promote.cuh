// Rungs 4 and 6: the consumers' loop for fp8.
#pragma once
#include "byte_stage.cuh"
#include "core/pipeline.cuh"

// In the place of consume_tile. There are not enough registers to have every sum twice, so wgmma
// takes half of a wide tile. While this warpgroup adds, the other one has the tensor cores.
template <typename Ring, int kCount>
__device__ void consume_and_promote(Ring& ring, unsigned& step, float (&totals)[kCount],
                                    int warpgroup, int pairs) {
  float partial[kCount <= 64 ? kCount : kCount / 2];
  constexpr int kAtOnce = sizeof(partial) / sizeof(float);
  for (int k0 = 0; k0 < pairs; k0 += BK, ++step) {
    const auto& stage = ring.acquire(step);
#pragma unroll
    for (int first = 0; first < kCount; first += kAtOnce) {
      stage.multiply(partial, warpgroup, true, 2 * first);  // from zero, every time
      wgmma_wait<0>(partial);
      if (first + kAtOnce == kCount) ring.release(step);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) totals[first + i] += partial[i];
    }
  }
}
