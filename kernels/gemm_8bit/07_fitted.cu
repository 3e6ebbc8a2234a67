// Rung 7: rung 4 for a product of one wave. As in gemm/24_fitted.cu, a block has a single tile, cut
// so that few SMs are idle. A pair of blocks may share their tile of B, or halve one tile's k.
#include "core/dependent_launch.cuh"
#include "core/named_barrier.cuh"
#include "core/split.cuh"
#include "gemm/pair_sum.cuh"
#include "gemm/single_tile.cuh"
#include "promote.cuh"

template <typename TA, typename TB, int BM, int BN, int kBlocks, int kParts, int kStages,
          typename Result>
__global__ void __cluster_dims__(1, kBlocks, kParts)
    __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
        gemm_fitted(const __grid_constant__ Operand A, const __grid_constant__ Operand B, Result C,
                    int pairs, const __grid_constant__ TensorMap C_map, Split split) {
  static_assert(BM <= 192 && kBlocks * kParts <= 2, "up to three warpgroups, and two blocks");
  constexpr int kWarps = BM / 16, kRegisters = BM == 192 ? 160 : 240;  // of a consumer
  using Tiles = ByteStage<TA, TB, BM, BN, kBlocks>;
  struct Ending {
    AnyWidthStore<typename Result::Value> stores[kWarps];
    PairSum<kWarps, BN / 2> pair;
  };
  static_assert(sizeof(Ending) <= kStages * sizeof(Tiles), "it takes the place of the stages");
  auto& ring = dynamic_shared<Ring<Tiles, kStages, kBlocks>>();
  auto& [stores, pair] = dynamic_shared<Ending>();

  // TMA is slow at making rows of zeros. So a tile that would hang over the edge moves up from
  // `top`, and A's box has no more rows than A has.
  const int top = blockIdx.y * BM, moved = min(top, max(ceil_div(C.rows, 16) * 16 - BM, 0));
  const int missing = max(BM - C.rows, 0) * BK * sizeof(Pair);  // bytes
  const TileOrigin tile = {split.batch(blockIdx.z), moved, int(blockIdx.x * BN)};
  const int first = split.first_k(blockIdx.z), length = split.count_k(blockIdx.z, pairs);
  const int steps = ceil_div(length, BK), warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);
  let_next_kernel_start();
  if (threadIdx.x == kConsumers<BM>) Tiles::prefetch(A, B, tile, first);
  ring.init(kWarps);
  wait_for_previous_kernel();

  if (warp >= kWarps) {  // the producer
    if constexpr (BM > 64) shrink_registers<24>();
    if (warp > kWarps || !elect_one()) return;
    for (int step = 0; step < steps; ++step)
      fill_partly(ring, step, sizeof(Tiles) - missing, [&](Tiles& stage, Mbarrier& full) {
        stage.load(A, B, tile, first + step * BK, full);
      });
    if constexpr (kBlocks > 1) ring.close(steps);
  } else {  // the consumers
    if constexpr (BM > 64) grow_registers<kRegisters>();
    const NamedBarrier<kConsumers<BM>> consumers = {1};
    if (missing) {
      for (int s = 0; s < min(steps, kStages); ++s)
        zero_last_bytes<kConsumers<BM>>(ring.stages[s].As, missing);
      fence_async_proxy();
      consumers.arrive_and_wait();
    }
    float totals[BN / 2] = {};
    unsigned step = 0;
    consume_and_promote<kRegisters - 32>(ring, step, totals, warp / 4, length);

    if constexpr (kParts == 1) {
      consumers.arrive_and_wait();  // nobody reads the stages now
    } else if (!pair.gather(totals, warp)) {
      return;
    }
    C.select(tile.batch);
    const int row = tile.row + 16 * warp;
    if (top <= row && row < C.rows) stores[warp].store(C, C_map, row, tile.col, totals);
    stores[warp].staging.drain();
  }
}
