// Adds beta * c to a tile's sums. An epilogue would load it value by value, after the last product.
// Here it follows the operands through the ring, and has landed by then.
#pragma once
#include "core/floats.cuh"
#include "core/mma.cuh"
#include "single_tile.cuh"

template <typename T, int BM, int BN>
struct RingResidual {
  Operand c;
  float beta;  // 0 if there is nothing to add

  // 64 rows of c take one stage. The last panel ends with the tile, and so may overlap the one
  // before: c may be the result itself, whose next columns another block is writing.
  using Slab = SwizzledTile<T, 64>[ceil_div(BN, 64)];
  __device__ static int first_col(int panel) { return min(64 * panel, max(BN - 64, 0)); }

  // The producer calls this after its `steps` steps, for the rows from `corner` down to `bottom`.
  template <typename Stage, unsigned kStages, int kBlocks>
  __device__ void load(Ring<Stage, kStages, kBlocks>& ring, unsigned steps, TileOrigin corner,
                       int bottom) const {
    static_assert(kStages >= BM / 64, "each slab has a stage of its own, and never gives it back");
    const int batch = min(corner.batch, c.batches - 1);
    for (int row = corner.row; row < bottom; row += 64)
      fill_partly(ring, steps++, sizeof(Slab), [&](Stage& stage, Mbarrier& full) {
        auto& slab = reinterpret_cast<Slab&>(stage);
#pragma unroll
        for (int p = 0; p < ceil_div(BN, 64); ++p)
          tma_load(&slab[p], c.map, batch, row, corner.col + first_col(p), full);
      });
  }

  // A warp adds the 16 rows that start `down` below the corner. ldmatrix deals them out just as
  // wgmma did the sums.
  template <typename Ring>
  __device__ void add(Ring& ring, unsigned steps, int down, float (&sums)[BN / 2]) const {
    auto& slab = reinterpret_cast<Slab&>(ring.acquire(steps + down / 64));
    const int lane = threadIdx.x % kWarpSize, row = down % 64 + lane % 16;
#pragma unroll
    for (int col = 0; col < BN; col += 16) {
      alignas(16) unsigned pairs[4];
      ldmatrix_x4(pairs, &slab[col / 64].chunk(row, col - first_col(col / 64) + lane / 16 * 8));
      const Floats<8> values = load_floats<8>(reinterpret_cast<const T*>(pairs));
      for (int i = 0; i < 8; ++i) sums[col / 2 + i] += beta * values[i];
    }
  }
};
