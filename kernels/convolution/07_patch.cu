// Rung 07: im2col fetches each pixel once for every tap. Here TMA loads a patch with its halo once,
// and each tap is only a different starting address in wgmma's descriptor. Two warpgroups take
// turns: while one multiplies a tile, the other stores the tile before. The stride must be 1.
#include "core/dependent_launch.cuh"
#include "core/ring.cuh"
#include "wgmma_patch.cuh"

// Starts one step: a slice of the channels, under one tap.
template <typename T, int kDepth, int kCount>
__device__ void multiply(float (&sums)[kCount], unsigned long long weights,
                         unsigned long long pixels, bool first) {
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < kDepth; k += 16)  // a descriptor counts in chunks of 8 values
    wgmma<T, 2 * kCount, Major::K, Major::K>(sums, weights + k / 8, pixels + k / 8,
                                             !first || k > 0);
  wgmma_commit();
}

// Rows and Cols are FixedWindows. `w` is (filter, tap, channel). A slice has room for 64 channels,
// and kDepth is less only if there are not so many.
template <typename T, int kRows, int kDepth, typename Rows, typename Cols, int kStages,
          typename Result>
__global__ void __launch_bounds__(3 * kWarpgroupSize, 1)
    convolution_patch(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap w,
                      Result y, const __grid_constant__ TensorMap y_map, Geometry geometry) {
  using Pixels = Patch<T, Rows::reach(kRows), Cols::reach(kTileWidth)>;
  using Weights = SwizzledTile<T, 64>;
  struct Shared {
    TransposedStore<T, kRows> staging[2];
    Ring<Weights, kStages> weights;
    Ring<Pixels, 2> patches;
  };
  auto& [staging, weights, patches] = dynamic_shared<Shared>();
  const PatchSchedule<kRows> tiles(geometry);
  constexpr int kTaps = Rows::kTaps * Cols::kTaps;
  const int slices = ceil_div(geometry.group_channels(), 64);
  // After a shuffle the compiler knows that all lanes agree, and works descriptors out once a warp.
  const int warpgroup = __shfl_sync(~0u, threadIdx.x / kWarpgroupSize, 0);
  let_next_kernel_start();
  if (threadIdx.x == 2 * kWarpgroupSize) tma_prefetch(x), tma_prefetch(w);
  weights.init(kWarpgroupSize / kWarpSize);
  patches.init(kWarpgroupSize / kWarpSize);
  wait_for_previous_kernel();

  if (warpgroup < 2) {  // the consumers, each with every other tile
    const NamedBarrier<2 * kWarpgroupSize> my_turn{1 + warpgroup}, its_turn{2 - warpgroup};
    float sums[kRows * 4];
    for (int nth = warpgroup, t; (t = blockIdx.x + nth * gridDim.x) < tiles.count; nth += 2) {
      if (nth > 0) my_turn.arrive_and_wait();
      unsigned patch = nth * slices, step = patch * kTaps;
      for (int slice = 0; slice < slices; ++slice, ++patch) {
        const Pixels& pixels = patches.acquire(patch);
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap, ++step) {
          const int down = Rows::offset(0, tap / Cols::kTaps);
          const int across = Cols::offset(0, tap % Cols::kTaps);
          const bool first = slice == 0 && tap == 0;
          const auto filters = wgmma_descriptor(&weights.acquire(step));
          multiply<T, kDepth>(sums, filters, pixels.descriptor(down, across), first);
          wgmma_wait<1>(sums);
          if (!first) weights.release(step - 1);
          if (!first && tap == 0) patches.release(patch - 1);
        }
      }
      if (t + gridDim.x < tiles.count) its_turn.arrive();
      wgmma_wait<0>(sums);
      weights.release(step - 1);
      patches.release(patch - 1);
      staging[warpgroup].store(y, y_map, geometry, tiles[t], sums, {3 + warpgroup});
    }
    staging[warpgroup].drain();
  } else if (threadIdx.x == 2 * kWarpgroupSize) {  // the producer of patches
    unsigned patch = 0;
    for (int t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const PatchOrigin at = tiles[t];
      const int top = at.top - geometry.rows.padding, left = at.left - geometry.cols.padding;
      const int group_start = at.filter / geometry.group_filters() * geometry.group_channels();
      for (int slice = 0; slice < slices; ++slice)
        patches.fill(patch++, [&](Pixels& stage, Mbarrier& full) {
          tma_load(&stage, x, at.image, top, left, group_start + 64 * slice, full);
        });
    }
  } else if (threadIdx.x == 2 * kWarpgroupSize + kWarpSize) {  // the producer of weights
    unsigned step = 0;
    for (int t = blockIdx.x; t < tiles.count; t += gridDim.x) {
      const int filter = tiles[t].filter;
      for (int k = 0; k < slices * kTaps; ++k)
        weights.fill(step++, [&](Weights& stage, Mbarrier& full) {
          tma_load(&stage, w, filter, k % kTaps, k / kTaps * 64, full);
        });
    }
  }
}
