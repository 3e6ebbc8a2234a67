// One warp's share of attention on mma.sync: WM queries, against BN keys at a time.
#pragma once
#include "core/mma.cuh"
#include "online_softmax.cuh"

// kRows rows of a head. Padding makes a row an odd number of 16-byte chunks, so a column of chunks
// in eight rows covers all 32 banks. A swizzle would too, but its addresses cost registers.
template <typename T, int kRows, int kCols>
struct alignas(16) HeadTile {
  static_assert(sizeof(T) == 2 && kCols % 16 == 0, "a row is whole steps of an mma");
  T values[kRows][kCols + 8];

  // The chunk that starts at column `col`, a multiple of 8.
  __device__ T& chunk(int row, int col) { return values[row][col]; }
};

// Shares out the 16-byte chunks of kRows x kCols values, from row `top` of a head on. Eight threads
// take each row, and call visit(row, column, address, whether it is inside the head).
template <int kThreads, int kRows, int kCols, typename T, typename Visit>
__device__ void for_each_chunk(const Matrix<T>& head, int top, Visit visit) {
  constexpr int kStep = kThreads / 8;
  static_assert(kRows % kStep == 0, "threads share the rows evenly");
  const unsigned y = threadIdx.x % kThreads / 8, x = threadIdx.x % 8 * 8;
  const int rows = head.rows - top - y;
  T* address = &head(top + y, x);  // stepped along, which is far cheaper than a 64-bit product
#pragma unroll
  for (int r = 0; r < kRows; r += kStep, address += kStep * head.pitch)
#pragma unroll
    for (int c = 0; c < kCols; c += 64)
      if (x + c < kCols) visit(y + r, x + c, address + c, r < rows && int(x + c) < head.cols);
}

// Eight accumulators, which are a lane's share of 16 x 16 sums, += a b.
template <typename T>
__device__ void mma_16x16(float* sums, const unsigned (&a)[4], const unsigned (&b)[4]) {
  mma_m16n8k16<T>(*reinterpret_cast<float (*)[4]>(sums), a, b);
  mma_m16n8k16<T>(*reinterpret_cast<float (*)[4]>(sums + 4), a, b + 2);
}

// A block's shared memory. Queries and keys are D wide, and the block makes DV columns of output.
template <typename T, int BM, int BN, int D, int DV>
struct AttentionTiles {
  HeadTile<T, BM, D> Qs;
  HeadTile<T, BN, D> Ks;
  HeadTile<T, BN, DV> Vs;
};

template <typename T, int BM, int BN, int WM, int D, int DV>
struct WarpAttention {
  static constexpr int kBands = WM / 16;  // of 16 queries, the height of one mma

  AttentionTiles<T, BM, BN, D, DV>& tiles;
  const unsigned lane = threadIdx.x % kWarpSize, y = threadIdx.x / kWarpSize * WM;  // its first row
  float scores[kBands][BN / 2], out[kBands][DV / 2] = {};
  OnlineSoftmax softmax[kBands];

  // scores = Qs Ks^T. Keys are stored [n][k], as B is in a GEMM.
  __device__ void score() {
    memset(scores, 0, sizeof(scores));
#pragma unroll
    for (int k = 0; k < D; k += 16) {
      unsigned a[kBands][4], b[4];
#pragma unroll
      for (int i = 0; i < kBands; ++i)
        ldmatrix_x4(a[i], &tiles.Qs.chunk(y + 16 * i + lane % 16, k + lane / 16 * 8));
#pragma unroll
      for (int n = 0; n < BN; n += 16) {
        ldmatrix_x4(b, &tiles.Ks.chunk(n + lane / 16 * 8 + lane % 8, k + lane / 8 % 2 * 8));
#pragma unroll
        for (int i = 0; i < kBands; ++i) mma_16x16<T>(&scores[i][n / 2], a[i], b);
      }
    }
  }

  // Turns the scores into weights. `query` and `key` are the corner of the block's tile.
  template <bool kLazy = false, typename RowMask>
  __device__ void weigh(RowMask mask, float scale, int query, int key) {
    if (key + BN > mask.end(query + y)) {  // most tiles are seen whole, even by the first query
#pragma unroll
      for (int i = 0; i < kBands; ++i) apply_mask(scores[i], mask, query + y + 16 * i, key);
    }
    if (!kLazy || must_fade(scale)) {
#pragma unroll
      for (int i = 0; i < kBands; ++i) softmax[i].raise_max(scores[i], scale).multiply(out[i]);
    }
#pragma unroll
    for (int i = 0; i < kBands; ++i) softmax[i].exponentiate(scores[i], scale);
  }

  // out += weights Vs. Values are stored [k][n], so ldmatrix transposes them.
  __device__ void add_values() {
    unsigned a[kBands][BN / 16][4], b[4];
#pragma unroll
    for (int i = 0; i < kBands; ++i) to_operands<T>(a[i], scores[i]);
#pragma unroll
    for (int k = 0; k < BN; k += 16)
#pragma unroll
      for (int n = 0; n < DV; n += 16) {
        ldmatrix_x4_trans(b, &tiles.Vs.chunk(k + lane % 16, n + lane / 16 * 8));
#pragma unroll
        for (int i = 0; i < kBands; ++i) mma_16x16<T>(&out[i][n / 2], a[i][k / 16], b);
      }
  }

  // A maximum that is a little out of date does as well as the true one. The warp decides as one.
  __device__ bool must_fade(float scale) const {
    bool outgrown = false;
#pragma unroll
    for (int i = 0; i < kBands; ++i) outgrown |= softmax[i].is_outgrown(scores[i], scale);
    return __any_sync(0xffffffff, outgrown);
  }

  // The output passes through the warp's own rows of Qs, so that it leaves in whole chunks.
  __device__ void store(const QueryTile<T>& tile, float scale) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
      softmax[i].finish().multiply(out[i]);
      softmax[i].store_lse(tile.lse, tile.first + y + 16 * i, tile.O.rows, scale);
#pragma unroll
      for (int j = 0; j < DV / 2; j += 2) {
        T& chunk = tiles.Qs.chunk(y + 16 * i + 8 * row_of(j) + lane / 4, j / 4 * 8);
        reinterpret_cast<unsigned*>(&chunk)[lane % 4] = pack_pair<T>(out[i][j], out[i][j + 1]);
      }
    }
    __syncwarp();
    for_each_chunk<kWarpSize, WM, DV>(
        tile.O, tile.first + y, [&](int r, int c, T* to, bool inside) {
          if (inside) vector_at<8>(*to) = vector_at<8>(tiles.Qs.chunk(y + r, c));
        });
  }
};
