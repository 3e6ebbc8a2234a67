// Attention of few queries to many keys. Tiles of queries are too few to fill the card, so blocks
// share out the keys as well. The heads of a group pool their queries, and read each key only once.
#pragma once
#include "core/cp_async.cuh"
#include "online_softmax.cuh"
#include "softmax/softmax.cuh"

template <typename T>
struct SplitAttention {
  Attention<T> whole;
  // If there are several splits, what each has made of its keys, before the division by the sum.
  float* values;       // (batch, head, query, split, column)
  Summary* summaries;  // (batch, head, query, split)
};

// The rows of a group are the first query of each of its heads, then the second of each, and so on.
struct GroupMask {
  Mask of_queries;
  unsigned group;

  __device__ int end(int row) const { return of_queries.end(row / group); }
};

// One block's work: BM rows of a group, against the keys from `begin` to `end`. The grid's x counts
// through a group's rows and then through the groups, and y is the split.
template <typename T, int BM, int BN>
struct Split {
  const SplitAttention<T>& problem;
  float scale;
  GroupMask mask;
  int batch, kv_head, first, rows, begin, end;

  __device__ explicit Split(const SplitAttention<T>& problem)
      : problem(problem), scale(problem.whole.scale) {
    const Attention<T>& whole = problem.whole;
    mask = {whole.mask, unsigned(whole.q.heads) / whole.k.heads};
    rows = mask.group * whole.q.rows;
    const unsigned tiles = ceil_div(rows, BM), owner = blockIdx.x / tiles;
    batch = owner / whole.k.heads, kv_head = owner % whole.k.heads;
    first = (tiles - 1 - blockIdx.x % tiles) * BM;

    const int seen = mask.end(min(first + BM, rows) - 1);
    const int each = ceil_div(seen, gridDim.y * BN) * BN;
    begin = blockIdx.y * each, end = min(seen, begin + each);
  }

  // A warp starts to copy kRows rows of queries, from the tile's row `top` on.
  template <int kRows, int D, typename Tile>
  __device__ void copy_queries(Tile& tile, int top) const {
    const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int step = 0; step < kRows; step += 8) {
      const int r = top + step + lane / 4, cols = first + r < rows ? problem.whole.q.cols : 0;
      const T* from = row_in(problem.whole.q, first + r);
#pragma unroll
      for (int left = 0; left < D; left += 32) {
        const int c = left + lane % 4 * 8;
        if (c < D) cp_async_or_zero(&tile.chunk(r, c), from + c, c < cols);
      }
    }
    cp_async_commit();
  }

  // A warp stores 16 rows, from the tile's row `top` on: the output, or else this split's part.
  template <int N>
  __device__ void store(const float (&out)[N], OnlineSoftmax& softmax, int top) const {
    const Attention<T>& whole = problem.whole;
    const unsigned lane = threadIdx.x % kWarpSize, left = lane % 4 * 2;
    const RowFactors normaliser = softmax.finish();
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int row = first + top + lane / 4 + 8 * r;
      if (row >= rows) continue;
      const long long number = number_of(row);
      const Summary summary = {fmaxf(softmax.max[r] * scale, kLowest), softmax.sum[r]};
      const float* mine = out + 2 * r;  // a pair in every four
      if (gridDim.y == 1) {
        unsigned* to = reinterpret_cast<unsigned*>(row_in(whole.out, row) + left);
        const float factor = normaliser.of_row[r];
#pragma unroll
        for (int i = 0; i < N; i += 4)
          if (2 * i < whole.q.cols) to[i] = pack_pair<T>(mine[i] * factor, mine[i + 1] * factor);
        if (whole.lse && left == 0) whole.lse[number] = summary.max + __logf(summary.sum);
      } else {
        const long long part = number * gridDim.y + blockIdx.y;
        float* to = problem.values + part * whole.q.cols + left;
#pragma unroll
        for (int i = 0; i < N; i += 4)
          if (2 * i < whole.q.cols) vector_at<2>(to[2 * i]) = {mine[i], mine[i + 1]};
        if (left == 0) problem.summaries[part] = summary;
      }
    }
  }

  // Where a row of the group lies in an array of heads, and its number among all the call's rows.
  __device__ T* row_in(const Heads<T>& array, int row) const {
    return &array(batch, head(row))(query(row), 0);
  }
  __device__ long long number_of(int row) const {
    return (1ll * batch * problem.whole.q.heads + head(row)) * problem.whole.q.rows + query(row);
  }

 private:
  __device__ int head(int row) const { return kv_head * mask.group + row % mask.group; }
  __device__ int query(int row) const { return row / mask.group; }
};
