// Rung 12: the input's gradient of a layer with few channels, such as a network's first. Each phase
// alone would be a convolution with those few filters. So stack them: one forward convolution over
// dy has a filter for each channel of each pixel of a cell. These two kernels go before and after.
#include "core/dependent_launch.cuh"
#include "pixels.cuh"

// The layer's tap that takes this place of a cell's window over dy to this phase. It may not exist.
__device__ inline unsigned tap_for(const Window& layer, const Window& over_dy, int phase,
                                   int place) {
  return phase + layer.padding + (over_dy.padding - place) * layer.stride;
}

// `stacked` is (phase and channel, place, filter), and ends with zeros if it has room to spare.
template <typename T>
__global__ void stack_filters(Geometry g, Geometry over_dy, Tensor<const T> w, T* stacked) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  int index = thread;
  const int filter = peel(index, g.filters);
  const int j = peel(index, over_dy.cols.taps), i = peel(index, over_dy.rows.taps);
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= over_dy.filters) return;
  const int channel = peel(index, g.channels), across = peel(index, g.cols.stride), down = index;
  const unsigned r = tap_for(g.rows, over_dy.rows, down, i);
  const unsigned s = tap_for(g.cols, over_dy.cols, across, j);
  const bool exists = down < g.rows.stride && r < g.rows.taps && s < g.cols.taps;
  stacked[thread] = exists ? w(filter, channel, r, s) : T(0.0f);
}

// A thread fetches one pixel of dx from its cell.
template <typename T, int kChannels>
__global__ void unstack(Pixels pixels, Divisor row_stride, Divisor col_stride,
                        Tensor<const T> cells, Tensor<T> dx) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (index >= pixels.count) return;
  const auto [rows, col] = pixels.width.split(index);
  const auto [image, row] = pixels.height.split(rows);
  const auto [i, down] = row_stride.split(row);
  const auto [j, across] = col_stride.split(col);
  const int first = (down * col_stride.length + across) * kChannels;
  T values[kChannels];
  for (int c = 0; c < kChannels; ++c) values[c] = cells(image, first + c, i, j);
  for (int c = 0; c < kChannels; ++c) dx(image, c, row, col) = values[c];
}
