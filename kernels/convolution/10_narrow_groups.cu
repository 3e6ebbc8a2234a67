// Rung 10: a group of a few filters would leave a GEMM's tile nearly empty, and use a few bytes of
// each line that it fetched. Here a block takes 64 channels, whatever groups they make, and loads
// patches of them in whole lines. Each warp keeps 16 of the filters in its registers for good.
#include "core/cp_async.cuh"
#include "core/dependent_launch.cuh"
#include "divisor.cuh"
#include "group_filters.cuh"
#include "problem.cuh"

constexpr int kSlab = 64;  // channels, and so filters
constexpr int kTeams = 2, kThreads = kTeams * 4 * kWarpSize;

// A tile is kRows x kCols output pixels. The teams share out its pixels, and a team's four warps
// its filters. x and w have their channels last, and each pixel of y is whole, aligned chunks.
template <typename T, int G, typename Rows, typename Cols, int kRows, int kCols, typename Epilogue>
__global__ void __launch_bounds__(kThreads)
    conv_narrow_groups(const T* x, const T* w, Tensor<T> y, Geometry g, Divisor tiles_down,
                       Divisor tiles_across, Epilogue epilogue) {
  constexpr int kWidth = Cols::reach(kCols), kInputs = Rows::reach(kRows) * kWidth;
  constexpr int kOutputs = kRows * kCols;
  using Pixel = T[kSlab + 8];  // the spare chunk puts neighbouring pixels in different banks
  struct Shared {
    Pixel patch[kInputs], results[ceil_div(kOutputs, 16) * 16];
  };
  auto& shared = dynamic_shared<Shared>();
  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int slab = blockIdx.x * kSlab, n = warp % 4 * 16;
  const int chunk = threadIdx.x % 8 * 8;  // eight threads copy each pixel, in and out
  const bool has_chunk = slab + chunk < g.channels;
  const unsigned tiles = g.batch * tiles_down.length * tiles_across.length;

  struct Corner {
    int image, row, col;
  };
  auto corner_of = [&](int tile) {
    const auto [rows, across] = tiles_across.split(tile);
    const auto [image, down] = tiles_down.split(rows);
    return Corner{image, down * kRows, across * kCols};
  };
  auto fetch = [&](Corner at) {
#pragma unroll 4
    for (unsigned i = threadIdx.x / 8; i < kInputs; i += kThreads / 8) {
      const int row = g.rows.source(at.row, 0) + i / kWidth;
      const int col = g.cols.source(at.col, 0) + i % kWidth;
      const unsigned pixel = (unsigned(at.image) * g.rows.input + row) * g.cols.input + col;
      cp_async_or_zero(&shared.patch[i][chunk], x + (pixel * g.channels + slab + chunk),
                       has_chunk & g.rows.contains(row) & g.cols.contains(col));
    }
    cp_async_commit();
  };

  let_next_kernel_start();
  wait_for_previous_kernel();
  fetch(corner_of(blockIdx.y));
  const GroupFilters<T, G, Rows::kTaps * Cols::kTaps> filters(w, slab + n, g.filters);

  for (unsigned tile = blockIdx.y; tile < tiles; tile += gridDim.y) {
    cp_async_wait<0>();
    __syncthreads();
    // ldmatrix takes an address for each row, so a fragment is any 16 pixels, under any tap.
#pragma unroll 1
    for (unsigned m = warp / 4 * 16; m < kOutputs; m += kTeams * 16) {
      const unsigned pixel = min(m + lane % 16, kOutputs - 1u);
      float sums[2][4];
      filters.multiply(sums, [&](int tap) {
        const int row = Rows::offset(pixel / kCols, tap / Cols::kTaps);
        const int col = Cols::offset(pixel % kCols, tap % Cols::kTaps);
        return &shared.patch[row * kWidth + col][n + lane / 16 * 8];
      });
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int col = n + i / 2 * 8 + lane % 4 * 2, filter = min(slab + col, g.filters - 2);
        const float* pair = &sums[i / 2][i % 2 * 2];
        reinterpret_cast<unsigned&>(shared.results[m + i % 2 * 8 + lane / 4][col]) =
            pack_pair<T>(epilogue(pair[0], 0, 0, filter), epilogue(pair[1], 0, 0, filter + 1));
      }
    }
    __syncthreads();

    // The next patch arrives while these results leave.
    if (tile + gridDim.y < tiles) fetch(corner_of(tile + gridDim.y));
    const Corner at = corner_of(tile);
#pragma unroll 4
    for (unsigned i = threadIdx.x / 8; i < kOutputs; i += kThreads / 8) {
      const int row = at.row + i / kCols, col = at.col + i % kCols;
      if (has_chunk & row < g.rows.output & col < g.cols.output)
        vector_at<8>(y(at.image, slab + chunk, row, col)) = vector_at<8>(shared.results[i][chunk]);
    }
  }
}
