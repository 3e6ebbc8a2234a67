// For rows that nothing can hold, or too few to fill the card: read them twice.
//
// The first pass is the reduction ladder's, which knows how to share a row among blocks, and needs
// only a reducer. In the second, a block normalises one piece of a row.
#include "reduction/reducers.cuh"
#include "statistics.cuh"

template <bool kCentred>
struct FindStatistics : Variance {
  template <int N>
  __device__ static Moments of(Floats<N> values, long long first, int step) {
    if (kCentred) return Variance::of(values, first, step);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] *= values[i];
    return {N, 0, combine(values, Sum())};
  }
  // A reduction's result is one number, so the two floats pass as 64 bits.
  __device__ static long long finish(Moments row, float width) {
    const Statistics found{row.mean, row.m2 / width};
    return reinterpret_cast<const long long&>(found);
  }
};

// Consecutive blocks take the same piece of different rows, and so find its weights in the cache.
template <typename T, bool kCentred, typename Held>
__global__ void norm_split(long long width, const T* x, Affine<T> affine, float eps, T* y,
                           unsigned rows, int piece, const Statistics* of_row) {
  const unsigned row = blockIdx.x % rows;
  const long long column = 1LL * (blockIdx.x / rows) * piece, start = row * width + column;
  if (affine.weight) affine.weight += column;
  if (affine.bias) affine.bias += column;
  const Statistics statistics = of_row[row];
  const Held held(x + start, y + start, min(width - column, 1LL * piece));
  normalise<kCentred>(held, statistics, affine, eps);
}
