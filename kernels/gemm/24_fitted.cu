// Rung 24: the tile is cut to fit the product, so that a wave has few idle SMs. It may be up to 256
// rows high, and as wide as any wgmma. A block has just one, so at the end its stages are free for
// other uses. A cluster of kBlocks x kAcross blocks shares its tiles of A and B. Or else two blocks
// may share one of C, and halve k.
#include "any_width.cuh"
#include "core/dependent_launch.cuh"
#include "core/named_barrier.cuh"
#include "core/split.cuh"
#include "pair_sum.cuh"
#include "residual.cuh"
#include "shared_tiles.cuh"
#include "single_tile.cuh"

template <typename T, Major kA, Major kB, int BM, int BN, int kBlocks, int kAcross, int kParts,
          int kStages, typename Result>
__global__ void __cluster_dims__(kAcross, kBlocks, kParts)
    __launch_bounds__(kConsumers<BM> / kSlabsOf<BM> + kWarpgroupSize, 1)
        gemm_fitted(const __grid_constant__ Operand A, const __grid_constant__ Operand B, Result C,
                    int K, const __grid_constant__ TensorMap C_map, Split split,
                    const __grid_constant__ RingResidual<T, BM, BN> residual) {
  constexpr int kSharing = kBlocks * kAcross;
  static_assert(kParts == 1 ? 8 % kSharing == 0 : kParts * kSharing == 2, "no such cluster");
  constexpr int kSlabs = kSlabsOf<BM>, kWarps = BM / 16 / kSlabs;
  constexpr bool kMove = kWarps > 4 && kSlabs * BN > 128;  // registers, to the consumers
  using Tiles = Stage<T, kA, kB, BM, BN, kSharing>;
  using TileOfA = SharedTile<T, BM, kA, kAcross, 1>;
  using TileOfB = SharedTile<T, BN, kB, kBlocks, kAcross>;
  struct Ending {
    AnyWidthStore<typename Result::Value> stores[kWarps][kSlabs];
    PairSum<kWarps, kSlabs * BN / 2> pair;
  };
  static_assert(sizeof(Ending) <= kStages * sizeof(Tiles), "it takes the place of the stages");
  auto& ring = dynamic_shared<Ring<Tiles, kStages, kSharing>>();
  auto& [stores, pair] = dynamic_shared<Ending>();

  // The block stores the rows from `top` down to `bottom`. As in ClusterSchedule, a tile that would
  // hang over the edge moves up, and repeats some rows of the one above.
  const int top = blockIdx.y * BM, bottom = min(top + BM, C.rows);
  const int moved = min(top, max(ceil_div(C.rows, 16) * 16 - BM, 0));
  const TileOrigin tile = {split.batch(blockIdx.z), moved, int(blockIdx.x * BN)};
  const int first_k = split.first_k(blockIdx.z);
  const int steps = ceil_div(split.count_k(blockIdx.z, K), BK);
  // TMA is slow at making rows of zeros, so a whole K-major box of A has no more rows than A has.
  constexpr bool kShortBox = kA == Major::K && kAcross == 1;
  const int missing = kShortBox ? max(BM - C.rows, 0) * BK * sizeof(T) : 0;  // bytes
  const bool adds_residual = residual.beta != 0 && first_k == 0;
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);  // now known to be uniform
  let_next_kernel_start();
  if (threadIdx.x == kWarps * kWarpSize) {
    TileOfA::prefetch(A, tile.batch, tile.row, first_k);
    TileOfB::prefetch(B, tile.batch, tile.col, first_k);
  }
  init_quickly(ring, kWarps);
  wait_for_previous_kernel();

  if (warp >= kWarps) {  // the producer
    if constexpr (kMove) shrink_registers<24>();
    if (warp > kWarps || !elect_one()) return;
    for (int step = 0; step < steps; ++step)
      fill_partly(ring, step, sizeof(Tiles) - missing, [&](Tiles& stage, Mbarrier& full) {
        TileOfA::load(stage.As, A, tile.batch, tile.row, first_k + step * BK, full);
        TileOfB::load(stage.Bs, B, tile.batch, tile.col, first_k + step * BK, full);
      });
    if (adds_residual) residual.load(ring, steps, {tile.batch, top, tile.col}, bottom);
    if constexpr (kSharing > 1) ring.close(steps);
  } else {  // the consumers
    if constexpr (kMove) grow_registers<kWarps == 8 ? 240 : 160>();
    const NamedBarrier<kWarps * kWarpSize> consumers = {1};
    if (missing) {  // they are zeroed just once, while the first copies are on their way
      for (int s = 0; s < min(steps, kStages); ++s)
        zero_last_bytes<kWarps * kWarpSize>(ring.stages[s].As, missing);
      fence_async_proxy();
      consumers.arrive_and_wait();
    }
    const int first_slab = warp / 4 * kSlabs;
    float sums[kSlabs][BN / 2];
    consume_unrolled(ring, sums, first_slab, steps);
    const auto row_of = [&](int s) { return tile.row + (first_slab + s) * 64 + warp % 4 * 16; };
    const auto is_stored = [&](int s) { return top <= row_of(s) && row_of(s) < bottom; };
#pragma unroll
    for (int s = 0; s < kSlabs; ++s)
      if (adds_residual && is_stored(s)) residual.add(ring, steps, row_of(s) - top, sums[s]);

    if constexpr (kParts == 1) {
      consumers.arrive_and_wait();  // nobody reads the stages now
    } else if (!pair.gather(reinterpret_cast<float (&)[kSlabs * BN / 2]>(sums), warp)) {
      return;
    }
    C.select(blockIdx.z / kParts);  // as in rung 18, further parts of k have a matrix each
#pragma unroll
    for (int s = 0; s < kSlabs; ++s)
      if (is_stored(s)) stores[warp][s].store(C, C_map, row_of(s), tile.col, sums[s]);
    stores[warp]->staging.drain();
  }
}
