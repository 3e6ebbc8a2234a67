// Rung 4: wgmma adds fp8 products with fewer bits than a float has, so a long sum drifts. Here it
// sums only one stage, 128 values of k, and the CUDA cores add that to a total in true fp32.
#include "persistent.cuh"
#include "promote.cuh"

template <typename TA, typename TB, int BM, int BN, int kStages, int kBand, int kBlocks,
          typename Result>
__global__ void __cluster_dims__(kBlocks) __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
    gemm_promoted(const __grid_constant__ Operand A, const __grid_constant__ Operand B, Result C,
                  int pairs, const __grid_constant__ TensorMap C_map) {
  static_assert(BN % 64 == 0, "results leave in whole panels");
  using Value = typename Result::Value;
  auto& block = dynamic_shared<PersistentBlock<TA, TB, BM, BN, kStages, kBlocks, Value>>();
  const ClusterSchedule<BM, BN, kBand, kBlocks> tiles(C.batches, C.rows, C.cols);
  block.start(A, B, tiles);

  if (threadIdx.x >= kConsumers<BM>) {  // the producer
    if constexpr (kMoveRegisters<BM, 2 * BN>) shrink_registers<kProducerRegisters>();
    block.produce(A, B, tiles, pairs);
  } else {  // the consumers
    if constexpr (kMoveRegisters<BM, 2 * BN>) grow_registers<kConsumerRegisters>();
    auto& [ring, staging] = block;
    const int warp = threadIdx.x / kWarpSize;
    // The shuffle proves to the compiler that all lanes agree, so that wgmmas can start sooner.
    const int warpgroup = __shfl_sync(0xffffffff, threadIdx.x / kWarpgroupSize, 0);
    // The second starts a stage late, so that one can multiply while the other finishes a tile.
    if (warpgroup == 1 && tiles.count > gridDim.x && pairs > BK) ring.acquire(1);
    unsigned step = 0;
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const TileOrigin tile = tiles[t];
      float totals[BN / 2] = {};
      consume_and_promote<kConsumerRegisters - 32>(ring, step, totals, warpgroup, pairs);
      C.select(tile.batch);
      staging[warp].store(C, C_map, tiles.first_row(t, warp), tile.col, totals);
    }
    staging[warp].drain();
  }
}
