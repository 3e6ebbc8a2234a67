// One query head's attention. A warp takes 32 old tokens at a time, and has its first in registers
// before it asks for the query. The new token's key and value come with the query.
#pragma once
#include "core/prefetch.cuh"
#include "decoding/partial.cuh"
#include "gemv.cuh"
#include "reduction/tickets.cuh"

// Both products go through `dot`: the keys are rows for the query, and the values, transposed, are
// rows for the weights. Values are in strips of 64 columns, of which a lane has 8, from 8g on.
template <int D>
struct Tokens {
  static constexpr int kSlabs = D / kSlab, kStrips = ceil_div(D, 64);
  Pack keys[4][kSlabs];     // of token 8r + g
  Pack values[kStrips][8];  // each is one column of tokens 8q to 8q + 7
  int left;                 // how many there are from token g on

  __device__ static int key_col(int slab) { return slab * kSlab + 8 * lane_q(); }
  __device__ static int value_col(int strip) { return (64 * strip + 8 * lane_g()) % D; }

  __device__ void load(const Bf16* k, const Bf16* v, int first, int end) {
    auto pack = [&](const Bf16* cache, int token, int later, int col) {
      const Bf16* start = cache + size_t(token) * D + col;  // past the end, a cache is garbage
      return later < end - token ? load_once(start + later * D) : Pack{};
    };
    left = end - first - lane_g();
#pragma unroll
    for (int i = 0; i < 4 * kSlabs; ++i)
      keys[i / kSlabs][i % kSlabs] = pack(k, first + lane_g(), i / kSlabs * 8, key_col(i % kSlabs));
#pragma unroll
    for (int i = 0; i < 4 * kStrips; ++i) {
      const int strip = i / 4, token = first + 8 * lane_q(), col = value_col(strip);
      const Pack a = pack(v, token, i % 4 * 2, col), b = pack(v, token, i % 4 * 2 + 1, col);
#pragma unroll
      for (int c = 0; c < 8; ++c)
        values[strip][c][i % 4] = __byte_perm(a[c / 2], b[c / 2], c % 2 ? 0x7632 : 0x5410);
    }
  }
};

template <int D>
__device__ void prefetch_token(const Bf16* cache, size_t token) {
#pragma unroll
  for (int col = 0; col < D; col += 64)  // a line of 128 bytes at a time
    prefetch_line(cache + token * D + col);
}

// A warp's online softmax.
template <int D>
struct Attending {
  static constexpr int kSlabs = Tokens<D>::kSlabs, kStrips = Tokens<D>::kStrips;
  Pack query[kSlabs];
  float max, sum;
  Floats<8> out[kStrips];

  __device__ float score_of(const Pack* key) const {
    float sum = dot(key[0], query[0]);
#pragma unroll
    for (int s = 1; s < kSlabs; ++s) sum += dot(key[s], query[s]);
    return sum * (1 / sqrtf(D));
  }

  // One warp starts from the new token, whose weight is exp(0). The others start from nothing.
  template <typename Link>
  __device__ void start(const Bf16* q, const Bf16* k, const Bf16* v, bool counts_new_token) {
    Pack got[2 * kSlabs + kStrips];
    Link::wait();
    Link::receive(got, [&](int i) {
      if (i >= 2 * kSlabs) return v + Tokens<D>::value_col(i - 2 * kSlabs);
      return (i < kSlabs ? q : k) + Tokens<D>::key_col(i % kSlabs);
    });
#pragma unroll
    for (int s = 0; s < kSlabs; ++s) query[s] = got[s];
    const float own_score = score_of(got + kSlabs);
    max = counts_new_token ? own_score : kLowest, sum = counts_new_token;
#pragma unroll
    for (int i = 0; i < 4 * kStrips; ++i) {
      const float2 pair = widen(counts_new_token ? got[2 * kSlabs + i / 4][i % 4] : 0);
      out[i / 4][i % 4 * 2] = pair.x, out[i / 4][i % 4 * 2 + 1] = pair.y;
    }
  }

  __device__ void add(const Tokens<D>& tokens) {
    const int q = lane_q();
    float score = -INFINITY, top = max;
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const float its = score_of(tokens.keys[r]);
      if (8 * r < tokens.left) top = fmaxf(top, its);
      if (8 * r < tokens.left && r == q) score = its;  // this lane weighs token 8q + g
    }
#pragma unroll
    for (int distance = 4; distance < kWarpSize; distance *= 2)
      top = fmaxf(top, shuffle_xor(top, distance));
    const float fade = exp_term(max - top), weight = exp_term(score - top);

