// A warp's 16 filters, of groups that have G channels and G filters, as fragments in its registers.
#pragma once
#include "core/mma.cuh"

// As mma_m16n8k16, but for 8 values of k.
template <typename T>
__device__ void mma_m16n8k8(float (&d)[4], unsigned upper, unsigned lower, unsigned b) {
#define MMA_M16N8K8(type)                                        \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." type "." type      \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])           \
      : "r"(upper), "r"(lower), "r"(b))
  if constexpr (kSame<T, __half>) {
    MMA_M16N8K8("f16");
  } else {
    MMA_M16N8K8("bf16");
  }
#undef MMA_M16N8K8
}

template <typename T, int G, int kTaps>
struct GroupFilters {
  static_assert(G % 2 == 0 && 16 % G == 0, "16 channels are whole groups, and those whole pairs");
  static constexpr int kChunks = ceil_div(G, 8);   // of a filter, under one tap
  static constexpr int kSharers = ceil_div(8, G);  // the groups in one chunk
  unsigned b[2][kTaps][kChunks];

  // `w` is (filter, tap, channel). Beyond the last filter, it is repeated.
  __device__ GroupFilters(const T* w, int first, int filters) {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const T* pairs =
          w + min(first + 8 * j + lane / 4, filters - 1) * kTaps * G + lane % 4 * 2 % G;
#pragma unroll
      for (int i = 0; i < kTaps * kChunks; ++i)
        b[j][i / kChunks][i % kChunks] = reinterpret_cast<const unsigned&>(pairs[i * G / kChunks]);
    }
  }

  // The sums of 16 pixels, as two fragments. `under(tap)` points at this lane's row for ldmatrix.
  template <typename Under>
  __device__ void multiply(float (&sums)[2][4], Under under) const {
    // Of the groups that share a chunk, this one has the lane's two channels, and its two filters.
    const int mine = threadIdx.x % 4 * 2 / G;
    float of_group[kSharers][2][4] = {};
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      unsigned a[4];
      ldmatrix_x4(a, under(tap));
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if constexpr (G == 16) {
          mma_m16n8k16<T>(of_group[0][j], a, b[j][tap]);
        } else {
          // Each group has an mma of its own, with the others' channels hidden. Weights of zero
          // would save that, but would let an infinity spoil the group next door.
#pragma unroll
          for (int n = 0; n < kSharers; ++n)
            mma_m16n8k8<T>(of_group[n][j], n == mine ? a[2 * j] : 0, n == mine ? a[2 * j + 1] : 0,
                           b[j][tap][0]);
        }
      }
    }
#pragma unroll
    for (int n = 0; n < kSharers; ++n)
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (n == 0 || n == mine) sums[i / 4][i % 4] = of_group[n][i / 4][i % 4];
  }
};
