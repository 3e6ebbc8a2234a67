// Rung 06: GEMM's pipeline for Hopper, with a new producer. Rows are output pixels and columns are
// filters. TMA's im2col mode gathers each tile of A, padding included, so no thread works out an
// address, and the consumers cannot tell that this is not a matrix product.
#include "core/im2col.cuh"
#include "core/split.cuh"
#include "core/staged_store.cuh"
#include "pipeline_start.cuh"
#include "tap_walk.cuh"

// `w` is (filter, tap, channel). The tile takes `steps` steps of k, from step `first` on.
template <int BN, typename Ring>
__device__ void gather_tile(Ring& ring, unsigned& step, const TensorMap& x, const TensorMap& w,
                            const Geometry& geometry, TileOrigin tile, int first, int steps) {
  int image = tile.row;
  const int left = geometry.cols.source(peel(image, geometry.cols.output), 0);
  const int top = geometry.rows.source(peel(image, geometry.rows.output), 0);
  const int group_start = tile.col / geometry.group_filters() * geometry.group_channels();
  for (TapWalk k(geometry, first); steps--; k.advance())
    ring.fill(step++, [&](typename Ring::Contents& stage, Mbarrier& full) {
      tma_im2col(&stage.As, x, image, top, left, group_start + k.channel, k.down(), k.across(),
                 full);
#pragma unroll
      for (int n = 0; n < BN; n += 64) {
        // Past the last filter any will do, and TMA is quicker at copying than at making zeros.
        const int filter = tile.col + n < geometry.filters ? tile.col + n : 0;
        tma_load(&stage.Bs.panels[n / 64], w, filter, k.tap(), k.channel, full);
      }
    });
}

// K counts each tap's channels in whole steps. If k is split, y has a matrix for each part.
template <typename T, int BM, int BN, int kStages, typename Result>
__global__ void __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
    convolution_tma_im2col(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap w,
                           Result y, const __grid_constant__ TensorMap y_map, Geometry geometry,
                           int K, Split split) {
  using Value = typename Result::Value;
  struct Shared {
    Ring<Stage<T, Major::K, Major::K, BM, BN>, kStages> ring;
    StagedStore<Value> staging[kConsumers<BM> / kWarpSize];
  };
  auto& [ring, staging] = dynamic_shared<Shared>();
  const ClusterSchedule<BM, BN, 1, 1> tiles(y.batches, y.rows, y.cols);
  unsigned step = 0;
  start_pipeline<BM>(ring, x, w);

  if (threadIdx.x >= kConsumers<BM>) {  // the producer
    if constexpr (kMoveRegisters<BM, BN>) shrink_registers<kProducerRegisters>();
    if (threadIdx.x != kConsumers<BM>) return;
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const TileOrigin tile = tiles[t];
      gather_tile<BN>(ring, step, x, w, geometry, tile, split.first_k(tile.batch) / BK,
                      split.count_k(tile.batch, K) / BK);
    }
  } else {  // the consumers
    if constexpr (kMoveRegisters<BM, BN>) grow_registers<kConsumerRegisters>();
    const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0), warpgroup = warp / 4;
    float sums[BN / 2];
    if constexpr (sizeof(Value) == 2) {  // as in GEMM's rung 17
      DeferredStore<Value, BN> results = {staging[warp]};
      for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
        consume_tile(ring, step, sums, warpgroup, K, [&] { results.send_one(y, y_map); });
        results.send_all(y, y_map);
        if (t + gridDim.x >= tiles.count) {
          staging[warp].store(y, y_map, tiles.first_row(t, warp), tiles[t].col, sums);
          break;
        }
        results.hold(y, tiles.first_row(t, warp), tiles[t].col, sums);
      }
    } else {  // partial sums in float32, as in its rung 18
      for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
        const TileOrigin tile = tiles[t];
        consume_tile(ring, step, sums, warpgroup, split.count_k(tile.batch, K));
        y.select(tile.batch);
        staging[warp].store(y, y_map, tiles.first_row(t, warp), tile.col, sums);
      }
    }
    staging[warp].drain();
  }
}
