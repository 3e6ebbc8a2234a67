// What the Hopper rungs share: the problem, a block's shared memory, and its producer.
#pragma once
#include "core/ring.cuh"
#include "problem.cuh"
#include "tma_tile.cuh"

// A piece of work: the queries of one head from `first` on, against its keys before `end`.
struct Job {
  int batch, head, first, end;
};

struct HopperAttention {
  TensorMap q, k, v, out;  // each of (batch, head, row, column)
  float* lse;              // (batch, head, query) without gaps, or null if nobody wants it
  Mask mask;
  float scale;
  int batches, heads, queries;
  int group;  // query heads for each head of keys
  int band;   // see job_schedule.cuh

  // `matrix` counts the heads of all batches. A job that sees no key still takes one, masked, step.
  template <int BM>
  __device__ Job job(unsigned matrix, int first) const {
    return {int(matrix / heads), int(matrix % heads), first, max(1, mask.end(first + BM - 1))};
  }

  // For a block that has only one job. The last queries of a head have most to do, and come first.
  template <int BM>
  __device__ Job job_of_block() const {
    const unsigned jobs = ceil_div(queries, BM);
    return job<BM>(blockIdx.x / jobs, (jobs - 1 - blockIdx.x % jobs) * BM);
  }
};

// A block takes BM queries of size D, against BN keys at a time. It is a consumer warpgroup for
// each 64 queries, and then the producer's warpgroup.
template <typename Value, int kDim, int kQueries, int kKeys, int kStages, int kQStages>
struct Block {
  using T = Value;
  using Problem = HopperAttention;  // where consumers find the mask and the scale
  static constexpr int D = kDim, BM = kQueries, BN = kKeys, kQueryStages = kQStages;
  static constexpr int kConsumers = BM / 64, kThreads = (kConsumers + 1) * kWarpgroupSize;
  static_assert(BM % 64 == 0 && kConsumers <= 3, "a block has one, two or three consumers");
  using Queries = TmaTile<T, BM, D>;
  using Keys = TmaTile<T, BN, D>;  // or values

  // The block's shared memory. Keys are finished with before values, so each has its own ring.
  Ring<Queries, kQueryStages> queries;
  Ring<Keys, kStages> keys, values;
  SwizzledTile<T, 16> staging[4 * kConsumers][D > 64 ? 2 : 1];  // for each warp's output

  __device__ void init() {
    queries.init(4 * kConsumers);
    keys.init(4 * kConsumers);
    values.init(4 * kConsumers);
  }

  // The shuffle shows the compiler that all lanes agree, so descriptors need no register per lane.
  __device__ static int warp() { return __shfl_sync(~0u, threadIdx.x / kWarpSize, 0); }
  __device__ static bool is_producer() { return warp() >= 4 * kConsumers; }

  // The producer gives up its registers. True in the one thread that has work to do.
  __device__ static bool become_producer() {
    if constexpr (kConsumers > 1) shrink_registers<kConsumers == 2 ? 24 : 32>();
    return threadIdx.x == kConsumers * kWarpgroupSize;
  }
  __device__ static void become_consumer() {
    if constexpr (kConsumers > 1) grow_registers<kConsumers == 2 ? 240 : 160>();
  }

  // The producer's part of the block's job number `round`. `step` counts on from job to job.
  __device__ void produce(const HopperAttention& problem, Job job, unsigned round, unsigned& step) {
    queries.fill(round, [&](Queries& tile, Mbarrier& full) {
      tile.load(problem.q, job.batch, job.head, job.first, full);
    });
    const int head = unsigned(job.head) / problem.group;
    for (int key = 0; key < job.end; key += BN, ++step) {
      keys.fill(step, [&](Keys& tile, Mbarrier& full) {
        tile.load(problem.k, job.batch, head, key, full);
      });
      values.fill(step, [&](Keys& tile, Mbarrier& full) {
        tile.load(problem.v, job.batch, head, key, full);
      });
    }
  }
};
