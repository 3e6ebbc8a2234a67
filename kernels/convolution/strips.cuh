// For depthwise layers, whose threads each walk down a strip of an image.
#pragma once
#include <cuda/std/type_traits>

#include "problem.cuh"

// How the output is shared out. Each thread has `length` rows.
struct Shares {
  int down, across, length;
};

// The first of the `count` places along an axis that belong to share number `share`. They are a
// dilation apart, so that they use the same pixels as often as neighbours would without one.
__device__ inline int first_place(const Window& window, int share, int count) {
  const int phase = peel(share, window.dilation);
  return share * count * window.dilation + phase;
}

// V values as they lie in memory. Whole words keep the compiler from taking them apart too soon.
template <typename T, int V>
using Bits = cuda::std::conditional_t<sizeof(T) * V % 4 == 0,
                                      Vector<unsigned, ceil_div(sizeof(T) * V, 4)>, T>;
