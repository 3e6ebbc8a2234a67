// A cluster of blocks for each long row, for LayerNorm (kCentred) or RMSNorm. Needs sm_90.
//
// Each block holds only a share, so several fit on an SM, and some fetch while others compute.
// Waiting for other SMs is slow, so there is one reduction and not two: each thread finds the
// moments of its own values, and those are merged as in rung 2.
#include "deviations.cuh"
#include "softmax/early_start.cuh"
#include "softmax/mailbox.cuh"
#include "statistics.cuh"

struct alignas(8) Letter : Moments {};  // padded to the mailbox's 64-bit words

struct MergeLetters {
  __device__ static Letter identity() { return {MergeMoments::identity()}; }
  __device__ Letter operator()(Letter a, Letter b) const { return {MergeMoments()(a, b)}; }
};

template <typename T, bool kCentred, typename Team, typename Held>
__global__ void __cluster_dims__(Team::kBlocks) __launch_bounds__(1024)
    norm_cluster(long long rows, int width, const T* x, Affine<T> affine, float eps, T* y) {
  __shared__ Mailbox<Letter, Team::kBlocks> mailbox;
  mailbox.open();
  start_early<Team>(x, rows, width);

  const long long start = Team::row() * width;
  const Held row(x + start, y + start, width);

  float centre = 0;  // in so small a group, any member is near enough to the mean
  if (kCentred) row.each([&](float value) { centre = value; });
  Deviations found;
  int count = 0;
  row.each([&](float value) {
    found.add(value - centre);
    ++count;
  });
  const float divisor = max(count, 1);
  const Moments mine = kCentred
                           ? Moments{1.f * count, centre + found.offset(divisor), found.m2(divisor)}
                           : Moments{1.f * count, 0, found.squares};

  const Moments all = mailbox.reduce({mine}, MergeLetters());
  normalise<kCentred>(row, {all.mean, all.m2 / width}, affine, eps);
  mailbox.close();
}
