// How the two kernels for float32 bring their tiles in, and their results out.
#pragma once
#include "decoding/partial.cuh"
#include "split.cuh"
#include "tile_copy.cuh"

// Padding makes a row an odd number of chunks, so a column of them covers all the banks.
template <int kRows, int kCols>
struct alignas(16) FloatTile {
  float values[kRows][kCols + 4];

  __device__ Floats<4> chunk(int row, int col) const { return load_floats<4>(&values[row][col]); }

  // The block starts to copy `rows` x `cols` values, and fills the rest of the tile with zeros.
  template <int kThreads, typename RowAt>
  __device__ void copy(int rows, int cols, RowAt row_at) {
    constexpr int kSharers = kCols % 64 ? 8 : 16;  // of a row
    const unsigned y = threadIdx.x / kSharers, x = threadIdx.x % kSharers * 4;
#pragma unroll
    for (int top = 0; top < kRows; top += kThreads / kSharers) {
      const int r = top + y;
      const float* row = row_at(r) + x;
#pragma unroll
      for (int c = 0; c < kCols; c += 4 * kSharers)
        cp_async_or_zero(&values[r][x + c], row + c, r < rows && int(x + c) < cols);
    }
    cp_async_commit();
  }
};

// Stores four columns of a group's row: the output, or else this split's part.
template <int BM, int BN>
__device__ void store_chunk(const Split<float, BM, BN>& split, int row, int col,
                            const Floats<4>& values, Summary summary) {
  const Attention<float>& whole = split.problem.whole;
  if (row >= split.rows || col >= whole.q.cols) return;
  const long long number = split.number_of(row);
  if (gridDim.y == 1) {
    const Partial all = {values, summary.max, summary.sum};
    store_floats(split.row_in(whole.out, row) + col, all.output());
    if (whole.lse && col == 0) whole.lse[number] = all.log_sum_exp();
  } else {
    const long long part = number * gridDim.y + blockIdx.y;
    store_floats(split.problem.values + part * whole.q.cols + col, values);
    if (col == 0) split.problem.summaries[part] = summary;
  }
}
