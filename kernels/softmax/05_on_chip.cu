// Rung 5: read the row once, and keep it on the chip.
//
// Global memory now sees what it would see of a copy, in accesses of 16 bytes. Passes over a held
// row are cheap, so there are three again, which takes fewer exponentials than merging does.
// The team is part of a warp, a warp or a block, to suit the width.
#include "core/row.cuh"
#include "early_start.cuh"
#include "softmax.cuh"

template <typename T, bool kLog, typename Team>
__global__ void softmax_on_chip(const T* x, T* y, long long rows, int width) {
  start_early<Team>(x, rows, width);
  if (Team::row() >= rows) return;
  const long long start = Team::row() * width;
  const Row<T, Team> row(x + start, y + start, width);

  Summary whole = Merge::identity();
  row.each([&](float value) { whole.max = fmaxf(whole.max, value); });
  whole.max = Team::reduce(whole.max, Max());

  row.each([&](float value) { whole.sum += exp_term(value - whole.max); });
  whole.sum = Team::reduce(whole.sum, Sum());

  row.store(normaliser<kLog>(whole));
}
