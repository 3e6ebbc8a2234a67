// The two sides of a ring that serves a single tile, and so starts at its first stage.
#pragma once
#include "core/pipeline.cuh"

// A barrier for the cluster that publishes only new mbarriers. cluster_barrier() publishes every
// store, and for that it waits for a fence as wide as the GPU.
__device__ inline void publish_mbarriers() {
  fence_mbarrier_init();
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Ring::init, for a block that has no second tile over which to spread the cost.
template <typename Stage, unsigned kStages, int kBlocks>
__device__ void init_quickly(Ring<Stage, kStages, kBlocks>& ring, int consumer_warps) {
  if constexpr (kBlocks == 1) {
    ring.init(consumer_warps);
  } else {
    if (threadIdx.x == 0) {  // one thread, since a warp's lanes would take turns, with a fence each
      for (unsigned s = 0; s < kStages; ++s) {
        ring.full[s].init(1);
        ring.empty[s].init(kBlocks * consumer_warps);
      }
    }
    publish_mbarriers();
  }
}

// Ring::fill, for copies that bring only `bytes` of the stage.
template <typename Stage, unsigned kStages, int kBlocks, typename Copy>
__device__ void fill_partly(Ring<Stage, kStages, kBlocks>& ring, unsigned step, int bytes,
                            Copy copy) {
  const unsigned s = step % kStages;
  ring.empty[s].wait(step / kStages - 1);
  ring.full[s].arrive_and_expect(bytes);
  copy(ring.stages[s], ring.full[s]);
}

// The block's first kThreads threads zero the end of a tile, which such copies leave alone.
template <int kThreads, typename Tile>
__device__ void zero_last_bytes(Tile& tile, int bytes) {
  uint4* end = reinterpret_cast<uint4*>(&tile + 1);
  for (int i = threadIdx.x; i < bytes / 16; i += kThreads) end[-1 - i] = {};
}

// A consumer warpgroup takes a slab of 64 rows. Four would have too few registers, so of a tile of
// 256 rows it takes two.
template <int BM>
constexpr int kSlabsOf = BM == 256 ? 2 : 1;

// consume_tile, for a small tile, whose step is too short to hide the working out of its stage and
// its descriptors. With the ring unrolled, each is a constant distance from the first.
template <typename T, Major kA, Major kB, int BM, int BN, int kBlocks, unsigned kStages>
__device__ void consume_unrolled(Ring<Stage<T, kA, kB, BM, BN, kBlocks>, kStages, kBlocks>& ring,
                                 float (&sums)[kSlabsOf<BM>][BN / 2], int first_slab, int steps) {
  const auto& [As, Bs] = ring.stages[0];
  __builtin_assume(steps > 0);
  for (int lap = 0, left = steps; left > 0; ++lap, left -= kStages) {
#pragma unroll
    for (int s = 0; s < kStages; ++s) {
      if (s >= left) break;
      const int offset = s * sizeof(ring.stages[0]) / 16;
      ring.full[s].wait(lap);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < BK; k += 16)
#pragma unroll
        for (int i = 0; i < kSlabsOf<BM>; ++i)
          wgmma<T, BN, kA, kB>(sums[i], As.descriptor(first_slab + i, k) + offset,
                               Bs.descriptor(0, k) + offset, lap + s + k > 0);
      wgmma_commit();
      wgmma_wait<1>(sums[0]);
      if (lap + s > 0) ring.release(s + kStages - 1);
    }
  }
#pragma unroll
  for (auto& slab : sums) wgmma_wait<0>(slab);
  ring.release(steps - 1);
}
