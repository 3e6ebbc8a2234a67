// Rung 4: read the row once, and keep it on the chip. Passes over a held row are cheap, so the
// arithmetic goes back to rung 1's, which is the most accurate and has no division in a loop.
#include "affine.cuh"
#include "deviations.cuh"
#include "register_row.cuh"
#include "softmax/early_start.cuh"

// Held is a RegisterRow if the rows allow it, and otherwise a Row.
template <typename T, typename Team, typename Held>
__global__ void __launch_bounds__(1024)
    layer_norm_on_chip(long long rows, int width, const T* x, Affine<T> affine, float eps, T* y) {
  start_early<Team>(x, rows, width);
  if (Team::row() >= rows) return;
  const long long start = Team::row() * width;
  const Held row(x + start, y + start, width);

  float sum = 0;
  row.each([&](float value) { sum += value; });
  const float centre = Team::reduce(sum, Sum()) / width;

  Deviations found;
  row.each([&](float value) { found.add(value - centre); });
  found = Team::reduce(found, AddDeviations());
  const float offset = found.offset(width);
  const float scale = rsqrtf(found.m2(width) / width + eps);

  row.store(
      [&](float value, float w, float b) { return (value - centre - offset) * scale * w + b; },
      PerColumn<T>{affine.weight, 1}, PerColumn<T>{affine.bias, 0});
}
