// Columns of only a few elements, in long rows that are too ragged for wide loads. One column is
// too little work for a thread, so each takes COLUMNS of them, a block's width apart, and has that
// many small loads in flight. No two threads need to meet.
#include "reducers.cuh"

template <typename T, typename Out, typename Reducer, int THREADS, int COLUMNS>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_few_rows(int n, long long inner, const T* x, float divisor, Out* out, unsigned strips) {
  const Reducer reducer;
  const long long slab = blockIdx.x / strips;
  const long long col = 1LL * (blockIdx.x % strips) * THREADS * COLUMNS + threadIdx.x;
  const int left = min(inner - col, 1LL * THREADS * COLUMNS);
  x += slab * n * inner + col;
  out += slab * inner + col;

  typename Reducer::State states[COLUMNS];
#pragma unroll
  for (auto& state : states) state = reducer.identity();
#pragma unroll 1
  for (int row = 0; row < n; ++row, x += inner) {
    T loaded[COLUMNS];
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) loaded[c] = c * THREADS < left ? x[c * THREADS] : T();
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      states[c] = reducer(states[c], reducer.of(Floats<1>{loaded[c]}, row, 1));
    }
  }
#pragma unroll
  for (int c = 0; c < COLUMNS; ++c) {
    if (c * THREADS < left) out[c * THREADS] = Out(reducer.finish(states[c], divisor));
  }
}
