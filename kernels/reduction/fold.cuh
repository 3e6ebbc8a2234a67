// The loop of rung 4, for any reducer and any team of threads.
#pragma once
#include "reducers.cuh"

// Rows that start `pitch` elements apart, so they may be slices of longer ones.
template <typename T>
struct Pitched {
  const T* data;
  long long pitch;

  __device__ const T* row(long long index) const { return data + index * pitch; }
};

// The state of one thread's share of n elements. They are dealt out in tiles to `parts` teams of
// LANES threads, and this is thread `lane` of team `part`.
template <int LANES, int LOADS, typename Reducer, typename T>
__device__ auto fold(Reducer reducer, long long n, const T* x, int lane, int part, int parts) {
  const Packed<T> array(n, x);
  auto state = reducer.identity();

  // The head and the tail are asked for now and used last, so nobody waits for them. A team of
  // fewer lanes than a pack has elements is only for rows that have neither.
  const bool in_head = part == 0 && lane < array.head, in_tail = part == 0 && array.tail + lane < n;
  const T before = in_head ? x[lane] : T(), after = in_tail ? x[array.tail + lane] : T();

  constexpr int kTile = LANES * LOADS;
  for (long long i = part * kTile + lane; i < array.count; i += parts * kTile) {
    const int left = min(array.count - i, 1LL * kTile);
    Pack<T> loaded[LOADS];
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
      loaded[k] = k * LANES < left ? read_once(&array.packs[i + k * LANES]) : Pack<T>();
    }
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
      const auto more = reducer.of(widen(loaded[k]), array.head + (i + k * LANES) * kPack<T>, 1);
      if (k * LANES < left) state = reducer(state, more);
    }
  }

  if (in_head) state = reducer(state, reducer.of(Floats<1>{before}, lane, 1));
  if (in_tail) state = reducer(state, reducer.of(Floats<1>{after}, array.tail + lane, 1));
  return state;
}

// Merges partial results, in an order that is always the same. The whole block must call it.
template <typename Reducer, typename State>
__device__ State merge_in_block(Reducer reducer, int count, const State* partials) {
  State state = reducer.identity();
#pragma unroll 8
  for (int i = threadIdx.x; i < count; i += blockDim.x) state = reducer(state, partials[i]);
  return block_reduce(state, reducer);
}
