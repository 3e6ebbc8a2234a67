// The sequences of a batch, laid end to end on a line of steps, of which each block along the
// grid's z takes an equal part.
#pragma once
#include "core/scan.cuh"
#include "problem.cuh"

// What a block leaves for the merge: the sequence that it completes, if an earlier block began it.
struct Cut {
  int sequence = -1, first_block = 0;
};

// A sequence's part of the line is one step for starting and ending it, and then one for each kStep
// keys. Every warp works the line out for itself, so none has to wait for another.
template <typename T, int kStep>
struct Line {
  const Decoding<T>& problem;
  long long each, begin, end;  // this block's part
  int sequence = 0;            // the one that the block has reached
  long long at = 0;            // where that starts

  __device__ explicit Line(const Decoding<T>& problem) : problem(problem) {
    const int lane = threadIdx.x % kWarpSize;
    long long total = 0;
    for (int s = lane; s < problem.q.batches; s += kWarpSize) total += steps(s);
    total = warp_reduce(total, [](long long a, long long b) { return a + b; });
    each = (total + gridDim.z - 1) / gridDim.z;
    begin = min(total, blockIdx.z * each), end = min(total, begin + each);

    // Passes the sequences that end before this part, 32 at a time.
    for (int passed = kWarpSize; passed == kWarpSize; sequence += passed) {
      const long long ends = at + warp_scan(steps(sequence + lane));
      passed = __popc(__ballot_sync(~0u, sequence + lane < problem.q.batches && ends <= begin));
      if (passed) at = __shfl_sync(~0u, ends, passed - 1);
    }
  }

  __device__ bool has_more() const { return at < end; }
  __device__ void next() { at += steps(sequence++); }

  __device__ bool starts_here() const { return at >= begin; }
  __device__ bool ends_here() const { return at + steps(sequence) <= end; }
  __device__ Cut cut() const {
    return !starts_here() && ends_here() ? Cut{sequence, int(at / each)} : Cut{};
  }

  // The keys of the sequence that fall in this part.
  __device__ Stretch stretch(int length) const {
    auto key_at = [&](long long step) {
      return int(min(max(step - at - 1, 0ll) * kStep, 1ll * length));
    };
    return {key_at(begin), key_at(end)};
  }

 private:
  __device__ long long steps(int s) const {
    if (s >= problem.q.batches) return 0;
    return 1 + ceil_div(max(0, min(problem.lengths[s], problem.cache.capacity)), kStep);
  }
};

// Where each block along z keeps its result for a sequence that it shares. From one piece of the
// line to the next, the sequence or the block goes up by one, so their sum is never used twice.
template <typename T>
__device__ Partial* pieces_of(const Decoding<T>& problem, int sequence, int row, int col) {
  return problem.partials_of(0, blockIdx.y, row, col, problem.q.batches + gridDim.z) + sequence;
}
