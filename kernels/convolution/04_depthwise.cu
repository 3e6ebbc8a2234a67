// Rung 4: each channel has a filter of its own, so there is no sum over channels, and little to do
// but move the bytes. A thread keeps its channels' filters in registers and walks down the image.
// It reads each row once, and adds it to all the outputs that are under way.
#include "core/dependent_launch.cuh"
#include "core/floats.cuh"
#include "core/prefetch.cuh"
#include "strips.cuh"

// A place in a dense batch of images, which moves down and looks across by a dilation at a time.
template <typename T, bool kChannelsLast>
struct Cursor {
  T* place;
  long long down, across;

  __device__ Cursor(T* data, const Geometry& g, int height, int width, int image, int channel,
                    long long row, int col) {
    const long long pitch = kChannelsLast ? g.channels : 1, pixels = height * width;
    place = data + image * g.channels * pixels + channel * (kChannelsLast ? 1 : pixels) +
            (row * width + col) * pitch;
    down = g.rows.dilation * pitch * width;
    across = g.cols.dilation * pitch;
  }
  __device__ T* operator[](int n) const { return place + n * across; }
  __device__ void descend() { place += down; }
};

// A thread has V channels of kCols columns, and loads kAhead steps before it needs
// them. V is 1 unless the channels are last.
template <typename T, typename Down, typename Across, bool kChannelsLast, int V, int kCols,
          int kAhead, bool kPrefetch, int kThreads, typename Epilogue>
__global__ void __launch_bounds__(kThreads)
    conv2d_depthwise(Geometry g, Shares shares, const T* __restrict__ x, const T* __restrict__ w,
                     T* __restrict__ y, Epilogue epilogue) {
  constexpr int R = Down::kTaps, S = Across::kTaps, kStride = Down::kStride;
  constexpr int kReach = Across::reach(kCols);  // pixels that a thread reads from each row
  constexpr int kOpen = ceil_div(R, kStride);   // rows of the output that are under way at once

  // Lanes lie along whichever axis is innermost in memory.
  int index = blockIdx.x * kThreads + threadIdx.x, channel;
  if (kChannelsLast) channel = V * peel(index, g.channels / V);
  const int col0 = first_place(g.cols, peel(index, shares.across), kCols);
  const int row0 = first_place(g.rows, peel(index, shares.down), shares.length);
  if (!kChannelsLast) channel = peel(index, g.channels);
  const int image = index;
  if (image >= g.batch) return;

  int i = g.rows.source(row0, 0);
  const int j0 = g.cols.source(col0, 0);
  Cursor<const T, kChannelsLast> from(x, g, g.rows.input, g.cols.input, image, channel, i, j0);
  Cursor<T, kChannelsLast> to(y, g, g.rows.output, g.cols.output, image, channel, row0, col0);

  // A step takes in kStride rows of x, and completes one row of y.
  using Rows = Bits<T, V>[kStride][kReach];
  const int places = min(shares.length, ceil_div(g.rows.output - row0, g.rows.dilation));
  const int last = min(g.rows.source(row0, Down::reach(places) - 1), g.rows.input - 1);
  auto fetch = [&](Rows& rows) {
#pragma unroll
    for (int t = 0; t < kStride; ++t, i += g.rows.dilation, from.descend()) {
#pragma unroll
      for (int n = 0; n < kReach; ++n) {
        rows[t][n] = Bits<T, V>{};
        if (i >= 0 & i <= last & g.cols.contains(j0 + n * g.cols.dilation))
          rows[t][n] = *reinterpret_cast<const Bits<T, V>*>(from[n]);
      }
      // Asks for the step after, as far as the L2 cache. That costs no registers.
      const int later = i + kStride * g.rows.dilation;
      if (!kPrefetch || later < 0 || later > last) continue;
#pragma unroll
      for (int n = S / 2; n < S / 2 + kCols * Across::kStride; ++n)  // the halo is another thread's
        if (g.cols.contains(j0 + n * g.cols.dilation)) prefetch_line(from[n] + kStride * from.down);
    }
  };

  wait_for_previous_kernel();
  let_next_kernel_start();
  Rows ahead[kAhead];
#pragma unroll
  for (int k = 0; k < kAhead; ++k) fetch(ahead[k]);

  float filters[V][R * S];  // as they lie in memory
#pragma unroll
  for (int n = 0; n < R * S; ++n) {
    const Floats<V> some = load_floats<V>(w + channel * R * S + n * V);
#pragma unroll
    for (int v = 0; v < V; ++v) filters[(n * V + v) / (R * S)][(n * V + v) % (R * S)] = some[v];
  }

  Floats<V> sums[kOpen][kCols] = {};  // sums[age] was begun that many steps ago
  for (int first = 1 - kOpen; first < places; first += kAhead) {
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      Floats<V> pixels[kStride][kReach];
#pragma unroll
      for (int t = 0; t < kStride; ++t)
#pragma unroll
        for (int n = 0; n < kReach; ++n)
          pixels[t][n] = load_floats<V>(reinterpret_cast<const T*>(&ahead[k][t][n]));
      fetch(ahead[k]);

      // Each sum grows a step older, and meets the filter's next rows. The multiply-add that reads
      // it from one register writes it to the next, so moving it costs nothing.
#pragma unroll
      for (int age = kOpen - 1; age >= 0; --age)
#pragma unroll
        for (int m = 0; m < kCols; ++m) {
          Floats<V> sum = age ? sums[age - 1][m] : Floats<V>{};
#pragma unroll
          for (int r = age * kStride; r < min(R, (age + 1) * kStride); ++r)
#pragma unroll
            for (int s = 0; s < S; ++s)
#pragma unroll
              for (int v = 0; v < V; ++v)
                sum[v] += pixels[r % kStride][Across::offset(m, s)][v] * filters[v][r * S + s];
          sums[age][m] = sum;
        }

      if (first + k < 0 || first + k >= places) continue;  // no row of this thread's is complete
#pragma unroll
      for (int m = 0; m < kCols; ++m) {
        Floats<V> done = sums[kOpen - 1][m];
#pragma unroll
        for (int v = 0; v < V; ++v) done[v] = epilogue(done[v], 0, 0, channel + v);
        if (col0 + m * g.cols.dilation < g.cols.output) store_floats(to[m], done);
      }
      to.descend();
    }
  }
}
