// What the rungs for long rows share. They serve both LayerNorm (kCentred), which takes a row's
// moments about its mean, and RMSNorm, which takes them about zero.
#pragma once
#include "affine.cuh"
#include "register_row.cuh"

struct alignas(8) Statistics {
  float mean, variance;
};

// Stores the results for a held row, or for a part of one.
template <bool kCentred, typename Held, typename T>
__device__ void normalise(const Held& held, Statistics row, Affine<T> affine, float eps) {
  const float scale = rsqrtf(row.variance + eps);
  const PerColumn<T> weight{affine.weight, 1}, bias{affine.bias, 0};
  if constexpr (kCentred) {
    held.store([&](float value, float w, float b) { return (value - row.mean) * scale * w + b; },
               weight, bias);
  } else {
    held.store([&](float value, float w) { return value * scale * w; }, weight);
  }
}
