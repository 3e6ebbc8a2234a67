// Rung 9: the input's gradient of a depthwise layer with a stride. There is so little arithmetic
// that a pass for each phase would be nearly all copying. Here a thread takes a cell of pixels, one
// of each phase, so it uses every tap once, and the compiler knows which pixel each tap is for.
#include "convolution/divisor.cuh"
#include "convolution/problem.cuh"
#include "core/dependent_launch.cuh"
#include "core/floats.cuh"

// Cell n of an axis starts under the first tap of window n. The first few may be all padding.
struct Cells {
  int count;  // of threads
  Divisor down, across, packs;
};

// Rows and Cols are FixedWindows. A thread has V channels, which are last in all three arrays.
template <typename T, typename Rows, typename Cols, int V>
__global__ void input_depthwise(Geometry g, Cells cells, const T* dy, const T* w, T* dx) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= cells.count) return;
  const auto [cell, pack] = cells.packs.split(index);
  const auto [rows, across] = cells.across.split(cell);
  const auto [image, down] = cells.down.split(rows);
  const int row = down + g.rows.padding / Rows::kStride;
  const int col = across + g.cols.padding / Cols::kStride;

  Floats<V> sums[Rows::kStride][Cols::kStride] = {};
#pragma unroll
  for (int tap = 0; tap < Rows::kTaps * Cols::kTaps; ++tap) {
    // A tap that is so far into its window reaches this cell from a window so many places back.
    const int r = Rows::offset(0, tap / Cols::kTaps), s = Cols::offset(0, tap % Cols::kTaps);
    const unsigned i = row - r / Rows::kStride, j = col - s / Cols::kStride;
    const bool exists = i < g.rows.output & j < g.cols.output;
    const int place = exists ? (image * g.rows.output + i) * g.cols.output + j : 0;
    const Floats<V> gradient = load_floats<V>(&dy[place * g.channels + pack * V]);
    const Floats<V> weight = load_floats<V>(&w[tap * g.channels + pack * V]);
    for (int c = 0; c < V; ++c)
      if (exists) sums[r % Rows::kStride][s % Cols::kStride][c] += gradient[c] * weight[c];
  }

#pragma unroll
  for (int r = 0; r < Rows::kStride; ++r)
#pragma unroll
    for (int s = 0; s < Cols::kStride; ++s) {
      const int i = g.rows.source(row, 0) + r, j = g.cols.source(col, 0) + s;
      if (g.rows.contains(i) & g.cols.contains(j))
        store_floats(&dx[((image * g.rows.input + i) * g.cols.input + j) * g.channels + pack * V],
                     sums[r][s]);
    }
}
