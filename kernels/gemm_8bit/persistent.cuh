// Rungs 3 and 4: all that they keep of the 16-bit GEMM's top rung (gemm/17_early_start.cu), which
// is everything but the consumers.
#pragma once
#include "byte_stage.cuh"
#include "core/dependent_launch.cuh"
#include "core/pipeline.cuh"
#include "core/staged_store.cuh"

// A persistent block's shared memory.
template <typename TA, typename TB, int BM, int BN, int kStages, int kBlocks, typename Value>
struct PersistentBlock {
  using Tiles = ByteStage<TA, TB, BM, BN, kBlocks>;
  Ring<Tiles, kStages, kBlocks> ring;
  StagedStore<Value> staging[kConsumers<BM> / kWarpSize];

  // The whole block calls this first.
  template <typename Schedule>
  __device__ void start(const Operand& A, const Operand& B, const Schedule& tiles) {
    let_next_kernel_start();
    if (threadIdx.x == kConsumers<BM>) Tiles::prefetch(A, B, tiles[blockIdx.x], 0);
    ring.init(kConsumers<BM> / kWarpSize);
    wait_for_previous_kernel();
  }

  // The producer's warpgroup calls this, and one of its threads fills the ring for every tile.
  template <typename Schedule>
  __device__ void produce(const Operand& A, const Operand& B, const Schedule& tiles, int pairs) {
    if (threadIdx.x != kConsumers<BM>) return;
    unsigned step = 0;
    for (unsigned t = blockIdx.x; t < tiles.count; t += gridDim.x)
      produce_tile(ring, step, A, B, tiles[t], pairs);
    if constexpr (kBlocks > 1) ring.close(step);
  }
};
