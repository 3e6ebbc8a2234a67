// Rung 2's idea for float32, over one split of the keys (see split.cuh). Tiles stay as they lie in
// memory, so cp.async can copy them as in rung 4, and every load from them is 16 bytes wide.
#include "float_tile.cuh"

constexpr int kThreads = 256, BN = 64, kTeam = 16, TN = BN / kTeam;

template <int BM, int D>
struct FloatTiles {
  FloatTile<BM, D> Qs;
  FloatTile<BN, D> Ks, Vs;
  FloatTile<BM, BN> Ps;
};

// A team has TM rows, and each of its lanes TN keys and D / 16 columns of output. A warp's teams
// are its even and its odd lanes, so that neighbours load alike, which halves the wavefronts.
template <typename Op>
__device__ float team_reduce(float value, Op op) {
#pragma unroll
  for (int distance = 2; distance < kWarpSize; distance *= 2)
    value = op(value, shuffle_xor(value, distance));
  return value;
}

template <int BM, int D>
__global__ void __launch_bounds__(kThreads, 1)
    attention_split_float(const __grid_constant__ SplitAttention<float> problem) {
  constexpr int TM = BM * kTeam / kThreads, kPacks = D / 64;
  auto& [Qs, Ks, Vs, Ps] = dynamic_shared<FloatTiles<BM, D>>();
  const Split<float, BM, BN> split(problem);
  const Attention<float>& whole = problem.whole;
  const Matrix<float> K = whole.k(split.batch, split.kv_head);
  const Matrix<float> V = whole.v(split.batch, split.kv_head);
  const int member = threadIdx.x % kWarpSize / 2, dim = K.cols;
  const int top = threadIdx.x / kWarpSize * 2 * TM + threadIdx.x % 2;  // its rows are top + 2i
  auto fetch = [&](FloatTile<BN, D>& tile, const Matrix<float>& head, int key) {
    tile.template copy<kThreads>(head.rows - key, dim, [&](int r) { return &head(key + r, 0); });
  };

  fetch(Ks, K, split.begin);
  Qs.template copy<kThreads>(split.rows - split.first, dim,
                             [&](int r) { return split.row_in(whole.q, split.first + r); });
  Floats<4> out[TM][kPacks] = {};
  float max[TM], sum[TM] = {};
  for (float& m : max) m = kLowest;
  await_copies();

  for (int key = split.begin; key < split.end; key += BN) {
    fetch(Vs, V, key);

    // scores = Q Kᵀ, for the keys member + kTeam * j.
    float scores[TM][TN] = {};
#pragma unroll 2
    for (int d = 0; d < dim; d += 4) {
      Floats<4> keys[TN];
#pragma unroll
      for (int j = 0; j < TN; ++j) keys[j] = Ks.chunk(member + kTeam * j, d);
#pragma unroll
      for (int i = 0; i < TM; ++i) {
        const Floats<4> query = Qs.chunk(top + 2 * i, d);
#pragma unroll
        for (int c = 0; c < 4; ++c)
#pragma unroll
          for (int j = 0; j < TN; ++j) scores[i][j] += query[c] * keys[j][c];
      }
    }
    await_copies();
    if (key + BN < split.end) fetch(Ks, K, key + BN);

    // The online softmax. A lane leaves its TN weights of a row side by side.
    if (key + BN > split.mask.end(split.first)) {
#pragma unroll
      for (int i = 0; i < TM; ++i) {
        const int seen = split.mask.end(split.first + top + 2 * i) - key - member;
#pragma unroll
        for (int j = 0; j < TN; ++j)
          if (kTeam * j >= seen) scores[i][j] = -INFINITY;
      }
    }
#pragma unroll
    for (int i = 0; i < TM; ++i) {
      const float old = max[i];
      for (float score : scores[i]) max[i] = fmaxf(max[i], score);
      max[i] = team_reduce(max[i], [](float a, float b) { return fmaxf(a, b); });
      const float fade = exp_term((old - max[i]) * split.scale);
      sum[i] *= fade;
      for (Floats<4>& pack : out[i])
        for (float& value : pack.values) value *= fade;
      Floats<TN> weights;
#pragma unroll
      for (int j = 0; j < TN; ++j)
        sum[i] += weights[j] = exp_term((scores[i][j] - max[i]) * split.scale);
      store_floats(&Ps.values[top + 2 * i][TN * member], weights);
    }
    __syncwarp();

    // out += weights V.
#pragma unroll 2
    for (int owner = 0; owner < kTeam; ++owner) {
      Floats<TN> weights[TM];
#pragma unroll
      for (int i = 0; i < TM; ++i) weights[i] = Ps.chunk(top + 2 * i, TN * owner);
#pragma unroll
      for (int j = 0; j < TN; ++j)
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
          const Floats<4> values = Vs.chunk(owner + kTeam * j, 64 * p + 4 * member);
#pragma unroll
          for (int i = 0; i < TM; ++i)
#pragma unroll
            for (int c = 0; c < 4; ++c) out[i][p][c] += weights[i][j] * values[c];
        }
    }
    await_copies();
  }

#pragma unroll
  for (int i = 0; i < TM; ++i) {
    const int row = split.first + top + 2 * i;
    const Summary summary = {fmaxf(max[i] * split.scale, kLowest), team_reduce(sum[i], Sum{})};
#pragma unroll
    for (int p = 0; p < kPacks; ++p)
      store_chunk(split, row, 64 * p + 4 * member, out[i][p], summary);
  }
}
