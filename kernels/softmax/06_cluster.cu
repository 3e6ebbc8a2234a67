// Rung 6: a cluster of blocks for each row. Needs sm_90.
//
// Each block holds only a share of a long row, so that several fit on an SM, and some can use the
// memory while others compute. Waiting for other SMs is slow, so there is just one reduction: each
// thread summarises its own elements, and the summaries are merged.
#include "core/row.cuh"
#include "early_start.cuh"
#include "mailbox.cuh"
#include "softmax.cuh"

// If kAhead is not 0, a row is prefetched by the cluster that many rows before it, if there is one.
template <typename T, bool kLog, typename Team, int kAhead>
__global__ void __cluster_dims__(Team::kBlocks)
    softmax_cluster(const T* x, T* y, long long rows, int width) {
  __shared__ Mailbox<Summary, Team::kBlocks> mailbox;
  mailbox.open();
  start_early<Team>(x, rows, width, kAhead == 0 || Team::row() < kAhead);

  const long long start = Team::row() * width;
  const Row<T, Team> row(x + start, y + start, width);
  if (kAhead) prefetch_share<Team>(x + kAhead * width, rows - kAhead, width);

  Summary mine = Merge::identity();
  row.each([&](float value) { mine.max = fmaxf(mine.max, value); });
  row.each([&](float value) { mine.sum += exp_term(value - mine.max); });

  row.store(normaliser<kLog>(mailbox.reduce(mine, Merge())));
  mailbox.close();
}
