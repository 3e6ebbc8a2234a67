// Walking down columns, for blocks whose x runs across them and whose y shares out the rows.
#pragma once
#include "reducers.cuh"

// Rung 2's tree, along y. The threads with y = 0 get the result.
template <int THREADS, int WIDTH, typename Reducer, typename State>
__device__ void merge_along_y(Reducer reducer, State (&states)[WIDTH]) {
  __shared__ State offered[WIDTH][THREADS];
  const int me = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  for (int half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) {
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) offered[c][me] = states[c];
    }
    __syncthreads();
    if (threadIdx.y < half) {
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        states[c] = reducer(states[c], offered[c][me + half * blockDim.x]);
      }
    }
  }
}

// Merges in the rows first, first + step, ... of WIDTH columns, which have `left` rows from there.
// `packs` is a pointer to the first, or acts as one, and adding `stride` takes it to the next.
template <int LOADS, typename T, int WIDTH, typename Reducer, typename State, typename Packs>
__device__ void fold_turn(Reducer reducer, State (&states)[WIDTH], long long first, int step,
                          int left, Packs packs, long long stride) {
  Pack<T, WIDTH> loaded[LOADS] = {};
  if ((LOADS - 1) * step < left) {
#pragma unroll
    for (int k = 0; k < LOADS; ++k, packs += stride) loaded[k] = *packs;
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
      Floats<LOADS> column;
#pragma unroll
      for (int k = 0; k < LOADS; ++k) column[k] = widen(loaded[k])[c];
      states[c] = reducer(states[c], reducer.of(column, first, step));
    }
    return;
  }

  // The last few rows.
#pragma unroll
  for (int k = 0; k < LOADS - 1; ++k, packs += stride) {
    if (k * step < left) loaded[k] = *packs;
  }
#pragma unroll
  for (int k = 0; k < LOADS - 1; ++k) {
    if (k * step >= left) return;
    const Floats<WIDTH> row = widen(loaded[k]);
#pragma unroll
    for (int c = 0; c < WIDTH; ++c) {
      states[c] = reducer(states[c], reducer.of(Floats<1>{row[c]}, first + k * step, 1));
    }
  }
}

// Merges in the rows first, first + blockDim.y, ... of the WIDTH columns that start at x.
template <int LOADS, int WIDTH, typename Reducer, typename State, typename T>
__device__ void fold_down(Reducer reducer, State (&states)[WIDTH], long long n, long long inner,
                          const T* x, long long first) {
  const int step = blockDim.y, left = min(n - first, 1LL * LOADS * step);
  const auto* packs = reinterpret_cast<const Pack<T, WIDTH>*>(x + first * inner);
  fold_turn<LOADS, T>(reducer, states, first, step, left, packs, step * (size_t(inner) / WIDTH));
}

// For a state that counted in groups of rows, and saw one `row` of each. Only an index minds.
template <typename State>
__device__ State in_rows(State state, int group, int row) {
  if constexpr (kSame<State, Candidate>) state.index = state.index * group + row;
  return state;
}
