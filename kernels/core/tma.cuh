// TMA, the copy engine of sm_90: one thread asks, and a whole tile moves.
#pragma once
#include "mbarrier.cuh"

// Made on the host (tc.TensorMap), and passed as a `const __grid_constant__` parameter. It holds an
// array's address, shape and strides, and the shape of the box that one copy moves.
struct alignas(128) TensorMap {
  unsigned char opaque[128];
};

// One lane of a whole warp. After a test of threadIdx, the compiler does not know that there is
// just one, and wraps each TMA instruction in a loop over the lanes.
__device__ inline bool elect_one() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// Starts loading the box at (batch, row, col). Whatever lies outside the array arrives as zeros,
// and the whole box's bytes are reported to `landed`.
__device__ inline void tma_load(void* destination, const TensorMap& map, int batch, int row,
                                int col, Mbarrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];"
      :
      : "r"(shared_address(destination)), "l"(&map), "r"(col), "r"(row), "r"(batch),
        "r"(shared_address(&landed))
      : "memory");
}

// The same, but the box lands at this place in each block of the cluster whose bit is set in
// `blocks`, and each block's own barrier hears of it. It is read from L2 only once.
__device__ inline void tma_multicast(void* destination, const TensorMap& map, int batch, int row,
                                     int col, Mbarrier& landed, unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
      :
      : "r"(shared_address(destination)), "l"(&map), "r"(col), "r"(row), "r"(batch),
        "r"(shared_address(&landed)), "h"(blocks)
      : "memory");
}

// To each of a cluster's kBlocks blocks.
template <int kBlocks>
__device__ void tma_multicast(void* destination, const TensorMap& map, int batch, int row, int col,
                              Mbarrier& landed) {
  tma_multicast(destination, map, batch, row, col, landed, (1 << kBlocks) - 1);
}

// Starts bringing a box as far as the L2 cache.
__device__ inline void tma_prefetch(const TensorMap& map, int batch, int row, int col) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(col), "r"(row), "r"(batch));
}

// Starts fetching the map itself, for which its first copy would otherwise wait.
__device__ inline void tma_prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Starts storing a box, as a group of its own. Whatever lies outside the array is dropped, but only
// in whole 16-byte chunks: the last chunk of a row is written in full, even if the row ends in it.
__device__ inline void tma_store(const TensorMap& map, int batch, int row, int col,
                                 const void* source) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
      "cp.async.bulk.commit_group;"
      :
      : "l"(&map), "r"(col), "r"(row), "r"(batch), "r"(shared_address(source))
      : "memory");
}

// The load and the store again, for arrays of four axes.
__device__ inline void tma_load(void* destination, const TensorMap& map, int batch, int head,
                                int row, int col, Mbarrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];"
      :
      : "r"(shared_address(destination)), "l"(&map), "r"(col), "r"(row), "r"(head), "r"(batch),
        "r"(shared_address(&landed))
      : "memory");
}

__device__ inline void tma_store(const TensorMap& map, int batch, int head, int row, int col,
                                 const void* source) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
      "cp.async.bulk.commit_group;"
      :
      : "l"(&map), "r"(col), "r"(row), "r"(head), "r"(batch), "r"(shared_address(source))
      : "memory");
}

// Without a map: starts adding floats in shared memory to those in global memory, atomically. It
// counts as a store. Both addresses, and `bytes`, are multiples of 16.
__device__ inline void bulk_add(float* destination, const float* source, int bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
      "cp.async.bulk.commit_group;"
      :
      : "l"(destination), "r"(shared_address(source)), "r"(bytes)
      : "memory");
}

// Waits until at most the newest kPending of this thread's stores are still reading their source.
template <int kPending>
__device__ void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

// Makes this thread's ordinary writes to shared memory visible to TMA and wgmma.
__device__ inline void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
