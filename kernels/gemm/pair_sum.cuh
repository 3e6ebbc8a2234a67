// Adds up the sums that a cluster of two blocks holds for one tile, with no trip to global memory.
// Warp w's sums meet in block w % 2, so each block sends half of its own and stores half of the
// tile.
#pragma once
#include "core/named_barrier.cuh"
#include "single_tile.cuh"

template <int kWarps, int kCount>
struct PairSum {
  Vector<float, 4> inboxes[kWarps / 2][kCount / 4][kWarpSize];
  Mbarrier landed[kWarps / 2];

  // Every thread of the cluster that has not ended calls this. Until then the memory is free for
  // other uses. Returns whether this warp's sums are now the totals.
  __device__ bool gather(float (&sums)[kCount], int warp) {
    const unsigned owner = warp % 2, lane = threadIdx.x % kWarpSize;
    const bool mine = cluster_rank() == owner;
    auto& inbox = inboxes[warp / 2];
    Mbarrier& full = landed[warp / 2];
    NamedBarrier<kWarps * kWarpSize>{1}.arrive_and_wait();
    if (mine && lane == 0) full.init(1);
    publish_mbarriers();
    if (!mine) {
      const unsigned first = cluster_address(&inbox[0][lane], owner);
#pragma unroll
      for (int i = 0; i < kCount; i += 4)  // like a copy by TMA, each reports its bytes
        asm volatile(
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
            " [%0], {%1, %2, %3, %4}, [%5];"
            :
            : "r"(first + i / 4 * unsigned(sizeof(inbox[0]))), "f"(sums[i]), "f"(sums[i + 1]),
              "f"(sums[i + 2]), "f"(sums[i + 3]), "r"(cluster_address(&full, owner))
            : "memory");
      return false;
    }
    if (lane == 0) full.arrive_and_expect(sizeof(inbox));
    full.wait(0);
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const Vector<float, 4> four = inbox[i / 4][lane];
      for (int j = 0; j < 4; ++j) sums[i + j] += four[j];
    }
    return true;
  }
};
