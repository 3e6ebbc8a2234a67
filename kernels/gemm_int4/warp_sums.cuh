// Rungs 3 and 4: one warp's sums on tensor cores. As in gemm/20_skinny.cu, they are transposed:
// 16 rows of W are an instruction's rows, and 8 rows of X are its columns.
#pragma once
#include "core/mma.cuh"
#include "product.cuh"

// As in core/mma.cuh, four lanes share row g, and this one is number q of them.
__device__ inline int g() { return lane_id() / 4; }
__device__ inline int q() { return lane_id() % 4; }

template <int BM, int BN>
using Totals = float[BM][BN + 4];  // padded, to spread a column over the banks

template <typename T, int BM, int BN>
struct WarpSums {
  float sums[BN / 16][BM / 8][4] = {};

  // Adds 8 values of k for each lane. Element i of each array is of row 8i + g, of W or of X.
  __device__ void add(const unsigned (&words)[BN / 8], const Group<T> (&groups)[BN / 8],
                      const Chunk (&x)[BM / 8]) {
    const auto weights = [&](int i) {
      return same_bits<Chunk>(unpack(words[i], groups[i].scale, groups[i].zero_point));
    };
#pragma unroll
    for (int n = 0; n < BN / 16; ++n) {
      const Chunk upper = weights(2 * n), lower = weights(2 * n + 1);
#pragma unroll
      for (int r = 0; r < 4; r += 2) {
        const unsigned a[] = {upper[r], lower[r], upper[r + 1], lower[r + 1]};
#pragma unroll
        for (int m = 0; m < BM / 8; ++m) mma_m16n8k16<T>(sums[n][m], a, &x[m][r]);
      }
    }
  }

  template <int kPitch>
  __device__ void write(float (&tile)[BM][kPitch], int col0) const {
#pragma unroll
    for (int n = 0; n < BN / 16; ++n)
#pragma unroll
      for (int m = 0; m < BM / 8; ++m)
#pragma unroll
        for (int i = 0; i < 4; ++i)
          tile[8 * m + 2 * q() + i % 2][col0 + 16 * n + g() + i / 2 * 8] = sums[n][m][i];
  }
};

// The block's threads add up what its warps found for each slice of k, and store the totals.
template <int BM, int BN, typename Result>
__device__ void store_totals(const Totals<BM, BN>* slices, int count, const Result& C,
                             int threads) {
  const int row0 = blockIdx.y * BM, rows = min(BM, C.batches * C.rows - row0);
  for (int i = threadIdx.x; i < rows * BN; i += threads) {
    float total = 0;
#pragma unroll 4
    for (int slice = 0; slice < count; ++slice) total += slices[slice][i / BN][i % BN];
    store_sum(C, row0 + i / BN, blockIdx.x * BN + i % BN, total);
  }
}
