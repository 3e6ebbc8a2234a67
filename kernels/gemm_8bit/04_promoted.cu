// Rung 4: wgmma adds fp8 products with fewer bits than a float has, so a long sum drifts. Here it
// sums only one stage, 128 values of k, and the CUDA cores add that to a total in true fp32.
#include "core/dependent_launch.cuh"
#include "core/staged_store.cuh"
#include "promote.cuh"

template <typename TA, typename TB, int BM, int BN, int kStages, int kBand, int kBlocks,
          typename Result>
__global__ void __cluster_dims__(kBlocks) __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
    gemm_promoted(const __grid_constant__ Operand A, const __grid_constant__ Operand B, Result C,
                  int pairs, const __grid_constant__ TensorMap C_map) {
  using Tiles = ByteStage<TA, TB, BM, BN, kBlocks>;
  using Value = typename Result::Value;
  struct Shared {
    Ring<Tiles, kStages, kBlocks> ring;
    StagedStore<Value> staging[kConsumers<BM> / kWarpSize];
  };
  auto& [ring, staging] = dynamic_shared<Shared>();
  const ClusterSchedule<BM, BN, kBand, kBlocks> tiles(C.batches, C.rows, C.cols);
  unsigned step = 0;
  let_next_kernel_start();
  if (threadIdx.x == kConsumers<BM>) Tiles::prefetch(A, B, tiles[blockIdx.x], 0);
  ring.init(kConsumers<BM> / kWarpSize);
  wait_for_previous_kernel();

  if (threadIdx.x >= kConsumers<BM>) {  // the producer
    if constexpr (kMoveRegisters<BM, 2 * BN>) shrink_registers<kProducerRegisters>();
    if (threadIdx.x != kConsumers<BM>) return;
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x)
      produce_tile(ring, step, A, B, tiles[t], pairs);
    if constexpr (kBlocks > 1) ring.close(step);
  } else {  // the consumers
    if constexpr (kMoveRegisters<BM, 2 * BN>) grow_registers<kConsumerRegisters>();
    const int warp = threadIdx.x / kWarpSize;
    // The shuffle proves to the compiler that all lanes agree, so that wgmmas can start sooner.
    const int warpgroup = __shfl_sync(0xffffffff, threadIdx.x / kWarpgroupSize, 0);
    // The second starts a stage late, so that one can multiply while the other finishes a tile.
    if (warpgroup == 1 && tiles.count > gridDim.x && pairs > BK) ring.acquire(1);
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const TileOrigin tile = tiles[t];
      float totals[BN / 2] = {};
      consume_and_promote(ring, step, totals, warpgroup, pairs);
      C.select(tile.batch);
      if constexpr (BN % 64 == 0) {
        staging[warp].store(C, C_map, tiles.first_row(t, warp), tile.col, totals);
      } else {  // the columns that do not fill a panel leave straight from their registers
        struct Pieces {
          float panels[BN / 64 * 32], rest[BN % 64 / 2];
        };
        auto& [panels, rest] = reinterpret_cast<Pieces&>(totals);
        staging[warp].store(C, C_map, tiles.first_row(t, warp), tile.col, panels);
        store_sums(C, tiles.first_row(t, warp), tile.col + BN / 64 * 64, rest);
      }
    }
    staging[warp].drain();
  }
}
