// Rung 8: the input's gradient of a strided layer, in one launch of Hopper's pipeline. A cell is
// one pixel of each phase. A block takes a tile of cells through the phases in turn, so it finds dy
// in L2, and stores each phase straight into its pixels. wgmma reads w as it lies, unflipped.
#include "convolution/pipeline_start.cuh"
#include "core/im2col.cuh"
#include "core/mma.cuh"
#include "pixels.cuh"

// The taps that pass over one phase of an axis. They are a stride apart, and each finds its value
// of dy one place before the last one's.
template <typename Axis>
struct Phase {
  int first_tap, taps, first_place;

  // `over_dy` slides a window over dy for each cell, and places count from the start of that.
  __device__ Phase(int phase, const Window& layer, const Window& over_dy)
      : first_tap(unsigned(phase + layer.padding) % Axis::kStride),
        taps(ceil_div(Axis::kTaps - first_tap, Axis::kStride)),
        first_place(unsigned(phase + layer.padding) / Axis::kStride + over_dy.padding) {}

  __device__ int tap(int nth) const { return first_tap + nth * Axis::kStride; }
  __device__ int place(int nth) const { return first_place - nth; }
};

// Stores a warp's sums for 16 cells, or zeros if it has none. A panel in shared memory lets eight
// lanes write each line. `pixel_of(cell)` is negative if that pixel does not exist.
template <typename T, int kCount, typename PixelOf>
__device__ void scatter(T* dx, int channels, int channel0, PixelOf pixel_of,
                        SwizzledTile<T, 16>& panel, const float (&sums)[kCount], bool has_sums) {
  const int lane = threadIdx.x % kWarpSize, chunk = lane % 8 * 8;
  int pixels[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) pixels[i] = pixel_of(4 * i + lane / 8);
#pragma unroll
  for (int n = 0; n < 2 * kCount; n += 64) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* eight = &sums[n / 2 + 8 * i];
      unsigned words[4];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        words[j] = has_sums ? pack_pair<T>(eight[2 * j], eight[2 * j + 1]) : 0;
      stmatrix_x4(&panel.chunk(lane % 16, 16 * i + lane / 16 * 8), words);
    }
    __syncwarp();
    const int channel = channel0 + n + chunk;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4 values = reinterpret_cast<uint4&>(panel.chunk(4 * i + lane / 8, chunk));
      if (pixels[i] >= 0 && channel < channels)
        reinterpret_cast<uint4&>(dx[pixels[i] * channels + channel]) = values;
    }
    __syncwarp();
  }
}

// Rows and Cols are FixedWindows with no dilation. m is a cell, n is a channel, and k is a tap and
// a filter. `w` is (filter, tap, channel).
template <typename T, typename Rows, typename Cols, int BM, int BN, int kStages>
__global__ void __launch_bounds__(kConsumers<BM> + kWarpgroupSize, 1)
    input_phases(Geometry g, Geometry over_dy, Pixels cells, const __grid_constant__ TensorMap dy,
                 const __grid_constant__ TensorMap w, T* dx) {
  using Tiles = Stage<T, Major::K, Major::MN, BM, BN>;
  struct Shared {
    Ring<Tiles, kStages> ring;
    SwizzledTile<T, 16> panels[kConsumers<BM> / kWarpSize];
  };
  auto& shared = dynamic_shared<Shared>();
  const ClusterSchedule<BM, BN, 1, 1> tiles(1, cells.count, g.channels);
  constexpr int kPhases = Rows::kStride * Cols::kStride;
  unsigned step = 0;
  start_pipeline<BM>(shared.ring, dy, w);

  if (threadIdx.x >= kConsumers<BM>) {  // the producer
    if constexpr (kMoveRegisters<BM, BN>) shrink_registers<kProducerRegisters>();
    if (threadIdx.x != kConsumers<BM>) return;
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const TileOrigin tile = tiles[t];
      const Corner at = cells.corner(over_dy, tile.row);
      auto gather = [&](int tap, int down, int across) {
        for (int filter = 0; filter < g.filters; filter += BK)
          shared.ring.fill(step++, [&](Tiles& stage, Mbarrier& full) {
            tma_im2col(&stage.As, dy, at.image, at.top, at.left, filter, down, across, full);
#pragma unroll
            for (int n = 0; n < BN; n += 64) {  // past the last channel, any will do
              const int channel = tile.col + n < g.channels ? tile.col + n : 0;
              tma_load(&stage.Bs.panels[n / 64], w, filter, tap, channel, full);
            }
          });
      };
#pragma unroll 1
      for (int phase = 0; phase < kPhases; ++phase) {
        const Phase<Rows> rows(phase / Cols::kStride, g.rows, over_dy.rows);
        const Phase<Cols> cols(phase % Cols::kStride, g.cols, over_dy.cols);
        for (int r = 0; r < rows.taps; ++r)
          for (int s = 0; s < cols.taps; ++s)
            gather(rows.tap(r) * Cols::kTaps + cols.tap(s), rows.place(r), cols.place(s));
      }
    }
  } else {  // the consumers
    if constexpr (kMoveRegisters<BM, BN>) grow_registers<kConsumerRegisters>();
    const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);
    float sums[BN / 2];
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const int first_cell = tiles.first_row(t, warp), channel = tiles[t].col;
#pragma unroll 1
      for (int phase = 0; phase < kPhases; ++phase) {
        const int down = phase / Cols::kStride, across = phase % Cols::kStride;
        const int taps = Phase<Rows>(down, g.rows, over_dy.rows).taps *
                         Phase<Cols>(across, g.cols, over_dy.cols).taps;
        if (taps)
          consume_tile(shared.ring, step, sums, warp / 4, taps * ceil_div(g.filters, BK) * BK);
        auto pixel_of = [&](int nth) {
          const auto [rows, j] = cells.width.split(first_cell + nth);
          const auto [image, i] = cells.height.split(rows);
          const int row = Rows::offset(i, down), col = Cols::offset(j, across);
          const bool exists = image < g.batch & row < g.rows.input & col < g.cols.input;
          return exists ? (image * g.rows.input + row) * g.cols.input + col : -1;
        };
        scatter(dx, g.channels, channel, pixel_of, shared.panels[warp], sums, taps > 0);
      }
    }
  }
}
