// Rung 21: rung 7, for every product. An asynchronous copy of one float can start anywhere and land
// anywhere, so operands are read as they lie. Where there are too few tiles to fill the GPU, k is
// shared out as well: first among a block's warps, and then among blocks.
#include "core/dependent_launch.cuh"
#include "core/epilogue.cuh"
#include "core/split.cuh"
#include "float_tile.cuh"

// A thread's TM x TN sums. Its rows and its columns come in groups of four, as in rung 6.
template <int BM, int BN, int TM, int TN>
struct Patch {
  static constexpr int kLanesAcross = BN >= 8 * TN ? 8 : 4, kLanesDown = 32 / kLanesAcross;
  static constexpr int WM = kLanesDown * TM, WN = kLanesAcross * TN;
  static constexpr int kThreads = (BM / TM) * (BN / TN);  // that cover the tile once
  static_assert(BM % WM == 0 && BN % WN == 0, "warp tiles fill the block's tile");
  int y, x;
  float sums[TM][TN] = {};

  __device__ explicit Patch(unsigned thread) {
    const int warp = thread / 32, lane = thread % 32;
    const int of_4 = lane / 16 * 2 + lane / 2 % 2, of_8 = lane / 4 % 4 * 2 + lane % 2;
    y = warp / (BN / WN) * WM + 4 * (kLanesDown == 4 ? of_4 : of_8);
    x = warp % (BN / WN) * WN + 4 * (kLanesDown == 4 ? of_8 : of_4);
  }

  // Along one row and back along the next. Each multiply-add then shares an operand with the last,
  // and need not read it from the registers again.
  __device__ void add(const Vector<float, 4> (&a)[TM / 4], const Vector<float, 4> (&b)[TN / 4]) {
#pragma unroll
    for (int n = 0; n < TM * TN; ++n) {
      const int i = n / TN, j = i % 2 ? TN - 1 - n % TN : n % TN;
      sums[i][j] += a[i / 4][i % 4] * b[j / 4][j % 4];
    }
  }

  // Calls visit(row, col, four sums), with their place in the tile.
  template <typename Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < TM; ++i)
#pragma unroll
      for (int j = 0; j < TN; j += 4)
        visit(y + i / 4 * 4 * kLanesDown + i % 4, x + j * kLanesAcross, vector_at<4>(sums[i][j]));
  }
};

// Adds up the patches of all the block's slices, in the shared memory that held the stages.
template <int kSlices, int BM, int BN, int TM, int TN, typename Result>
__device__ void store_slices(const Patch<BM, BN, TM, TN>& patch, int slice, const Result& C) {
  auto& sums = dynamic_shared<Vector<float, 4>[kSlices][BM][BN / 4 + 1]>();  // padded
  __syncthreads();
  // Backwards: stored in order, each sum would be tied to the register bank of its value of B.
  patch.for_each([&](int row, int col, const Vector<float, 4>& four) {
    sums[slice][row][col / 4] = {four[3], four[2], four[1], four[0]};
  });
  __syncthreads();
#pragma unroll
  for (int first = 0; first < BM * BN; first += 4 * kSlices * patch.kThreads) {
    const int n = first + 4 * threadIdx.x, row = n / BN, col = n % BN;
    if (n >= BM * BN) break;
    Vector<float, 4> total = {};
    for (int s = 0; s < kSlices; ++s) {
      const Vector<float, 4> four = sums[s][row][col / 4];
      for (int i = 0; i < 4; ++i) total[i] += four[3 - i];
    }
    C.store(blockIdx.y * BM + row, blockIdx.x * BN + col, total);
  }
}

// Unaligned rows take one float at a time, and a lane's floats lie four apart from the next lane's.
// So each warp turns its patches through shared memory, and then its lanes store neighbours.
template <int BM, int BN, int TM, int TN, typename Result>
__device__ void store_by_rows(const Patch<BM, BN, TM, TN>& patch, const Result& C) {
  using Sums = Patch<BM, BN, TM, TN>;
  constexpr int WM = Sums::WM, WN = Sums::WN, kDown = Sums::kLanesDown;
  auto& rows = dynamic_shared<float[Sums::kThreads / 32][kDown][WN]>()[threadIdx.x / 32];
  const int row0 = blockIdx.y * BM + patch.y / WM * WM, col0 = blockIdx.x * BN + patch.x / WN * WN;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TM; ++i) {
    const float* sums = patch.sums[i];
#pragma unroll
    for (int j = 0; j < TN; j += 4)  // backwards, as above
      vector_at<4>(rows[patch.y % WM / 4][patch.x % WN + j * Sums::kLanesAcross]) = {
          sums[j + 3], sums[j + 2], sums[j + 1], sums[j]};
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kDown * WN; first += 32) {
      const int down = first / WN, across = first % WN + threadIdx.x % 32;
      C.store(row0 + (i / 4 * kDown + down) * 4 + i % 4, col0 + across, rows[down][across ^ 3]);
    }
    __syncwarp();
  }
}

