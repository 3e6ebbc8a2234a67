// RMSNorm, as LayerNorm's rung 4: the row is read once. One reduction is enough.
#include "affine.cuh"
#include "register_row.cuh"
#include "softmax/early_start.cuh"

template <typename T, typename Team, typename Held>
__global__ void __launch_bounds__(1024)
    rms_norm_on_chip(long long rows, int width, const T* x, Affine<T> affine, float eps, T* y) {
  start_early<Team>(x, rows, width);
  if (Team::row() >= rows) return;
  const long long start = Team::row() * width;
  const Held row(x + start, y + start, width);

  float squares = 0;
  row.each([&](float value) { squares += value * value; });
  const float scale = rsqrtf(Team::reduce(squares, Sum()) / width + eps);

  row.store([&](float value, float w) { return value * scale * w; },
            PerColumn<T>{affine.weight, 1});
}
