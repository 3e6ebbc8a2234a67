// Rung 10: a group of a few filters would leave a GEMM's tile nearly empty, and use a few bytes of
// each line that it fetched. Here a block takes a slab of channels, whatever groups they make, and
// loads patches of them in whole lines. Each warp keeps its filters in its registers for good.
#include "core/cp_async.cuh"
#include "core/dependent_launch.cuh"
#include "divisor.cuh"
#include "group_filters.cuh"
#include "problem.cuh"

constexpr int kWarps = 4, kTeamThreads = kWarps * kWarpSize;  // of a team

// Shares out so many pixels of kChunks chunks. A thread copies the same chunk of each of its own.
template <int kThreads, int kChunks, typename Visit>
__device__ void for_each_pixel(unsigned count, Visit visit) {
  constexpr int kAtOnce = kThreads / kChunks;
  if (kThreads % kChunks && threadIdx.x >= kAtOnce * kChunks) return;
#pragma unroll 4
  for (unsigned i = threadIdx.x / kChunks; i < count; i += kAtOnce) visit(i);
}

// A tile is kRows x kCols output pixels, which the teams share out. A warp reads a span of
// channels, which is a group, or else 16 of them, and kParts warps share out the span's filters.
// x and w have their channels last, and each pixel of y is whole, aligned chunks.
template <typename T, int G, int kParts, int kTeams, typename Rows, typename Cols, int kRows,
          int kCols, typename Epilogue>
__global__ void __launch_bounds__(kTeams* kTeamThreads)
    conv_narrow_groups(const T* x, const T* w, Tensor<T> y, Geometry g, Divisor tiles_down,
                       Divisor tiles_across, Epilogue epilogue) {
  constexpr int kThreads = kTeams * kTeamThreads;
  constexpr int kSpan = G > 16 ? G : 16, WN = 8 * ceil_div(kSpan, 8 * kParts);
  constexpr int kSlab = kWarps / kParts * kSpan, kChunks = kSlab / 8;
  constexpr int kHeight = Rows::reach(kRows), kWidth = Cols::reach(kCols), kOutputs = kRows * kCols;
  // A pixel is an odd number of chunks, so neighbours lie in different banks. The gap after each
  // row of a patch makes that hold from the end of one row of the tile to the start of the next.
  constexpr int kPixel = 8 * (kChunks | 1), kGap = (kCols - kWidth) * kPixel & 63;
  struct Shared {
    T patch[kHeight][kWidth * kPixel + kGap], results[ceil_div(kOutputs, 16) * 16][kPixel];
  };
  auto& shared = dynamic_shared<Shared>();
  const unsigned warp = threadIdx.x / kWarpSize % kWarps, lane = threadIdx.x % kWarpSize;
  const int slab = blockIdx.x * kSlab, span = warp / kParts * kSpan, part = warp % kParts * WN;
  const unsigned tiles = g.batch * tiles_down.length * tiles_across.length;
  const int chunk = threadIdx.x % kChunks * 8;
  const bool has_chunk = slab + chunk < g.channels;

  struct Corner {
    int image, row, col;
  };
  auto corner_of = [&](int tile) {
    const auto [rows, across] = tiles_across.split(tile);
    const auto [image, down] = tiles_down.split(rows);
    return Corner{image, down * kRows, across * kCols};
  };
  auto fetch = [&](Corner at) {
    for_each_pixel<kThreads, kChunks>(kHeight * kWidth, [&](unsigned i) {
      const int row = g.rows.source(at.row, 0) + i / kWidth;
      const int col = g.cols.source(at.col, 0) + i % kWidth;
      const unsigned pixel = (unsigned(at.image) * g.rows.input + row) * g.cols.input + col;
      cp_async_or_zero(&shared.patch[0][0] + i * kPixel + i / kWidth * kGap + chunk,
                       x + (pixel * g.channels + slab + chunk),
                       has_chunk & g.rows.contains(row) & g.cols.contains(col));
    });
    cp_async_commit();
  };

  let_next_kernel_start();
  wait_for_previous_kernel();
  fetch(corner_of(blockIdx.y));
  const GroupFilters<T, G, WN, Rows::kTaps * Cols::kTaps> filters(w, slab + span + part, g.filters);

  for (unsigned tile = blockIdx.y; tile < tiles; tile += gridDim.y) {
    cp_async_wait<0>();
    __syncthreads();
    // ldmatrix takes an address for each row, so a fragment is any 16 pixels, under any tap.
#pragma unroll 1
    for (unsigned m = threadIdx.x / kTeamThreads * 16; m < kOutputs; m += kTeams * 16) {
      const unsigned pixel = min(m + lane % 16, kOutputs - 1u);
      float sums[WN / 8][4];
      filters.multiply(sums, [&](int tap) {
        const int row = Rows::offset(pixel / kCols, tap / Cols::kTaps);
        const int col = Cols::offset(pixel % kCols, tap % Cols::kTaps);
        return &shared.patch[row][col * kPixel + span + lane / 16 * 8];
      });
#pragma unroll
      for (int i = 0; i < WN / 4; ++i) {
        if (kParts * WN > kSpan && part + i / 2 * 8 >= kSpan) break;  // the last part is short
        const int col = span + part + i / 2 * 8 + lane % 4 * 2;
        const int filter = min(slab + col, g.filters - 2);
        const float* pair = &sums[i / 2][i % 2 * 2];
        reinterpret_cast<unsigned&>(shared.results[m + i % 2 * 8 + lane / 4][col]) =
            pack_pair<T>(epilogue(pair[0], 0, 0, filter), epilogue(pair[1], 0, 0, filter + 1));
      }
    }
    __syncthreads();

    // The next patch arrives while these results leave.
    if (tile + gridDim.y < tiles) fetch(corner_of(tile + gridDim.y));
    const Corner at = corner_of(tile);
    for_each_pixel<kThreads, kChunks>(kOutputs, [&](unsigned i) {
      const int row = at.row + i / kCols, col = at.col + i % kCols;
      if (has_chunk & row < g.rows.output & col < g.cols.output)
        vector_at<8>(y(at.image, slab + chunk, row, col)) = vector_at<8>(shared.results[i][chunk]);
    });
  }
}
