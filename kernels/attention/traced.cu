// The Hopper rungs, with a consumer that reads the clock. "Attention on Hopper" draws its timelines
// from the readings of one SM.
#include "05_warp_specialized.cu"
#include "06_overlap.cu"
#include "08_persistent.cu"  // and with it rung 7

enum Event { kScoresStarted, kScoresReady, kOutputStarted, kOutputWanted, kOutputReady, kStored };

// One consumer's readings. The blocks that visit the SM add to them, one after another.
struct Log {
  static constexpr unsigned kRoom = 255;
  unsigned count, unused;
  uint2 readings[kRoom];  // an event and its time
};

template <typename Block>
struct TracedConsumer : Consumer<Block> {
  using Base = Consumer<Block>;
  Log* log = nullptr;  // null in the threads that record nothing
  unsigned count = 0;

  // The logs follow the log-sum-exps in memory, so that the kernels need no more arguments.
  __device__ TracedConsumer(Block& block, const HopperAttention& problem) : Base{block, problem} {
    unsigned sm;
    asm("mov.u32 %0, %%smid;" : "=r"(sm));
    if (sm != 0 || threadIdx.x % kWarpgroupSize != 0) return;
    float* end = problem.lse + problem.batches * problem.heads * problem.queries;
    log = reinterpret_cast<Log*>(end) + threadIdx.x / kWarpgroupSize;
    count = log->count;
  }
  __device__ ~TracedConsumer() {
    if (log) log->count = min(count, Log::kRoom);
  }

  __device__ void note(Event event) {
    const unsigned now = clock();
    if (log && count < Log::kRoom) log->readings[count] = make_uint2(event, now);
    ++count;
  }

  __device__ void start_scores(const typename Block::Keys& Ks) {
    note(kScoresStarted);
    Base::start_scores(Ks);
  }
  __device__ void await_scores(bool but_not_output = false) {
    Base::await_scores(but_not_output);
    note(kScoresReady);
  }
  __device__ void start_output(const typename Block::Keys& Vs) {
    note(kOutputStarted);
    Base::start_output(Vs);
  }
  __device__ void await_output() {
    note(kOutputWanted);
    Base::await_output();
    note(kOutputReady);
  }
  __device__ void store(Job job) {
    Base::store(job);
    note(kStored);
  }
};
