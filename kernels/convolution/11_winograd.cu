// Rung 11: Winograd's algorithm, for tiles of M x M outputs. A tile's pixels, and each filter, are
// turned into (M + 2)^2 values. Each of those has a GEMM of its own, which sums over the channels,
// and the sums are turned back.
#include "core/dependent_launch.cuh"
#include "problem.cuh"
#include "winograd.cuh"

// Each of the matrices is (filter, channel).
template <int M>
__global__ void winograd_filters(Tensor<const float> w, int count, Divisor channels,
                                 float* turned) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= count) return;
  const Division at = channels.split(index);
  auto read = [&](int i, int j) { return w(at.quotient, at.remainder, i, j); };
  transform(Winograd<M>::of_taps, read, Points<M, float>{turned + index, count});
}

// A thread turns one channel of one tile, with its halo, into a value in each of the matrices.
template <int M, bool kChannelsLast>
__global__ void winograd_input(Geometry g, Tiles<M, kChannelsLast> tiles, Tensor<const float> x,
                               float* turned) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= tiles.count) return;
  const Place at = tiles[index];
  auto read = [&](int i, int j) {
    const int row = at.top - g.rows.padding + i, col = at.left - g.cols.padding + j;
    return g.rows.contains(row) & g.cols.contains(col) ? x(at.image, at.channel, row, col) : 0;
  };
  transform(Winograd<M>::of_pixels, read, Points<M, float>{turned + index, tiles.count});
}

// The transforms spread an infinity or a NaN over a tile. Such outputs are made again, plainly.
__device__ inline float plain_sum(const Geometry& g, const Tensor<const float>& x,
                                  const Tensor<const float>& w, Place at) {
  float sum = 0;
#pragma unroll 1
  for (int term = 0; term < 9 * g.channels; ++term) {
    const int c = term / 9, r = term / 3 % 3, s = term % 3;
    const int row = g.rows.source(at.top, r), col = g.cols.source(at.left, s);
    const bool inside = g.rows.contains(row) & g.cols.contains(col);
    sum += (inside ? x(at.image, c, row, col) : 0) * w(at.channel, c, r, s);
  }
  return sum;
}

// A thread turns one filter's sums for a tile back into its outputs. With the channels first, the
// block shares those out anew, so that neighbouring lanes store neighbouring columns.
template <int M, bool kChannelsLast, int kThreads, typename Epilogue>
__global__ void winograd_output(Geometry g, Tiles<M, kChannelsLast> tiles, const float* sums,
                                Tensor<const float> x, Tensor<const float> w, Tensor<float> y,
                                Epilogue epilogue) {
  __shared__ float outputs[M][M][kThreads + kWarpSize / M];  // the padding is for the banks
  const int first = blockIdx.x * kThreads, index = first + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index < tiles.count)
    transform(Winograd<M>::of_sums, Points<M, const float>{sums + index, tiles.count},
              [&](int i, int j, float sum) { outputs[i][j][threadIdx.x] = sum; });
  if constexpr (!kChannelsLast) __syncthreads();

#pragma unroll 1
  for (int turn = 0; turn < M; ++turn) {
    const int nth = turn * kThreads + threadIdx.x;
    const int maker = kChannelsLast ? threadIdx.x : nth / M, j = kChannelsLast ? turn : nth % M;
    if (first + maker >= tiles.count) return;
    Place at = tiles[first + maker];
    at.left += j;
#pragma unroll
    for (int i = 0; i < M; ++i, ++at.top) {
      if (at.top >= g.rows.output | at.left >= g.cols.output) break;
      float sum = outputs[i][j][maker];
      if (!isfinite(sum)) sum = plain_sum(g, x, w, at);
      y(at.image, at.channel, at.top, at.left) = epilogue(sum, 0, 0, at.channel);
    }
  }
}
