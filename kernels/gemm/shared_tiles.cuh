// Multicast in two directions. A cluster's tiles of C form a grid. The blocks of a row want the
// same tile of A, and those of a column the same tile of B. Each block fetches a share of both.
#pragma once
#include "any_width.cuh"

// A tile for kCount blocks, whose ranks are kStride apart. A share is some rows of each panel.
template <typename T, int kRows, Major kMajor, int kCount, int kStride>
struct SharedTile {
  __device__ static int index() { return cluster_rank() / kStride % kCount; }

  // Calls copy(offset, row, col) for each box of this block's share. It belongs `offset` rows of
  // 128 bytes into the tile.
  template <typename Copy>
  __device__ static void for_each_box(int top, int k0, Copy copy) {
    const int share = (kMajor == Major::K ? kRows : BK) / kCount * index();
    if constexpr (kMajor == Major::K) {
      copy(share, top + share, k0);
    } else {
#pragma unroll
      for (int panel = 0; panel < kRows; panel += 64) copy(panel + share, k0 + share, top + panel);
    }
  }

  __device__ static void load(OperandTile<T, kRows, kMajor>& tile, const Operand& from, int batch,
                              int top, int k0, Mbarrier& landed) {
    if constexpr (kCount == 1) return tile.load(from, batch, top, k0, landed);
    unsigned blocks = 0;
    for (int i = 0; i < kCount; ++i) blocks |= 1 << i * kStride;
    blocks <<= cluster_rank() - index() * kStride;
    for_each_box(top, k0, [&](int offset, int row, int col) {
      T* place = reinterpret_cast<T*>(&tile) + 64 * offset;
      tma_multicast(place, from.map, min(batch, from.batches - 1), row, col, landed, blocks);
    });
  }

  __device__ static void prefetch(const Operand& from, int batch, int top, int k0) {
    for_each_box(top, k0, [&](int, int row, int col) {
      tma_prefetch(from.map, min(batch, from.batches - 1), row, col);
    });
  }
};
