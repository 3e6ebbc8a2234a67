// The lines that a scan runs along, and the pieces in which they are loaded and stored.
#pragma once
#include "core/cp_async.cuh"
#include "core/floats.cuh"
#include "core/prefetch.cuh"

// The type in which values of T are added. Unsigned sums wrap round; signed ones may not overflow.
template <typename T>
struct Summing {
  using Type = float;
};
template <>
struct Summing<int> {
  using Type = unsigned;
};
template <typename T>
using SumOf = typename Summing<T>::Type;

// Part of a line of x, and the same part of y. Only the places from `begin` to `end` exist.
template <typename T>
struct Part {
  static constexpr int N = kPack<T>;
  const T* x;
  T* y;
  int begin, end;

  __device__ bool has(int place) const { return begin <= place && place < end; }
  __device__ bool has_chunk(int place) const { return begin <= place && place + N <= end; }

  // Starts a copy to shared memory. Zeros stand for what does not exist.
  __device__ void fetch(int place, Vector<T, N>& chunk) const {
    if (has_chunk(place) && size_t(x) % 16 == 0) return cp_async_or_zero(&chunk, x + place, true);
    Vector<T, N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = has(place + i) ? x[place + i] : T{};
    chunk = values;
  }

  // __stcs marks the data as the first that L2 should give up, ahead of what is still to be read.
  __device__ void store(int place, Vector<T, N> chunk) const {
    if (has_chunk(place)) {
      return __stcs(reinterpret_cast<uint4*>(y + place), reinterpret_cast<uint4&>(chunk));
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (has(place + i)) y[place + i] = chunk[i];
    }
  }
};

// `count` lines of `length` values, one after another. y may be x. Places are counted from the
// 16-byte boundary of y at or before a line's start, so that every line is a row of aligned chunks,
// of which only the first and the last can be ragged.
template <typename T>
struct Lines {
  const T* x;
  T* y;
  long long count, length;
  long long span;  // no line ends beyond this place

  // `size` places of a line, from `start` on. Past the last line, there are empty ones.
  __device__ Part<T> part(long long line, long long start, int size) const {
    const int skew = size_t(y + line * length) % 16 / sizeof(T);
    const long long offset = line * length - skew + start;
    const long long left = line < count ? max(skew + length - start, 0LL) : 0;
    return {x + offset, y + offset, start ? 0 : skew, int(min(left, 1LL * size))};
  }

  // Asks L2 for `size` values of x from `first` on, if x has them all.
  __device__ void prefetch(long long first, int size) const {
    if (first + size > count * length) return;
    prefetch_run(x + first, size * sizeof(T));
  }
};
