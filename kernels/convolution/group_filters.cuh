// A warp's WN filters, of groups that have G channels and G filters, as fragments in its registers.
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

// Half of ldmatrix_x4: two blocks, at which lanes 0 to 15 point.
__device__ inline void ldmatrix_x2(unsigned (&registers)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(registers[0]), "=r"(registers[1])
               : "r"(shared_address(row))
               : "memory");
}

template <typename T, int G, int WN, int kTaps>
struct GroupFilters {
  static_assert(G % 8 == 0 || G == 2 || G == 4, "a group is whole chunks, or a chunk whole groups");
  static_assert(G > 8 || WN == 16, "the warp has two chunks, with eight filters for each");
  static constexpr int kChunks = ceil_div(G, 8);   // of a filter, under one tap
  static constexpr int kSharers = ceil_div(8, G);  // the groups in one chunk
  static constexpr int kFragments = WN / 8;
  unsigned b[kFragments][kTaps][kChunks];

  // `w` is (filter, tap, channel). Beyond the last filter, it is repeated.
  __device__ GroupFilters(const T* w, int first, int filters) {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int j = 0; j < kFragments; ++j) {
      const T* pairs =
          w + min(first + 8 * j + lane / 4, filters - 1) * kTaps * G + lane % 4 * 2 % G;
#pragma unroll
      for (int i = 0; i < kTaps * kChunks; ++i)
        b[j][i / kChunks][i % kChunks] = reinterpret_cast<const unsigned&>(pairs[i * G / kChunks]);
    }
  }

  // The sums of 16 pixels. `under(tap)` points at this lane's row for ldmatrix.
  template <typename Under>
  __device__ void multiply(float (&sums)[kFragments][4], Under under) const {
    // Of the groups that share a chunk, this one has the lane's two channels, and its two filters.
    const int mine = threadIdx.x % 4 * 2 / G;
    float of_group[kSharers][kFragments][4] = {};
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      if constexpr (G > 8) {
        add_wide(of_group[0], tap, under(tap));
      } else {
        unsigned a[4];
        ldmatrix_x4(a, under(tap));
        // Each group has an mma of its own, with the others' channels hidden. Weights of zero
        // would save that, but would let an infinity spoil the group next door.
#pragma unroll
        for (int j = 0; j < 2; ++j)
#pragma unroll
          for (int n = 0; n < kSharers; ++n)
            mma_m16n8k8<T>(of_group[n][j], n == mine ? a[2 * j] : 0, n == mine ? a[2 * j + 1] : 0,
                           b[j][tap][0]);
      }
    }
#pragma unroll
    for (int n = 0; n < kSharers; ++n)
#pragma unroll
      for (int i = 0; i < 4 * kFragments; ++i)
        if (n == 0 || n == mine) sums[i / 4][i % 4] = of_group[n][i / 4][i % 4];
  }

 private:
  // One tap of a group of several chunks: two of them at a time, and then any that is left over.
  __device__ void add_wide(float (&sums)[kFragments][4], int tap, const T* row) const {
    unsigned a[4];
#pragma unroll
    for (int c = 0; c + 1 < kChunks; c += 2) {
      ldmatrix_x4(a, row + 8 * c);
#pragma unroll
      for (int j = 0; j < kFragments; ++j) mma_m16n8k16<T>(sums[j], a, &b[j][tap][c]);
    }
    if constexpr (kChunks % 2) {
      ldmatrix_x2(a, row + G - 8);
#pragma unroll
      for (int j = 0; j < kFragments; ++j)
        mma_m16n8k8<T>(sums[j], a[0], a[1], b[j][tap][kChunks - 1]);
    }
  }
};
