// The consumers' loop for fp8, in the place of consume_tile. Each stage is multiplied from zero
// into partial sums, which the CUDA cores then add to the totals.
#pragma once
#include "byte_stage.cuh"
#include "core/pipeline.cuh"

// While this warpgroup adds, another has the tensor cores.
template <typename Ring, int kCount>
__device__ void promote_one(Ring& ring, unsigned step, float (&totals)[kCount], int warpgroup) {
  float partial[kCount];
  ring.acquire(step).multiply(partial, warpgroup, true);  // from zero, every time
  wgmma_wait<0>(partial);
  ring.release(step);
#pragma unroll
  for (int i = 0; i < kCount; ++i) totals[i] += partial[i];
}

// A wide tile has no room for every sum twice, so wgmma takes half of its columns at a time.
template <typename Ring, int kCount>
__device__ void promote_in_halves(Ring& ring, unsigned& step, float (&totals)[kCount],
                                  int warpgroup, int pairs) {
  float partial[kCount / 2];
  const auto* stage = &ring.acquire(step);
  for (int k0 = 0; k0 < pairs; k0 += BK, ++step) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      stage->multiply(partial, warpgroup, true, half * kCount);
      if (half == 1) stage = &ring.acquire(step + (k0 + BK < pairs));  // the next, if there is one
      wgmma_wait<0>(partial);
      if (half == 1) ring.release(step);
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) totals[half * kCount / 2 + i] += partial[i];
    }
  }
}

// A narrow tile has room for two sets of partial sums, and adds one while wgmma makes the other.
// The compiler would serialise wgmmas that ran on round a loop, so this stops after kSteps.
template <int kSteps, typename Ring, int kCount>
__device__ void promote_overlapped(Ring& ring, unsigned step, float (&totals)[kCount],
                                   int warpgroup) {
  float partial[2][kCount];
  ring.acquire(step).multiply(partial[0], warpgroup, true);
#pragma unroll
  for (int s = 0; s < kSteps; ++s) {
    if (s + 1 < kSteps) {
      ring.acquire(step + s + 1).multiply(partial[(s + 1) % 2], warpgroup, true);
      wgmma_wait<1>(partial[s % 2]);
    } else {
      wgmma_wait<0>(partial[s % 2]);
    }
    pin(partial[s % 2]);
    ring.release(step + s);
#pragma unroll
    for (int i = 0; i < kCount; ++i) totals[i] += partial[s % 2][i];
    pin(totals);
  }
}

// The best of those for a thread that can give kRoom registers to its totals and partial sums.
template <int kRoom, typename Ring, int kCount>
__device__ void consume_and_promote(Ring& ring, unsigned& step, float (&totals)[kCount],
                                    int warpgroup, int pairs) {
  if constexpr (2 * kCount > kRoom) {
    promote_in_halves(ring, step, totals, warpgroup, pairs);
  } else {
    const unsigned end = step + ceil_div(pairs, BK);
    if constexpr (3 * kCount <= kRoom) {
#pragma unroll 1
      for (; step + 4 <= end; step += 4) promote_overlapped<4>(ring, step, totals, warpgroup);
    }
#pragma unroll 1
    for (; step < end; ++step) promote_one(ring, step, totals, warpgroup);
  }
}
