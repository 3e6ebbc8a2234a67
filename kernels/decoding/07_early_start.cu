// Rung 7: the memory would be idle between two kernels. So a block of rung 5 that has started early
// asks L2 for its first tiles, and only then waits for the kernel before.
#include "05_pipelined.cu"
#include "core/prefetch.cuh"

// That kernel may yet change the length, so this is only a guess, and a wrong one merely wastes the
// request. Pages are not guessed: that would take a second trip to memory.
template <int D, typename T>
__device__ void prefetch_first_tile(const Share<T, kTile>& share, int step) {
  const Cache<T>& cache = share.problem.cache;
  if (cache.table) return;
  const int length = max(0, min(share.problem.lengths.guess(share.sequence), cache.capacity));
  const int first = stretch_of(length, step).begin + threadIdx.x / kWarpSize * kTile;
  const int position = TokenTile<T, D>::position(first);
  if (position >= length) return;
  const T* row = TokenTile<T, D>::address(cache, {share.sequence, position}, share.kv_head);
#pragma unroll
  for (int col = 0; col < D; col += 64)  // a line of 128 bytes at a time
    if (col < cache.k.cols) prefetch_line(row + col);
}

template <typename T, int D, int kWarps, int kStages>
__global__ void __launch_bounds__(kWarps* kWarpSize, 1)
    decode_early_start(const __grid_constant__ Decoding<T> problem) {
  constexpr int kStep = kWarps * kTile;
  auto& memory = dynamic_shared<DecoderMemory<T, D, kWarps, kStages>>();
  Share<T, kTile> share(problem);
  prefetch_first_tile<D>(share, kStep);
  share.begin();
  attend(share, stretch_of(share.length, kStep), memory);
  share.finish(memory.parts);
}
