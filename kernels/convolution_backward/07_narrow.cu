// Rung 7, for filters that see only a few channels: depthwise layers, and a network's first layer.
// There is no matrix worth the name, and the work is to stream dy and x past the CUDA cores. A
// thread keeps the sums of N neighbouring filters, for kRows x kCols taps of one channel.
#include "core/dependent_launch.cuh"
#include "core/floats.cuh"
#include "core/split.cuh"
#include "pixels.cuh"

// With kDepthwise, the N filters see N neighbouring channels. Otherwise they all see the same.
// threadIdx.x picks the filters, and threadIdx.y a pixel. `partial` is a dw for each part.
template <typename T, int N, bool kDepthwise, int kRows, int kCols, int kThreads>
__global__ void __launch_bounds__(kThreads, 3)
    weight_narrow(Geometry g, Pixels pixels, const T* dy, const T* x, float* partial, Split split) {
  constexpr int kTaps = kRows * kCols, kWide = kDepthwise ? N : 1;
  int c = blockIdx.x;
  const int filter0 = peel(c, ceil_div(g.filters / N, blockDim.x)) * blockDim.x * N;
  const int s0 = peel(c, ceil_div(g.cols.taps, kCols)) * kCols;
  const int r0 = peel(c, ceil_div(g.rows.taps, kRows)) * kRows;
  const int filter = min(filter0 + threadIdx.x * N, g.filters - N);
  const int first = split.first_k(blockIdx.y);
  const int end = first + split.count_k(blockIdx.y, pixels.count);
  dy += filter, x += filter / g.group_filters() * g.group_channels() + c;

  Floats<N> sums[kTaps] = {};
  for (int pixel = first + threadIdx.y; pixel < end; pixel += blockDim.y) {
    const Corner corner = pixels.corner(g, pixel);
    const Floats<N> gradients = load_floats<N>(dy + 1LL * pixel * g.filters);
    Vector<T, kWide> inputs[kTaps] = {};
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      const int r = r0 + t / kCols, s = s0 + t % kCols;
      const auto [source, inside] = under_tap(g, corner, r * g.rows.dilation, s * g.cols.dilation);
      if (inside) inputs[t] = vector_at<kWide>(x[source]);
    }
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      const Floats<kWide> values = load_floats<kWide>(inputs[t].values);
      for (int i = 0; i < N; ++i) sums[t][i] += gradients[i] * values[i % kWide];
    }
  }
  let_next_kernel_start();

  // The threads that had the same filters add up, always in the same order.
  __shared__ Floats<N> all[kTaps][kThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, filters = blockDim.x * N;
#pragma unroll
  for (int t = 0; t < kTaps; ++t) all[t][thread] = sums[t];
  __syncthreads();
  partial += 1LL * blockIdx.y * g.filters * g.rows.taps * g.cols.taps * g.group_channels();
  for (int i = thread; i < kTaps * filters; i += blockDim.x * blockDim.y) {
    const int t = i / filters, f = i % filters, r = r0 + t / kCols, s = s0 + t % kCols;
    float sum = 0;
#pragma unroll 4
    for (int y = 0; y < blockDim.y; ++y) sum += all[t][y * blockDim.x + f / N][f % N];
    if (filter0 + f < g.filters && r < g.rows.taps && s < g.cols.taps)
      partial[(((filter0 + f) * g.rows.taps + r) * g.cols.taps + s) * g.group_channels() + c] = sum;
  }
}
