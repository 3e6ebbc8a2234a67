// Rung 11: the weights' gradient by Winograd's algorithm, run backwards. x is turned as it was in
// the forward pass, and dy by the transpose of what made y. Each GEMM then sums over the tiles, and
// the transpose of what turned the filters gives dw.
#include "convolution/problem.cuh"
#include "convolution/winograd.cuh"
#include "core/dependent_launch.cuh"

// A linear function is a matrix, and gives up a column of it for each unit vector. The compiler
// works those out, so only the multiply-adds are left.
template <int kIn, int kOut, Line<kOut> (*kTurn)(Line<kIn>)>
__device__ Line<kIn> transposed(Line<kOut> line) {
  Line<kIn> result = {};
#pragma unroll
  for (int j = 0; j < kIn; ++j) {
    Line<kIn> unit = {};
    unit[j] = 1;
    Line<kOut> column = kTurn(unit);
#pragma unroll
    for (int i = 0; i < kOut; ++i)
      if (column[i] != 0) result[j] += column[i] * line[i];
  }
  return result;
}

template <int M, bool kChannelsLast>
__global__ void winograd_gradients(Geometry g, Tiles<M, kChannelsLast> tiles,
                                   Tensor<const float> dy, float* turned) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= tiles.count) return;
  const Place at = tiles[index];
  auto read = [&](int i, int j) {
    const int row = at.top + i, col = at.left + j;
    return row < g.rows.output & col < g.cols.output ? dy(at.image, at.channel, row, col) : 0;
  };
  transform(transposed<M + 2, M, Winograd<M>::of_sums>, read,
            Points<M, float>{turned + index, tiles.count});
}

// Each matrix of `sums` is (filter, channel).
template <int M, typename T>
__global__ void winograd_weights(const float* sums, int count, Divisor channels, Tensor<T> dw) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= count) return;
  const Division at = channels.split(index);
  transform(transposed<3, M + 2, Winograd<M>::of_taps>, Points<M, const float>{sums + index, count},
            [&](int r, int s, float sum) { dw(at.quotient, at.remainder, r, s) = T(sum); });
}
