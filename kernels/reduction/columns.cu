// The middle axis of an (outer, n, inner) array. Neighbours in memory belong to different results,
// so lanes sit side by side along `inner`, with WIDTH columns each, and walk down them.
//
// A block's x runs across a strip of columns, its y shares out the rows, and its z takes several of
// `outer` if they are small. `parts` blocks share a strip's rows, and meet as in rung 5.
#include "columns.cuh"
#include "tickets.cuh"

// blockDim.y is a power of two, and WIDTH divides `inner`.
template <typename T, typename Out, typename Reducer, int THREADS, int LOADS, int WIDTH>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_columns(long long outer, long long n, long long inner, const T* x, float divisor,
                   Out* out, int strips, typename Reducer::State* partials, unsigned* tickets) {
  const Reducer reducer;
  const int part = blockIdx.y, parts = gridDim.y;
  const long long slab = 1LL * (blockIdx.x / strips) * blockDim.z + threadIdx.z;
  const long long col = (1LL * (blockIdx.x % strips) * blockDim.x + threadIdx.x) * WIDTH;
  const long long result = slab * inner + col, results = outer * inner;
  const bool inside = slab < outer && col < inner, leads = inside && threadIdx.y == 0;

  typename Reducer::State states[WIDTH];
#pragma unroll
  for (auto& state : states) state = reducer.identity();
  const int tile = LOADS * blockDim.y;
  for (long long row = part * tile + threadIdx.y; inside && row < n; row += parts * tile) {
    fold_down<LOADS>(reducer, states, n, inner, x + slab * n * inner + col, row);
  }
  merge_along_y<THREADS>(reducer, states);

  if (parts > 1) {
    if (leads) {
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) partials[part * results + result + c] = states[c];
    }
    if (!arrives_last(&tickets[blockIdx.x], parts)) return;
#pragma unroll
    for (auto& state : states) state = reducer.identity();
#pragma unroll(8 / WIDTH)
    for (int i = inside ? threadIdx.y : parts; i < parts; i += blockDim.y) {
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        states[c] = reducer(states[c], partials[i * results + result + c]);
      }
    }
    merge_along_y<THREADS>(reducer, states);
  }
  if (!leads) return;
  constexpr int kGroup = WIDTH < kPack<Out> ? WIDTH : kPack<Out>;  // the results of one store
#pragma unroll
  for (int c = 0; c < WIDTH; c += kGroup) {
    Vector<Out, kGroup> group;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) group[i] = Out(reducer.finish(states[c + i], divisor));
    vector_at<kGroup>(out[result + c]) = group;
  }
}
