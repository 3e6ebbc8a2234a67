// Rung 10: the weights' gradient of a depthwise layer, as the forward pass's walk down a strip.
// There the filter stayed in registers, and rows of sums grew older. Here the sums stay, and rows
// of dy grow older. So a row of x is loaded once, and meets every row of dy that it ever will.
#include "convolution/strips.cuh"
#include "core/dependent_launch.cuh"
#include "core/floats.cuh"

// Reads N pixels from each row of a strip in turn. They are kPitch values apart, and since that is
// a constant, the N loads share one address.
template <typename T, int V, int N, long long kPitch>
struct RowReader {
  const T* place;
  long long down;
  unsigned long long inside = 0;  // a bit for each pixel that is not padding

  __device__ RowReader(const T* data, const Geometry& g, int height, int width, int image, int row,
                       int col)
      : place(data + ((1LL * image * height + row) * width + col) * g.channels),
        down(1LL * g.rows.dilation * width * g.channels) {
    for (int n = 0; n < N; ++n) inside |= 1ull * (unsigned(col + n * g.cols.dilation) < width) << n;
  }

  __device__ void next(Bits<T, V> (&pixels)[N], bool exists) {
    const unsigned long long wanted = exists ? inside : 0;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      pixels[n] = Bits<T, V>{};
      if (wanted >> n & 1) pixels[n] = *reinterpret_cast<const Bits<T, V>*>(place + n * kPitch);
    }
    place += down;
  }
};

// threadIdx.x picks V channels, and threadIdx.y a strip of kCols columns of dy. `partial` is a dw
// for each row of blocks.
template <typename T, typename Down, typename Across, long long kPitch, int V, int kCols,
          int kThreads>
__global__ void __launch_bounds__(kThreads)
    weight_strips(Geometry g, Shares shares, const T* dy, const T* x, float* partial) {
  constexpr int R = Down::kTaps, S = Across::kTaps, kStride = Down::kStride;
  constexpr int kReach = Across::reach(kCols), kOpen = ceil_div(R, kStride);
  const int channel0 = blockIdx.x * blockDim.x * V;
  const int channel = min(channel0 + threadIdx.x * V, g.channels - V);
  auto floats = [](const Bits<T, V>& bits) {
    return load_floats<V>(reinterpret_cast<const T*>(&bits));
  };

  Floats<V> sums[R * S] = {};
  for (unsigned strip = blockIdx.y * blockDim.y + threadIdx.y;
       strip < g.batch * shares.down * shares.across; strip += gridDim.y * blockDim.y) {
    int image = strip;
    const int col0 = first_place(g.cols, peel(image, shares.across), kCols);
    const int row0 = first_place(g.rows, peel(image, shares.down), shares.length);
    const int places = min(shares.length, ceil_div(g.rows.output - row0, g.rows.dilation));
    const int top = g.rows.source(row0, 0), left = g.cols.source(col0, 0);
    RowReader<T, V, kCols, kPitch> of_dy(dy + channel, g, g.rows.output, g.cols.output, image, row0,
                                         col0);
    RowReader<T, V, kReach, kPitch> of_x(x + channel, g, g.rows.input, g.cols.input, image, top,
                                         left);

    // A step takes in one row of dy, and kStride rows of x.
    Bits<T, V> next_dy[kCols], next_x[kStride][kReach];
    auto has_row = [&](int step, int t) {
      const int nth = step * kStride + t;
      return nth < Down::reach(places) & g.rows.contains(top + nth * g.rows.dilation);
    };
    auto fetch = [&](int step) {
      of_dy.next(next_dy, step < places);
#pragma unroll
      for (int t = 0; t < kStride; ++t) of_x.next(next_x[t], has_row(step, t));
    };

    fetch(0);
    Floats<V> gradients[kOpen][kCols] = {};  // gradients[age] came in that many steps ago
#pragma unroll 1
    for (int step = 0; step < places + kOpen - 1; ++step) {
      Floats<V> pixels[kStride][kReach];
#pragma unroll
      for (int m = 0; m < kCols; ++m) {
        for (int age = kOpen - 1; age > 0; --age) gradients[age][m] = gradients[age - 1][m];
        gradients[0][m] = floats(next_dy[m]);
      }
#pragma unroll
      for (int t = 0; t < kStride; ++t)
        for (int n = 0; n < kReach; ++n) pixels[t][n] = floats(next_x[t][n]);
      fetch(step + 1);

#pragma unroll
      for (int t = 0; t < kStride; ++t) {
        if (!has_row(step, t)) continue;
#pragma unroll
        for (int m = 0; m < kCols; ++m)
#pragma unroll
          for (int r = t; r < R; r += kStride)
#pragma unroll
            for (int s = 0; s < S; ++s)
              for (int v = 0; v < V; ++v)
                sums[r * S + s][v] +=
                    gradients[r / kStride][m][v] * pixels[t][Across::offset(m, s)][v];
      }
    }
  }
  let_next_kernel_start();

  // The threads that had the same channels add up, for one of their V at a time.
  __shared__ float all[R * S][kThreads + 1];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  partial += 1LL * blockIdx.y * g.channels * R * S;
#pragma unroll
  for (int v = 0; v < V; ++v) {
    __syncthreads();
#pragma unroll
    for (int tap = 0; tap < R * S; ++tap) all[tap][thread] = sums[tap][v];
    __syncthreads();
    for (unsigned i = thread; i < R * S * blockDim.x; i += blockDim.x * blockDim.y) {
      const int tap = i % (R * S), lane = i / (R * S), c = channel0 + lane * V + v;
      float sum = 0;
#pragma unroll 4
      for (int y = 0; y < blockDim.y; ++y) sum += all[tap][y * blockDim.x + lane];
      if (c < g.channels) partial[c * R * S + tap] = sum;
    }
  }
}
