// Rung 11: Winograd's F(2 x 2, 3 x 3) makes a tile of 2 x 2 outputs with 16 multiplications for
// each channel, and not 36. A tile's 4 x 4 pixels, and each filter, are turned into 16 values. Each
// of the 16 has a GEMM of its own, which sums over the channels, and its sums are turned back.
#include "core/dependent_launch.cuh"
#include "divisor.cuh"
#include "problem.cuh"

template <int N>
struct Line {
  float values[N];
  __device__ float& operator[](int i) { return values[i]; }
};

// In one dimension, of_sums(of_pixels(d) * of_taps(f)) is the convolution of d with f.
__device__ inline Line<4> of_pixels(Line<4> d) {
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}
__device__ inline Line<4> of_taps(Line<3> f) {
  return {f[0], (f[0] + f[2] + f[1]) / 2, (f[0] + f[2] - f[1]) / 2, f[2]};
}
__device__ inline Line<2> of_sums(Line<4> m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }

// In two, a square of values is turned along its rows, and then along its columns.
template <int kIn, int kOut, typename Read, typename Write>
__device__ void transform(Line<kOut> (*turn)(Line<kIn>), Read read, Write write) {
  Line<kOut> rows[kIn];
  Line<kIn> line;
#pragma unroll
  for (int i = 0; i < kIn; ++i) {
    for (int j = 0; j < kIn; ++j) line[j] = read(i, j);
    rows[i] = turn(line);
  }
#pragma unroll
  for (int j = 0; j < kOut; ++j) {
    for (int i = 0; i < kIn; ++i) line[i] = rows[i][j];
    Line<kOut> column = turn(line);
    for (int i = 0; i < kOut; ++i) write(i, j, column[i]);
  }
}

struct Place {
  int image, channel, top, left;  // of the outputs
};

// Numbers the channels of all tiles, by their place in each of the 16 matrices. Those are
// (tile, channel) if the images have their channels last, and otherwise (channel, tile).
template <bool kChannelsLast>
struct Tiles {
  int count;  // of values in one matrix
  Divisor inner, down, across;

  __device__ Place operator[](int index) const {
    const auto [row, col] = inner.split(index);
    const auto [rows, j] = across.split(kChannelsLast ? row : col);
    const auto [image, i] = down.split(rows);
    return {image, kChannelsLast ? col : row, 2 * i, 2 * j};
  }
};

// Each of the 16 matrices is (filter, channel).
__global__ void winograd_filters(Tensor<const float> w, int count, Divisor channels,
                                 float* turned) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= count) return;
  const Division at = channels.split(index);
  transform(
      of_taps, [&](int i, int j) { return w(at.quotient, at.remainder, i, j); },
      [&](int i, int j, float value) { turned[(4LL * i + j) * count + index] = value; });
}

// A thread turns one channel of one tile, with its halo, into a value in each of the 16 matrices.
template <bool kChannelsLast>
__global__ void winograd_input(Geometry g, Tiles<kChannelsLast> tiles, Tensor<const float> x,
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
  transform(of_pixels, read, [&](int i, int j, float value) {
    turned[(4LL * i + j) * tiles.count + index] = value;
  });
}

// And this turns one filter's 16 sums for a tile back into its four outputs.
template <bool kChannelsLast, typename Epilogue>
__global__ void winograd_output(Geometry g, Tiles<kChannelsLast> tiles, const float* sums,
                                Tensor<float> y, Epilogue epilogue) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= tiles.count) return;
  const Place at = tiles[index];
  auto write = [&](int i, int j, float sum) {
    if (at.top + i < g.rows.output && at.left + j < g.cols.output)
      y(at.image, at.channel, at.top + i, at.left + j) = epilogue(sum, 0, 0, at.channel);
  };
  transform(
      of_sums, [&](int i, int j) { return sums[(4LL * i + j) * tiles.count + index]; }, write);
}
