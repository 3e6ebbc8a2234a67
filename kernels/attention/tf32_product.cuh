// Products of floats on tensor cores, with nearly all of their precision. Needs sm_80.
#pragma once
#include "core/floats.cuh"
#include "core/mma.cuh"

// d (16x8) += a (16x8) * b (8x8), with the last 13 bits of each input ignored. A lane has a's rows
// g and g + 8 in column q, then in column q + 4; b's rows q and q + 4; and d as in mma_m16n8k16.
__device__ inline void mma_tf32(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// To ldmatrix, a row of eight 16-bit values is as good as four floats. A lane gets float (g, q) of
// each block.
__device__ inline Floats<4> ldmatrix_floats(const float* row) {
  unsigned bits[4];
  ldmatrix_x4(bits, row);
  Floats<4> floats;
  memcpy(&floats, bits, sizeof(bits));
  return floats;
}

// Each float as the nearest TF32 number, and the rest.
template <int N>
struct Halves {
  unsigned high[N], low[N];

  __device__ Halves(const Floats<N>& floats) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      high[i] = (__float_as_uint(floats[i]) + 0x1000) & ~0x1fff;
      low[i] = __float_as_uint(floats[i] - __uint_as_float(high[i]));
    }
  }
};

// A lane's share of 16 x 8 sums. Tensor cores round a sum toward zero at every step, so the small
// products are kept from adding steps to the large ones.
struct Tf32Sums {
  float large[4] = {}, small[4] = {};

  __device__ void add_product(const Halves<4>& a, const Halves<2>& b) {
    mma_tf32(small, a.low, b.high);
    mma_tf32(large, a.high, b.high);
    mma_tf32(small, a.high, b.low);
  }

  // The low half of an infinity is NaN.
  __device__ float operator[](int i) const { return large[i] + (isinf(large[i]) ? 0 : small[i]); }
};
