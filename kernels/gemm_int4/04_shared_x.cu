// Rung 4: with more rows, X is as much to fetch as W. So a block takes many rows of W, and its
// warps share one copy of X. TMA fills a ring of stages, which leaves the warps free to unpack.
// The next launch asks for its first weights while this one is ending.
#include "core/ring.cuh"
#include "core/tma.cuh"
#include "warp_sums.cuh"

constexpr int BK = 512;         // values of k in a stage
constexpr int kEarlySteps = 2;  // whose weights come as far as L2 while the kernel before is ending

struct Maps {
  TensorMap x, words, scales, zero_points;
};

template <typename T, int kGroup, int BM, int BN>
struct alignas(1024) Stage {
  unsigned words[BK / 256][BN][32];  // panels of 128 bytes a row, swizzled
  Chunk x[BK / 32 * BM * 4];         // [k / 32][as many rows as X has][4]
  T scales[BK / kGroup][BN];
  signed char zero_points[BK / kGroup][BN];
};

// Adds one patch of a stage: 128 values of k, for the WN rows of W from `first` on.
template <bool kZeroPoints, typename T, int kGroup, int BM, int BN, int WM, int WN>
__device__ void add_patch(WarpSums<T, WM, WN>& mine, const Stage<T, kGroup, BM, BN>& stage,
                          int patch, int first, int rows) {
  // Lane q gets word q of each of four chunks of row g.
  unsigned w[WN / 8][4];
  const int row = lane_id() % 8, chunk = patch % 2 * 4 + lane_id() / 8;
#pragma unroll
  for (int i = 0; i < WN / 8; ++i)
    ldmatrix_x4(w[i], &stage.words[patch / 2][first + 8 * i + row][4 * (chunk ^ row)]);
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const int group = patch * (128 / kGroup) + 32 * j / kGroup;
    unsigned words[WN / 8];
    Group<T> groups[WN / 8];
    Chunk x[WM / 8];
#pragma unroll
    for (int i = 0; i < WN / 8; ++i) {
      const int col = first + 8 * i + g();
      words[i] = w[i][j];
      groups[i] = {stage.scales[group][col], kZeroPoints ? stage.zero_points[group][col] : 0};
    }
#pragma unroll
    for (int m = 0; m < WM / 8; ++m)
      x[m] = stage.x[((4 * patch + j) * rows + min(8 * m + g(), rows - 1)) * 4 + q()];
    mine.add(words, groups, x);
  }
}

// A warp multiplies one of kSlices slices of each stage, for WN rows of W.
template <typename T, bool kZeroPoints, int kGroup, int BM, int BN, int WN, int kSlices,
          int kStages, typename Result>
__global__ void __launch_bounds__((BN / WN * kSlices + 1) * kWarpSize, BM <= 8 ? 2 : 1)
    int4_shared_x(const __grid_constant__ Maps maps, Result C, int steps) {
  constexpr int kConsumers = BN / WN * kSlices, kPatches = BK / 128 / kSlices;
  constexpr int WM = BM < 8 ? 8 : BM;  // an instruction takes 8 rows of X
  auto& ring = dynamic_shared<Ring<Stage<T, kGroup, BM, BN>, kStages>>();
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);  // now known to be uniform
  const int slice = warp % kSlices, first = warp / kSlices * WN;
  const int col0 = blockIdx.x * BN, rows = BM == 1 ? 1 : min(BM, C.batches * C.rows);
  if (threadIdx.x == kConsumers * kWarpSize) {
    tma_prefetch(maps.x);
    for (int step = 0; step < min(steps, kEarlySteps); ++step) {
      for (int p = 0; p < BK / 256; ++p) tma_prefetch(maps.words, 0, col0, step * BK / 8 + 32 * p);
      tma_prefetch(maps.scales, 0, step * BK / kGroup, col0);
    }
  }
  ring.init(kConsumers);
  wait_for_previous_kernel();

  WarpSums<T, WM, WN> mine;
  if (warp == kConsumers) {  // the producer
    for (int step = 0; step < steps; ++step) {
      auto& stage = ring.stages[step % kStages];
      Mbarrier& landed = ring.full[step % kStages];
      ring.empty[step % kStages].wait(step / kStages - 1);
      // Any sooner, and the next launch's prefetches would hold up these loads.
      if (step + 1 == steps) let_next_kernel_start();
      if (elect_one()) {
        landed.arrive_and_expect(sizeof(stage.words) + rows * BK * sizeof(T) +
                                 sizeof(stage.scales) + kZeroPoints * sizeof(stage.zero_points));
        for (int p = 0; p < BK / 256; ++p)
          tma_load(stage.words[p], maps.words, 0, col0, step * BK / 8 + 32 * p, landed);
        tma_load(stage.x, maps.x, step * BK / 32, blockIdx.y * BM, 0, landed);
        tma_load(stage.scales, maps.scales, 0, step * BK / kGroup, col0, landed);
        if (kZeroPoints)
          tma_load(stage.zero_points, maps.zero_points, 0, step * BK / kGroup, col0, landed);
      }
      __syncwarp();
    }
  } else {  // the consumers
#pragma unroll 1
    for (unsigned step = 0; step < steps; ++step) {
      const auto& stage = ring.acquire(step);
#pragma unroll
      for (int p = 0; p < kPatches; ++p)
        add_patch<kZeroPoints>(mine, stage, slice * kPatches + p, first, rows);
      __syncwarp();
      ring.release(step);
    }
  }

  __syncthreads();  // the stages are now free, and take the sums
  static_assert(kSlices * sizeof(Totals<WM, BN>) <= sizeof(ring.stages), "the sums must fit");
  auto* slices = &dynamic_shared<Totals<WM, BN>>();
  if (warp < kConsumers) mine.write(slices[slice], first);
  __syncthreads();
  store_totals<WM, BN>(slices, kSlices, C, (kConsumers + 1) * kWarpSize);
}
