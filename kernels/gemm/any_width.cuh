// Loads and stores for a tile whose width is any multiple of 16, and so not whole panels.
#pragma once
#include "core/pipeline.cuh"
#include "core/staged_store.cuh"

// A K-major tile's rows lie one after another, so it can simply stop sooner.
template <typename T, int kRows>
  requires(kRows % 64 > 0)
struct OperandTile<T, kRows, Major::K> {
  SwizzledTile<T, kRows> rows;

  __device__ void load(const Operand& from, int batch, int top, int k0, Mbarrier& landed) {
    tma_load(&rows, from.map, min(batch, from.batches - 1), top, k0, landed);
  }

  template <int kBlocks>
  __device__ void load_share(const Operand& from, int batch, int top, int k0, Mbarrier& landed) {
    const int row = kRows / kBlocks * cluster_rank();
    batch = min(batch, from.batches - 1);
    tma_multicast<kBlocks>(rows.values[row], from.map, batch, top + row, k0, landed);
  }

  template <int kBlocks = 1>
  __device__ static void prefetch(const Operand& from, int batch, int top, int k0) {
    const int row = kBlocks == 1 ? 0 : kRows / kBlocks * cluster_rank();
    tma_prefetch(from.map, min(batch, from.batches - 1), top + row, k0);
  }

  __device__ unsigned long long descriptor(int, int k) const {
    return wgmma_descriptor(&rows) + k * sizeof(T) / 16;
  }
};

// An MN-major tile has whole panels all the same, and wgmma ignores the end of the last.
template <typename T, int kRows>
  requires(kRows % 64 > 0)
struct OperandTile<T, kRows, Major::MN> : OperandTile<T, ceil_div(kRows, 64) * 64, Major::MN> {};

// Stores a warp's last few columns, which would not fill TMA's box. Each 16 x 16 piece passes
// through `chunks`, from which a lane takes 16 bytes of one row.
template <typename T, typename Epilogue, bool kAligned, int kCount>
__device__ void store_rest(const Result<T, Epilogue, kAligned>& C, int row0, int col0,
                           float (&sums)[kCount], uint4 (&chunks)[kWarpSize]) {
  if constexpr (kAligned && sizeof(T) == 2) {
    unsigned words[kCount / 2];
    round_sums(words, C, row0, col0, sums);
    const int lane = threadIdx.x % kWarpSize, row = row0 + lane % 16;
#pragma unroll
    for (int i = 0; i < kCount / 2; i += 4) {
      __syncwarp();
      stmatrix_x4(&chunks[lane], reinterpret_cast<unsigned (&)[4]>(words[i]));
      __syncwarp();
      const int col = col0 + 4 * i + lane / 16 * 8;
      if (C.contains(row, col)) reinterpret_cast<uint4&>(C(row, col)) = chunks[lane];
    }
  } else {
    store_sums(C, row0, col0, sums);
  }
}

// A StagedStore for any width. It serves once.
template <typename T>
struct AnyWidthStore {
  StagedStore<T> staging;
  uint4 chunks[kWarpSize];

  template <typename Result, int kCount>
  __device__ void store(const Result& C, const TensorMap& map, int row0, int col0,
                        float (&sums)[kCount]) {
    constexpr int kRest = kCount % (StagedStore<T>::kCols / 2), kWhole = kCount - kRest;
    if constexpr (kWhole > 0)
      staging.store(C, map, row0, col0, reinterpret_cast<float (&)[kWhole]>(sums));
    if constexpr (kRest > 0)
      store_rest(C, row0, col0 + 2 * kWhole, reinterpret_cast<float (&)[kRest]>(sums[kWhole]),
                 chunks);
  }
};
