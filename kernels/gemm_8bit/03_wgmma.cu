// Rung 3: the top rung of the 16-bit GEMM on Hopper (gemm/17_early_start.cu), with a stage that
// multiplies 8-bit values. The ring, the copies, the schedule and the stores are the same code.
#include "persistent.cuh"

template <typename TA, typename TB, int BM, int BN, int kStages, int kBand, int kBlocks,
          typename Result>
__global__ void __cluster_dims__(kBlocks) __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
    gemm_wgmma(const __grid_constant__ Operand A, const __grid_constant__ Operand B, Result C,
               int pairs, const __grid_constant__ TensorMap C_map) {
  using Value = typename Result::Value;
  auto& block = dynamic_shared<PersistentBlock<TA, TB, BM, BN, kStages, kBlocks, Value>>();
  const ClusterSchedule<BM, BN, kBand, kBlocks> tiles(C.batches, C.rows, C.cols);
  block.start(A, B, tiles);

  if (threadIdx.x >= kConsumers<BM>) {  // the producer
    if constexpr (kMoveRegisters<BM, BN>) shrink_registers<kProducerRegisters>();
    block.produce(A, B, tiles, pairs);
  } else {  // the consumers
    if constexpr (kMoveRegisters<BM, BN>) grow_registers<kConsumerRegisters>();
    auto& [ring, staging] = block;
    const int warp = threadIdx.x / kWarpSize;
    // The spare registers hold a whole tile of 16-bit results, but only half of one in 32 bits.
    constexpr int kParts = BN * sizeof(Value) > 512 ? 2 : 1, kHeld = BN / kParts;
    SumOf<TA> sums[BN / 2];
    auto& parts = reinterpret_cast<SumOf<TA>(&)[kParts][kHeld / 2]>(sums);
    DeferredStore<Value, kHeld> results = {staging[warp]};
    unsigned step = 0;
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const TileOrigin tile = tiles[t];
      consume_tile(ring, step, sums, threadIdx.x / kWarpgroupSize, pairs,
                   [&] { results.send_one(C, C_map); });
      results.send_all(C, C_map);  // any are left only if k is very short
      C.select(tile.batch);
      const int row = tiles.first_row(t, warp);
      if constexpr (kParts == 2) staging[warp].store(C, C_map, row, tile.col + kHeld, parts[1]);
      results.hold(C, row, tile.col, parts[0]);
    }
    results.send_all(C, C_map);
    staging[warp].drain();
  }
}
