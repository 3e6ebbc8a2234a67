// Rung 7's tiles: which block takes which, and which operand the blocks of a cluster share.
#pragma once
#include "byte_stage.cuh"

// A cluster's kBlocks tiles lie side by side and share A, or one above the other and share B.
struct ClusterGrid {
  unsigned down, across;  // clusters, in one matrix
  unsigned count;         // tiles, in the whole batch
  int side_by_side;
  int down_first;  // whether the next cluster lies below, or to the right

  template <int BM, int BN, int kBlocks>
  __device__ TileOrigin origin(unsigned tile) const {
    const unsigned batch = tile / kBlocks / (down * across), i = tile / kBlocks % (down * across);
    unsigned y = down_first ? i % down : i / across, x = down_first ? i / down : i % across;
    if (side_by_side) {
      x = x * kBlocks + tile % kBlocks;
    } else {
      y = y * kBlocks + tile % kBlocks;
    }
    return {int(batch), int(y * BM), int(x * BN)};
  }

  template <typename TA, typename TB, int BM, int BN, int kBlocks>
  __device__ void load(ByteStage<TA, TB, BM, BN, kBlocks>& stage, const Operand& A,
                       const Operand& B, TileOrigin tile, int k0, Mbarrier& landed) const {
    if (kBlocks == 1 || !side_by_side) return stage.load(A, B, tile, k0, landed);
    stage.As.template load_share<kBlocks>(A, tile.batch, tile.row, k0, landed);
    stage.Bs.load(B, tile.batch, tile.col, k0, landed);
  }

  // Of all the clusters that want a tile, only the first asks L2 for it.
  template <int BM, int BN, int kBlocks>
  __device__ void prefetch(const Operand& A, const Operand& B, TileOrigin tile, int k0) const {
    using TileOfA = OperandTile<Pair, BM, Major::K>;
    using TileOfB = OperandTile<Pair, BN, Major::K>;
    tma_prefetch(A.map);
    tma_prefetch(B.map);
    if (side_by_side) {
      if (tile.col < kBlocks * BN) TileOfA::template prefetch<kBlocks>(A, tile.batch, tile.row, k0);
      if (tile.row == 0) TileOfB::prefetch(B, tile.batch, tile.col, k0);
    } else {
      if (tile.col == 0) TileOfA::prefetch(A, tile.batch, tile.row, k0);
      if (tile.row < kBlocks * BM) TileOfB::template prefetch<kBlocks>(B, tile.batch, tile.col, k0);
    }
  }
};
