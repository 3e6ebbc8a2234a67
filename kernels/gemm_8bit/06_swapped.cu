// Rung 6: for too many rows for rung 5, and too few to fill the 64 of a wgmma. So the operands swap
// places: W is the instruction's rows, and X its columns, of which there can be as few as 16. The
// kParts blocks of a cluster each take a stretch of k, and then add up each other's sums.
#include "core/dependent_launch.cuh"
#include "promote.cuh"

constexpr int kEarlySteps = 4;  // whose W comes as far as L2 while the kernel before is ending

// A block's sums in shared memory, the way round that C has them.
template <int kRows, int kCols, int kParts>
struct Totals {
  float sums[kRows][kCols + 4];  // padded, to spread a column over the banks

  // The whole cluster calls this. Each block stores a share of the tile, adding in a fixed order.
  template <typename Result>
  __device__ void store(const Result& C, int row0, int col0) {
    using Four = Vector<float, 4>;
    kParts == 1 ? __syncthreads() : cluster_barrier();
    const int fours = min(kRows, C.rows - row0) * kCols / 4;
#pragma unroll 2
    for (int i = cluster_rank() * blockDim.x + threadIdx.x; i < fours; i += kParts * blockDim.x) {
      const int row = i / (kCols / 4), col = i % (kCols / 4) * 4;
      Four total = {};
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        void* place = &sums[row][col];
        if constexpr (kParts > 1) place = __cluster_map_shared_rank(place, part);
        const Four theirs = *static_cast<Four*>(place);
#pragma unroll
        for (int j = 0; j < 4; ++j) total[j] += theirs[j];
      }
      C.store(row0 + row, col0 + col, total);
    }
    if constexpr (kParts > 1) cluster_barrier();  // no block may end while another reads its sums
  }
};

// C = X W, or its transpose. X is stored [m][k] and W [n][k], and k counts pairs.
template <typename TX, typename TW, int BM, int BN, int kStages, int kParts, bool kTransposed,
          typename Result>
__global__ void __cluster_dims__(kParts) __launch_bounds__(kConsumers<BN> + kWarpSize)
    gemm_swapped(const __grid_constant__ Operand X, const __grid_constant__ Operand W, Result C,
                 int pairs) {
  using Tiles = ByteStage<TW, TX, BN, BM, 1>;
  auto& ring = dynamic_shared<Ring<Tiles, kStages>>();
  const int part = cluster_rank(), steps = ceil_div(pairs, BK);
  const int first = steps * part / kParts * BK, length = steps * (part + 1) / kParts * BK - first;
  const int batch = blockIdx.z, x_row = blockIdx.y * BM, w_row = blockIdx.x / kParts * BN;
  const bool producer = threadIdx.x == kConsumers<BN>;
  if (producer) {
    tma_prefetch(X.map);
    for (int k = 0; k < min(length, kEarlySteps * BK); k += BK)
      decltype(Tiles::As)::prefetch(W, batch, w_row, first + k);
  }
  ring.init(kConsumers<BN> / kWarpSize);
  wait_for_previous_kernel();

  float sums[BM / 2] = {};
  unsigned step = 0;
  const int warpgroup = __shfl_sync(0xffffffff, threadIdx.x / kWarpgroupSize, 0);
  if (warpgroup < BN / 64) {
    for (; step * BK < length; ++step) promote_one(ring, step, sums, warpgroup);
  } else {
    if (producer) produce_tile(ring, step, W, X, {batch, w_row, x_row}, length, first);
    __syncwarp();
    let_next_kernel_start();  // its first loads then follow on from the last of these
  }

  __syncthreads();  // the stages are now free, and take the sums
  auto& totals = dynamic_shared<Totals<kTransposed ? BN : BM, kTransposed ? BM : BN, kParts>>();
  static_assert(sizeof(totals) <= sizeof(ring.stages), "the sums must fit in the stages");
  const int warp = threadIdx.x / kWarpSize, g = threadIdx.x % kWarpSize / 4, q = threadIdx.x % 4;
  if (warpgroup < BN / 64) {
#pragma unroll
    for (int i = 0; i < BM / 2; ++i) {
      const int of_w = 16 * warp + g + i / 2 % 2 * 8, of_x = i / 4 * 8 + 2 * q + i % 2;
      (kTransposed ? totals.sums[of_w][of_x] : totals.sums[of_x][of_w]) = sums[i];
    }
  }
  C.select(batch);
  totals.store(C, kTransposed ? w_row : x_row, kTransposed ? x_row : w_row);
}
