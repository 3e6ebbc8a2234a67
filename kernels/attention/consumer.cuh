// A consumer: one warpgroup's 64 queries, and the moves that it can make. The Hopper rungs differ
// in the order in which they make them.
#pragma once
#include "core/mma.cuh"
#include "hopper.cuh"
#include "online_softmax.cuh"

template <typename Block>
struct Consumer {
  using T = typename Block::T;
  using Keys = typename Block::Keys;
  static constexpr int D = Block::D, BN = Block::BN;

  Block& block;
  const typename Block::Problem& problem;
  const int warp = Block::warp(), lane = threadIdx.x % kWarpSize;
  float scores[BN / 2];          // what the first product makes
  unsigned weights[BN / 16][4];  // what the second takes as A, in 16-bit pairs
  float out[D / 2] = {};         // what it adds to
  OnlineSoftmax softmax;
  RowFactors fade;  // what `out` is yet to be multiplied by, if must_fade
  bool must_fade;
  unsigned round;  // how many jobs the block had before this one

  // Waits for the queries of the block's job number `next`.
  __device__ void take_queries(unsigned next) { block.queries.acquire(round = next); }

  // Starts scores = Q Kᵀ. Q stays in shared memory: held in registers from step to step, it can be
  // overwritten by the code that CUDA 13.0's ptxas makes.
  __device__ void start_scores(const Keys& Ks) {
    const auto& Qs = block.queries.stages[round % Block::kQueryStages];
    const int top = warp / 4 * 64;
    wgmma_fence();
#pragma unroll
    for (int d = 0; d < D; d += 16)
      wgmma<T, BN, Major::K, Major::K>(scores, Qs.columns(top, d), Ks.columns(0, d), d > 0);
    wgmma_commit();
  }

  // Starts out += weights V.
  __device__ void start_output(const Keys& Vs) {
    pin(out);
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < BN; key += 16)
      wgmma<T, D, Major::MN>(out, weights[key / 16], Vs.rows(key), true);
    wgmma_commit();
  }

  // With `but_not_output`, an output that was started after the scores may go on running.
  __device__ void await_scores(bool but_not_output = false) {
    but_not_output ? wgmma_wait<1>(scores) : wgmma_wait<0>(scores);
    pin(scores);
  }
  __device__ void await_output() { wgmma_wait<0>(out); }

  // The softmax of the scores for the keys from `key` on. It touches neither `weights` nor `out`.
  __device__ void weigh(Job job, int key) {
    if (key + BN >= job.end) block.queries.release(round);  // these were the job's last scores
    const int query = job.first + 16 * warp;
    if (key + BN > problem.mask.end(query)) apply_mask(scores, problem.mask, query, key);
    must_fade = key == 0 || __any_sync(~0u, softmax.is_outgrown(scores, problem.scale));
    if (must_fade) fade = softmax.raise_max(scores, problem.scale);
    softmax.exponentiate(scores, problem.scale);
    pin(scores);
  }

  // What is left of the softmax, for which the last output must have finished.
  __device__ void fade_output() {
    if (must_fade) fade.multiply(out);
  }
  __device__ void round_weights() { to_operands<T>(weights, scores); }

  // Ends a job: sends the warp's 16 rows of output, 64 columns at a time, and starts afresh.
  __device__ void store(Job job) {
    const int query = job.first + 16 * warp;
    softmax.finish().multiply(out);
    if (problem.lse) {
      float* lse = problem.lse + (1ll * job.batch * problem.heads + job.head) * problem.queries;
      softmax.store_lse(lse, query, problem.queries, problem.scale);
    }
    unsigned pairs[D / 16][4];
    to_operands<T>(pairs, out);  // stmatrix takes the same layout as wgmma
#pragma unroll
    for (int left = 0; left < D; left += 64) {
      auto& panel = block.staging[warp][left / 64 % 2];
      if (left % 128 == 0) drain();
#pragma unroll
      for (int col = 0; col < 64 && left + col < D; col += 16)
        stmatrix_x4(&panel.chunk(lane % 16, col + lane / 16 * 8), pairs[(left + col) / 16]);
      fence_async_proxy();
      __syncwarp();
      if (lane == 0) tma_store(problem.out, job.batch, job.head, query, left, &panel);
    }
#pragma unroll
    for (int i = 0; i < D / 2; ++i) out[i] = 0;
    softmax = {};
  }

  // Waits until TMA has read the warp's staging panels.
  __device__ void drain() {
    if (lane == 0) tma_store_wait<0>();
    __syncwarp();
  }
};