    Pack weights;  // of tokens 8q to 8q + 7
#pragma unroll
    for (int i = 0; i < 4; ++i)
      weights[i] = pack_pair<Bf16>(__shfl_sync(0xffffffff, weight, 8 * i + q),
                                   __shfl_sync(0xffffffff, weight, 8 * i + 4 + q));
    constexpr Pack kOnes = {0x3f803f80, 0x3f803f80, 0x3f803f80, 0x3f803f80};
    max = top, sum = sum * fade + dot(kOnes, weights);
#pragma unroll
    for (int i = 0; i < 8 * kStrips; ++i)
      out[i / 8][i % 8] = out[i / 8][i % 8] * fade + dot(tokens.values[i / 8][i % 8], weights);
  }

  __device__ void publish(Parts<kWarps, 1, D>& parts) const {
    const int warp = threadIdx.x / kWarpSize;
    if (threadIdx.x % kWarpSize == 0) parts.summaries[warp][0] = {max, sum};
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i) {
      const int col = i / 2 * 64 + 8 * lane_g() + i % 2 * 4;
      const float* four = out[i / 2].values + i % 2 * 4;
      if (lane_q() == 0 && col < D)
        vector_at<4>(parts.values[warp][0][col]) = {four[0], four[1], four[2], four[3]};
    }
  }
};

// All the parts at once, which takes half the exponentials of merging them one by one.
template <int kCount, typename Part>
__device__ Partial merge(Part part) {
  Partial parts[kCount], all = MergePartials::identity();
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    parts[i] = part(i);
    all.max = fmaxf(all.max, parts[i].max);
  }
#pragma unroll
  for (const Partial& its : parts) {
    const float fade = exp_term(its.max - all.max);
    all.sum += its.sum * fade;
#pragma unroll
    for (int c = 0; c < 4; ++c) all.values[c] += its.values[c] * fade;
  }
  return all;
}

// Where the blocks that share a head meet, in a long context.
template <int D>
struct Meeting {
  static constexpr int kMostBlocks = 8;
  Partial partials[kMostBlocks][D / 4];
  alignas(32) unsigned tickets;
};

// This block is number `split` of `splits`. `length` counts the old tokens, which `k` and `v` hold.
template <typename Link, int D>
__device__ void attend(const Bf16* q, const Bf16* new_k, const Bf16* new_v, const Bf16* k,
                       const Bf16* v, int length, int split, int splits, Meeting<D>& meeting,
                       Bf16* y) {
  static_assert(sizeof(Meeting<D>) == 4 * (8 * 2 * D + 8), "tcutils/llm/fused.py allocates this");
  __shared__ Parts<kWarps, 1, D> parts;
  // A meeting costs more than a second turn.
  const int busy = length <= 2 * kThreads ? 1 : min(splits, ceil_div(length, kThreads));
  if (split >= busy) return;

  int first = split * kThreads + threadIdx.x / kWarpSize * kWarpSize;
  Tokens<D> tokens;
  tokens.load(k, v, first, length);
  for (int token = (split + busy) * kThreads + threadIdx.x; token < length;
       token += busy * kThreads)
    prefetch_token<D>(k, token), prefetch_token<D>(v, token);  // those of its later turns
  Attending<D> warp;
  warp.template start<Link>(q, new_k, new_v, first == 0);
  warp.add(tokens);
  while ((first += busy * kThreads) < length) {
    tokens.load(k, v, first, length);
    warp.add(tokens);
  }
  warp.publish(parts);
  __syncthreads();

  const bool merges = threadIdx.x < D / 4;
  Partial merged = {};
  if (merges) {
    merged = merge<kWarps>([&](int w) {
      const Summary its = parts.summaries[w][0];
      return Partial{load_floats<4>(&parts.values[w][0][4 * threadIdx.x]), its.max, its.sum};
    });
  }
  if (busy > 1) {
    if (merges) meeting.partials[split][threadIdx.x] = merged;
    if (!arrives_last(&meeting.tickets, busy) || !merges) return;
    if (threadIdx.x == 0) meeting.tickets = 0;
    merged = merge<Meeting<D>::kMostBlocks>([&](int s) {
      return s < busy ? meeting.partials[s][threadIdx.x] : MergePartials::identity();
    });
  }
  if (!merges) return;
  const Floats<4> four = merged.output();
  Link::send(y + 4 * threadIdx.x, {four[0], four[1]});
  Link::send(y + 4 * threadIdx.x + 2, {four[2], four[3]});
}