template <typename>
constexpr bool kAlignedRows = false;
template <typename T, typename Epilogue, bool kAligned>
constexpr bool kAlignedRows<Result<T, Epilogue, kAligned>> = kAligned;

// A and B are as they are stored: [m or n][k] if Major::K, and otherwise [k][m or n]. The block has
// kSlices sets of warps. Each covers the whole tile, and takes its own slice of every step of k.
template <Major kMajorA, int kWidthA, Major kMajorB, int kWidthB, int BM, int BN, int BK, int TM,
          int TN, int kSlices, int kStages, int kBursts, typename Result>
__global__ void __launch_bounds__((BM / TM) * (BN / TN) * kSlices, 2)
    gemm_any_layout(Matrix<float> A, Matrix<float> B, Result C, int K, Split split) {
  using Sums = Patch<BM, BN, TM, TN>;
  constexpr int kThreads = Sums::kThreads * kSlices, kSlice = BK / kSlices;
  static_assert(BK % (2 * kSlices) == 0, "every step starts on the even set of registers");
  struct Stage {
    FloatTile<BM, BK> a;
    FloatTile<BN, BK> b;
  };
  auto& stages = dynamic_shared<Stage[kStages]>();

  select_batch(split.batch(blockIdx.z), A, B);
  C.select(blockIdx.z);
  const int k0 = split.first_k(blockIdx.z), count = split.count_k(blockIdx.z, K);
  const int slice = kSlices > 1 ? threadIdx.x / Sums::kThreads : 0;
  Sums patch(threadIdx.x % Sums::kThreads);

  // Global memory -> shared memory, for the step that has `left` values of k from its start on.
  TileCopier<kMajorA, kWidthA, BM, BK, kThreads> copy_a(A, blockIdx.y * BM, k0);
  TileCopier<kMajorB, kWidthB, BN, BK, kThreads> copy_b(B, blockIdx.x * BN, k0);
  auto fetch = [&](int stage, int left, int part, int parts) {
    copy_a.copy(stages[stage].a, left, part, parts);
    copy_b.copy(stages[stage].b, left, part, parts);
    if (part == parts - 1) cp_async_commit();
  };
  // Shared memory -> the values for one k. Even and odd k have a set of registers each.
  Vector<float, 4> a[2][TM / 4], b[2][TN / 4];
  auto read = [&](int stage, int k) {
    const float* from_a = &stages[stage].a.values[slice * kSlice][patch.y] + k * stages->a.kPitch;
    const float* from_b = &stages[stage].b.values[slice * kSlice][patch.x] + k * stages->b.kPitch;
    for (int i = 0; i < TM / 4; ++i) a[k % 2][i] = vector_at<4>(from_a[4 * Sums::kLanesDown * i]);
    for (int j = 0; j < TN / 4; ++j) b[k % 2][j] = vector_at<4>(from_b[4 * Sums::kLanesAcross * j]);
  };

  wait_for_previous_kernel();
  let_next_kernel_start();
#pragma unroll
  for (int stage = 0; stage < kStages - 1; ++stage) fetch(stage, count - stage * BK, 0, 1);
  cp_async_wait<kStages - 2>();
  __syncthreads();
  read(0, 0);

  // A step's copies start in a few bursts, so that reads do not queue behind them all. With two
  // stages they are needed at the end of this step, and so must start in its first half.
  constexpr int kGap = kSlice / kBursts / (kStages == 2 ? 2 : 1);
  static_assert(kStages >= 2 && kGap >= 1, "the copies need a spare stage, and a k for each burst");
  for (int left = count, stage = 0, spare = kStages - 1; left > 0; left -= BK) {
#pragma unroll
    for (int k = 0; k < kSlice; ++k) {
      if (k % kGap == 0 && k / kGap < kBursts)
        fetch(spare, left - (kStages - 1) * BK, k / kGap, kBursts);
      if (k == kSlice - 1) {  // the last k is in registers, so this stage is finished with
        cp_async_wait<kStages - 2>();
        __syncthreads();
        spare = stage;
        stage = stage + 1 < kStages ? stage + 1 : 0;
      }
      read(stage, (k + 1) % kSlice);
      patch.add(a[k % 2], b[k % 2]);
    }
  }
  cp_async_wait<0>();  // for the zeros that were fetched past the end

  if constexpr (kSlices > 1) {
    store_slices<kSlices>(patch, slice, C);
  } else if constexpr (!kAlignedRows<Result> && TM <= 8) {  // a larger patch would spill
    store_by_rows(patch, C);
  } else {
    patch.for_each([&](int row, int col, const Vector<float, 4>& four) {
      C.store(blockIdx.y * BM + row, blockIdx.x * BN + col, four);
    });
  }
}
