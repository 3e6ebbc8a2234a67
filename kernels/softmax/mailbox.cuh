// A reduction over a cluster with no barrier in its way: each warp posts its value to every block.
// Declare it __shared__. It serves once. Needs sm_90.
#pragma once
#include "core/mbarrier.cuh"
#include "core/reduce.cuh"

template <typename Value, int kBlocks>
struct Mailbox {
  static_assert(sizeof(Value) % 8 == 0, "a value is posted in stores of 64 bits");
  Mbarrier full;
  Value slots[kBlocks * kWarpSize];  // one for each warp of the cluster

  // Call this early. It tells the other blocks that they may post, and does not wait for them.
  __device__ void open() {
    if (threadIdx.x == 0) {
      full.init(1);
      full.arrive_and_expect(kBlocks * blockDim.x / kWarpSize * sizeof(Value));
      fence_mbarrier_init();
    }
    __cluster_barrier_arrive_relaxed();
  }

  template <typename Op>
  __device__ Value reduce(Value value, Op op) {
    const int lane = threadIdx.x % kWarpSize, warps = blockDim.x / kWarpSize;
    value = warp_reduce(value, op);
    __cluster_barrier_wait();  // all the mailboxes are open, most likely since long ago
    if (lane < kBlocks) post(lane, blockIdx.x % kBlocks * warps + threadIdx.x / kWarpSize, value);
    full.wait(0);
    __cluster_barrier_arrive_relaxed();
    value = op.identity();
    for (int i = lane; i < kBlocks * warps; i += kWarpSize) value = op(value, slots[i]);
    return warp_reduce(value, op);
  }

  // Call this last, so that no block ends while a value is on its way.
  __device__ void close() { __cluster_barrier_wait(); }

  // Stores into another block's slot. Its barrier counts the bytes as they land.
  __device__ void post(int block, int slot, Value value) {
    unsigned long long words[sizeof(Value) / 8];
    memcpy(words, &value, sizeof(value));
    unsigned address = shared_address(&slots[slot]);
#pragma unroll
    for (const auto word : words) {
      asm volatile(
          "{ .reg .u32 slot, full;"
          "  mapa.shared::cluster.u32 slot, %0, %2;"
          "  mapa.shared::cluster.u32 full, %1, %2;"
          "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [slot], %3, [full]; }"
          :
          : "r"(address), "r"(shared_address(&full)), "r"(block), "l"(word)
          : "memory");
      address += sizeof(word);
    }
  }
};
