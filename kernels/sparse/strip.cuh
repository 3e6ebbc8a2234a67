// The neighbouring columns of a dense row that one thread works on, and moves in one instruction.
#pragma once

template <int kWidth>
struct alignas(kWidth * sizeof(float)) Strip {
  float values[kWidth];

  __device__ void clear() {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = 0;
  }

  // Of a row-major matrix with n columns.
  __device__ static Strip& at(float* matrix, unsigned row, unsigned n, unsigned column) {
    return reinterpret_cast<Strip&>((matrix + column)[size_t(row) * n]);
  }
  __device__ static const Strip& at(const float* matrix, unsigned row, unsigned n,
                                    unsigned column) {
    return reinterpret_cast<const Strip&>((matrix + column)[size_t(row) * n]);
  }

  // These two give way in the caches.
  __device__ Strip load_streaming() const {
    static_assert(kWidth <= 2, "only the narrow strips of a whole warp stream");
    if constexpr (kWidth == 1) {
      return {__ldcs(values)};
    } else {
      const float2 pair = __ldcs(reinterpret_cast<const float2*>(values));
      return {pair.x, pair.y};
    }
  }
  __device__ void store_streaming(Strip from) {
    if constexpr (kWidth == 1) {
      __stcs(values, from.values[0]);
    } else {
      __stcs(reinterpret_cast<float2*>(values), {from.values[0], from.values[1]});
    }
  }

  __device__ void add(float scale, Strip other) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] += scale * other.values[i];
  }
  __device__ void operator+=(Strip other) {
    Strip sum = *this;
    sum.add(1, other);
    *this = sum;
  }
};
