// How a block of Hopper's pipeline begins, if the kernel before it may still be running.
#pragma once
#include "core/dependent_launch.cuh"
#include "core/pipeline.cuh"

// Does all that touches no array, such as fetching the producer's two maps, and then waits.
template <int BM, typename Ring>
__device__ void start_pipeline(Ring& ring, const TensorMap& A, const TensorMap& B) {
  let_next_kernel_start();
  if (threadIdx.x == kConsumers<BM>) tma_prefetch(A), tma_prefetch(B);
  ring.init(kConsumers<BM> / kWarpSize);
  wait_for_previous_kernel();
}
