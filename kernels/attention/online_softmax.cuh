// Online softmax on scores that lie in tensor-core accumulators. mma.sync and wgmma lay these out
// alike: with g = lane / 4 and q = lane % 4, a thread's value i belongs to row g + 8 * (i / 2 % 2)
// of its warp's 16, and to column 8 * (i / 4) + 2q + i % 2. So a thread has a part of two rows, and
// four neighbouring lanes have the whole of them.
#pragma once
#include "core/functors.cuh"
#include "core/reduce.cuh"
#include "problem.cuh"

constexpr float kLog2E = 1.44269504f;

// Which of the thread's two rows value i belongs to.
__device__ constexpr int row_of(int i) { return i / 2 % 2; }

// Hides the scores that the mask forbids. `query` and `key` are the corner of the warp's 16 rows.
template <int N, typename RowMask>
__device__ void apply_mask(float (&scores)[N], RowMask mask, int query, int key) {
  const int lane = threadIdx.x % kWarpSize, first = key + lane % 4 * 2;
  const int seen[2] = {mask.end(query + lane / 4) - first, mask.end(query + lane / 4 + 8) - first};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i / 4 * 8 + i % 2 >= seen[row_of(i)]) scores[i] = -INFINITY;
  }
}

// A number for each of the thread's two rows.
struct RowFactors {
  float of_row[2];

  template <int N>
  __device__ void multiply(float (&values)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] *= of_row[row_of(i)];
  }
};

struct OnlineSoftmax {
  float max[2] = {-INFINITY, -INFINITY};  // of the scores so far, before they are scaled
  float sum[2] = {};                      // of this thread's own weights, until finish()

  // Turns a tile of scores into weights. Returns what the output so far must be multiplied by.
  template <int N>
  __device__ RowFactors update(float (&scores)[N], float scale) {
    const RowFactors fade = raise_max(scores, scale);
    exponentiate(scores, scale);
    return fade;
  }

  // Takes the scores into each row's maximum, and fades its sum to match.
  template <int N>
  __device__ RowFactors raise_max(const float (&scores)[N], float scale) {
    RowFactors fade;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float old = max[r];
      max[r] = warp_reduce<4>(top(scores, r), [](float a, float b) { return fmaxf(a, b); });
      fade.of_row[r] = fast_exp2((old - base(r)) * slope(r, scale));
      sum[r] *= fade.of_row[r];
    }
    return fade;
  }

  // Replaces each score by its weight, exp(scale * (score - max)), and adds that to the sum.
  template <int N>
  __device__ void exponentiate(float (&scores)[N], float scale) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int r = row_of(i);
      scores[i] = fast_exp2(fmaf(scores[i], slope(r, scale), -base(r) * slope(r, scale)));
      sum[r] += scores[i];
    }
  }

  // Whether one of this thread's weights would pass 2^8 if the maximum were not raised.
  template <int N>
  __device__ bool is_outgrown(const float (&scores)[N], float scale) const {
    return fmaxf(top(scores, 0) - max[0], top(scores, 1) - max[1]) * (scale * kLog2E) > 8;
  }

  // After the last tile: what the output must be multiplied by. A row that saw no key gets zero.
  __device__ RowFactors finish() {
    RowFactors normaliser;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      sum[r] = warp_reduce<4>(sum[r], Sum{});
      normaliser.of_row[r] = sum[r] == 0 ? 0 : fast_reciprocal(sum[r]);
    }
    return normaliser;
  }

  // After finish(): writes the log-sum-exp of the warp's 16 rows from `query` on.
  __device__ void store_lse(float* lse, int query, int queries, float scale) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int row = query + lane / 4 + 8 * r;
      if (lse && lane % 4 == 0 && row < queries) lse[row] = max[r] * scale + __logf(sum[r]);
    }
  }

 private:
  // The largest of a row's maximum so far and this thread's scores in it.
  template <int N>
  __device__ float top(const float (&scores)[N], int r) const {
    float largest = max[r];
#pragma unroll
    for (int i = 0; i < N; ++i) largest = row_of(i) == r ? fmaxf(largest, scores[i]) : largest;
    return largest;
  }

  // What is subtracted from a row's scores. -inf - -inf would make NaN.
  __device__ float base(int r) const { return max[r] == -INFINITY ? 0 : max[r]; }

  // The maximum's own exponent is the rounding error of base * slope, which past 2^24 could
  // overflow a weight. A power of two multiplies exactly, and such scores are too coarse to tell.
  __device__ float slope(int r, float scale) const {
    const float exact = scale * kLog2E;
    const float power_of_two = __int_as_float(__float_as_int(exact) & 0x7f800000);
    return fabsf(base(r) * exact) < 0x1p24f ? exact : power_of_two;
  }
};

// Rounds weights to 16 bits. Each thread's own values, in order, are exactly its share of the A
// operand of the next product: operands[s] serves keys 16s to 16s + 15.
template <typename T, int N>
__device__ void to_operands(unsigned (&operands)[N / 8][4], const float (&weights)[N]) {
#pragma unroll
  for (int i = 0; i < N; i += 2)
    operands[i / 8][i / 2 % 4] = pack_pair<T>(weights[i], weights[i + 1]);
}
