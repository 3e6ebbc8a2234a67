// What a decoding kernel is given, and one block's share of it.
#pragma once
#include "cache.cuh"
#include "core/dependent_launch.cuh"
#include "partial.cuh"
#include "per_sequence.cuh"

template <typename T>
struct Decoding {
  Heads<T> q, out;  // (sequence, KV head, row, column): the rows are the heads of a group
  Cache<T> cache;
  PerSequence lengths;
  Partial* partials;  // (sequence, KV head, row, column / 4, split), if there are several splits
  float scale;

  // For tc.ops.attention, each head has several rows, of which row i sees keys up to i + offset.
  int rows_per_head, offset;
  float* lse;  // (sequence, KV head, row), or null

  __device__ long long number_of(int sequence, int kv_head, int row) const {
    return (1ll * sequence * q.heads + kv_head) * q.rows + row;
  }

  __device__ Partial* partials_of(int sequence, int kv_head, int row, int col, int splits) const {
    return partials + (number_of(sequence, kv_head, row) * (q.cols / 4) + col / 4) * splits;
  }

  // Writes four columns of output, given their result over all the keys.
  __device__ void store(int sequence, int kv_head, int row, int col, const Partial& whole) const {
    store_floats(&out(sequence, kv_head)(row, col), whole.output());
    if (lse && col == 0) lse[number_of(sequence, kv_head, row)] = whole.log_sum_exp();
  }
};

struct Stretch {
  int begin, end;
};

// The positions that this block's split takes. All splits get equally many whole `unit`s.
__device__ inline Stretch stretch_of(int length, unsigned unit) {
  const int each = (length + gridDim.z * unit - 1) / (gridDim.z * unit) * unit;
  return {int(blockIdx.z) * each, min(length, int(blockIdx.z + 1) * each)};
}

// A block serves up to kRows rows of one group. The grid's x counts through such parts of a group
// and then through the sequences, y is the KV head, and z is the split.
template <typename T, int kRows>
struct Share {
  const Decoding<T>& problem;
  int sequence, kv_head, first_row, rows;
  int length = 0;       // how many keys may be read
  bool faulty = false;  // this thread met a length or a page that cannot be: the result is NaN

  __device__ explicit Share(const Decoding<T>& problem) : problem(problem) {
    const unsigned parts = ceil_div(problem.q.rows, kRows);
    sequence = blockIdx.x / parts, kv_head = blockIdx.y;
    first_row = blockIdx.x % parts * kRows, rows = min(kRows, problem.q.rows - first_row);
  }

  // Comes before any use of global memory.
  __device__ void begin() {
    wait_for_previous_kernel();
    let_next_kernel_start();
    read_length();
  }

  __device__ void read_length() {
    length = problem.lengths[sequence];
    faulty = length < 0 || length > problem.cache.capacity;
    if (faulty) length = 0;
  }

  __device__ const T* query(int row) const {
    return &problem.q(sequence, kv_head)(first_row + row, 0);
  }

  __device__ Place find(int position) const {
    return position < length ? problem.cache.find(sequence, position) : Place{};
  }

  // Whether the token at `position`, which is kept at `place`, may be read. Every read asks first.
  __device__ bool admit(int position, Place place) {
    const bool wanted = position < length, exists = problem.cache.contains(place);
    faulty |= wanted && !exists;
    return wanted && exists;
  }

  // Merges the block's parts, and calls keep(row, col, result) for each four columns.
  template <int kParts, int D, typename Keep>
  __device__ void merge(const Parts<kParts, kRows, D>& parts, const Keep& keep) const {
    const bool spoilt = __syncthreads_or(faulty);
    for (unsigned i = threadIdx.x * 4; i < rows * D; i += blockDim.x * 4) {
      const int row = first_row + i / D, col = i % D;
      if (col >= problem.q.cols) continue;
      Partial merged = parts.merge(i / D, col);
      if (spoilt) merged.sum = NAN;
      keep(row, col, merged);
    }
  }

  // Stores the output, or else this split's partial results.
  template <int kParts, int D>
  __device__ void finish(const Parts<kParts, kRows, D>& parts) const {
    merge(parts, [&](int row, int col, const Partial& merged) {
      if (gridDim.z == 1) {
        problem.store(sequence, kv_head, row, col, merged);
      } else {
        problem.partials_of(sequence, kv_head, row, col, gridDim.z)[blockIdx.z] = merged;
      }
    });
  }
};
