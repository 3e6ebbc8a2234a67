// The middle axis of an (outer, n, inner) array. Neighbours in memory belong to different results,
// so lanes sit side by side along `inner`, with WIDTH columns each, and walk down them.
//
// A block's x runs across a strip of columns, its y shares out the rows, and its z takes several of
// `outer` if they are small. If that gives too few blocks, see tall_columns.cu.
#include "columns.cuh"

// blockDim.y is a power of two, and WIDTH divides `inner`.
template <typename T, typename Out, typename Reducer, int THREADS, int LOADS, int WIDTH>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_columns(long long outer, long long n, long long inner, const T* x, float divisor,
                   Out* out, int strips) {
  const Reducer reducer;
  const long long slab = 1LL * (blockIdx.x / strips) * blockDim.z + threadIdx.z;
  const long long col = (1LL * (blockIdx.x % strips) * blockDim.x + threadIdx.x) * WIDTH;
  const bool inside = slab < outer && col < inner;

  typename Reducer::State states[WIDTH];
#pragma unroll
  for (auto& state : states) state = reducer.identity();
  for (long long row = threadIdx.y; inside && row < n; row += LOADS * blockDim.y) {
    fold_down<LOADS>(reducer, states, n, inner, x + slab * n * inner + col, row);
  }
  merge_along_y<THREADS>(reducer, states);

  if (!inside || threadIdx.y > 0) return;
  constexpr int kGroup = WIDTH < kPack<Out> ? WIDTH : kPack<Out>;  // the results of one store
#pragma unroll
  for (int c = 0; c < WIDTH; c += kGroup) {
    Vector<Out, kGroup> group;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) group[i] = Out(reducer.finish(states[c + i], divisor));
    vector_at<kGroup>(out[slab * inner + col + c]) = group;
  }
}
