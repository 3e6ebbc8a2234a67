// Rung 4: for long rows of similar length, which want the same rows of x again and again. A block
// takes as many rows as an SM can hold, and only a narrow panel of the columns. Its rows then move
// through x together, so what one has fetched, the others find in L1.
#include "core/dependent_launch.cuh"
#include "core/matrix.cuh"
#include "core/reduce.cuh"
#include "sparse/csr.cuh"
#include "sparse/strip.cuh"

// Number i of the values that a team holds, which are dealt out to its lanes in turn.
template <int kLanes, typename T>
__device__ T from_team(const T* held, int i) {
  return __shfl_sync(0xffffffff, held[i / kLanes], i % kLanes, kLanes);
}

// kTeams teams of kLanes lanes share out each row's entries. The rows of x are whole strips.
template <int kLanes, int kTeams, int kBatch, int kThreads>
__global__ void __launch_bounds__(kThreads, 1)
    spmm_in_step(Csr a, Matrix<float> x, float* y, int n, int blocks_per_panel) {
  constexpr int kWidth = 4, kPerRow = kTeams * kLanes;
  constexpr int kHeld = ceil_div(kBatch, kLanes);  // entries in a lane, so that a team has a batch
  using Sum = Strip<kWidth>;
  const int lane = threadIdx.x % kPerRow, team = lane / kLanes;
  const int row = blockIdx.x % blocks_per_panel * (blockDim.x / kPerRow) + threadIdx.x / kPerRow;
  const int column = (blockIdx.x / blocks_per_panel * kLanes + lane % kLanes) * kWidth;
  const Sum* my_x = &Sum::at(x.data, 0, 0, min(column, x.cols - kWidth));  // spare lanes repeat
  const unsigned pitch = x.pitch / kWidth;
  // No kernel changes row_starts, so it may be read before the wait.
  int tile = a.row_starts[min(row, a.rows)];
  const int end = a.row_starts[min(row + 1, a.rows)];
  let_next_kernel_start();
  wait_for_previous_kernel();

  struct Entries {
    unsigned columns[kHeld];
    float values[kHeld];
  };
  const auto fetch = [&](int first) {
    Entries entries{};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (const int entry = first + i * kPerRow + lane; entry < end) {
        entries.columns[i] = __ldcg(a.columns + entry);  // past L1, which is for x
        entries.values[i] = __ldcg(a.values + entry);
      }
    }
    return entries;
  };

  Sum sum{};
  for (Entries next = fetch(tile); __any_sync(0xffffffff, tile < end);) {
    const Entries mine = next;
    const int left = end - tile - team * kLanes;
    tile = min(tile + kHeld * kPerRow, end);
    next = fetch(tile);  // on its way while this tile is multiplied
#pragma unroll
    for (int batch = 0; batch < kHeld * kLanes; batch += kBatch) {
      Sum strips[kBatch];  // beyond the row's end, these are of row 0 of x, and are not added
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        strips[i] = my_x[size_t(from_team<kLanes>(mine.columns, batch + i)) * pitch];
      }
      __syncwarp();  // or the compiler may put off some loads until others have arrived
#pragma unroll
      for (int i = batch; i < batch + kBatch; ++i) {
        const float value = from_team<kLanes>(mine.values, i);
        if (i / kLanes * kPerRow + i % kLanes < left) sum.add(value, strips[i - batch]);
      }
    }
  }

#pragma unroll
  for (int distance = kLanes; distance < kPerRow; distance *= 2) sum += shuffle_xor(sum, distance);
  if (row >= a.rows || team > 0) return;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (column + i < n) y[size_t(row) * n + column + i] = sum.values[i];
  }
}
