// Rung 7: rung 4 for a product of a few waves. As in gemm/24_fitted.cu, the tile is cut so that few
// SMs are idle. The blocks of a cluster share their tile of one operand, or halve one tile's k.
#include "cluster_grid.cuh"
#include "core/dependent_launch.cuh"
#include "core/named_barrier.cuh"
#include "core/split.cuh"
#include "gemm/pair_sum.cuh"
#include "gemm/single_tile.cuh"
#include "promote.cuh"

template <typename TA, typename TB, int BM, int BN, int kBlocks, int kParts, int kStages,
          typename Result>
__global__ void __cluster_dims__(kBlocks, 1, kParts)
    __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
        gemm_fitted(const __grid_constant__ Operand A, const __grid_constant__ Operand B, Result C,
                    int pairs, const __grid_constant__ TensorMap C_map, Split split,
                    ClusterGrid tiles) {
  static_assert(BM <= 192, "up to three warpgroups");
  static_assert(kParts == 1 || kParts * kBlocks == 2, "a pair that halves k shares nothing");
  constexpr int kWarps = BM / 16, kRegisters = BM == 192 ? 160 : kConsumerRegisters;
  using Tiles = ByteStage<TA, TB, BM, BN, kBlocks>;
  using Store = AnyWidthStore<typename Result::Value>;
  struct Ending {
    Store stores[kWarps];
    PairSum<kWarps, BN / 2> pair;
  };
  static_assert(sizeof(Ending) <= kStages * sizeof(Tiles), "it takes the place of the stages");
  auto& ring = dynamic_shared<Ring<Tiles, kStages, kBlocks>>();
  auto& [stores, pair] = dynamic_shared<Ending>();

  // TMA is slow at making rows of zeros. So a tile that would hang over the edge moves up, and a
  // box of A that is not shared has no more rows than A has.
  const auto moved = [last = max(ceil_div(C.rows, 16) * 16 - BM, 0)](TileOrigin tile) {
    return TileOrigin{tile.batch, min(tile.row, last), tile.col};
  };
  const int missing = tiles.side_by_side ? 0 : max(BM - C.rows, 0) * BK * sizeof(Pair);  // bytes
  const int first = split.first_k(blockIdx.z), length = split.count_k(blockIdx.z, pairs);
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);
  unsigned t = blockIdx.x, step = 0;
  TileOrigin tile = tiles.origin<BM, BN, kBlocks>(t);
  const auto next_tile = [&] {
    if (kParts > 1 || (t += gridDim.x) >= tiles.count) return false;
    tile = tiles.origin<BM, BN, kBlocks>(t);
    return true;
  };
  let_next_kernel_start();
  if (warp == kWarps && elect_one()) tiles.prefetch<BM, BN, kBlocks>(A, B, moved(tile), first);
  init_quickly(ring, kWarps);
  wait_for_previous_kernel();

  if (warp >= kWarps) {  // the producer
    if constexpr (BM > 64) shrink_registers<BM == 192 ? 32 : kProducerRegisters>();
    if (warp > kWarps || !elect_one()) return;
    do {
      for (int k0 = first; k0 < first + length; k0 += BK)
        fill_partly(ring, step++, sizeof(Tiles) - missing, [&](Tiles& stage, Mbarrier& full) {
          tiles.load(stage, A, B, moved(tile), k0, full);
        });
    } while (next_tile());
    if constexpr (kBlocks > 1) ring.close(step);
  } else {  // the consumers
    if constexpr (BM > 64) grow_registers<kRegisters>();
    const NamedBarrier<kConsumers<BM>> consumers = {1};
    if (missing) {
      for (Tiles& stage : ring.stages) zero_last_bytes<kConsumers<BM>>(stage.As, missing);
      fence_async_proxy();
      consumers.arrive_and_wait();
    }
    // With more tiles to come the stages stay busy, and the stores get room of their own.
    const bool only_tile = tiles.count == gridDim.x;
    Store& store = (only_tile ? stores : reinterpret_cast<Store*>(&ring + 1))[warp];
    do {
      float totals[BN / 2] = {};
      consume_and_promote<kRegisters - 24>(ring, step, totals, warp / 4, length);
      if constexpr (kParts == 1) {
        if (only_tile) consumers.arrive_and_wait();  // nobody reads the stages now
      } else if (!pair.gather(totals, warp)) {
        return;
      }
      C.select(tile.batch);
      if (const int row = moved(tile).row + 16 * warp; tile.row <= row && row < C.rows)
        store.store(C, C_map, row, tile.col, totals);
    } while (next_tile());
    store.staging.drain();
  }
}
