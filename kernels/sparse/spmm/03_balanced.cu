// Rung 3: a team takes one leg of the recorded path in place of a row. The block stages its
// entries in shared memory, where its teams also settle their carries, leaving one for carries.cu.
#include "core/dependent_launch.cuh"
#include "core/prefetch.cuh"
#include "sparse/path.cuh"
#include "sparse/residence.cuh"
#include "sparse/strip.cuh"

struct alignas(8) Entry {
  int column;
  float value;
};

template <int kWidth, int kBatch, int kThreads, bool kBanded>
__global__ void __launch_bounds__(kThreads, resident_blocks(kThreads, 5))
    spmm_balanced(Csr a, Path path, const float* x, float* y, float* carries, int n, int panels) {
  using Sum = Strip<kWidth>;
  constexpr int kSteps = Leg::kSteps;
  extern __shared__ Entry staged[];
  __shared__ Sum carry_of[kThreads], first_sum_of[kThreads];
  __shared__ int carry_row_of[kThreads];
  const int lanes = blockDim.x, teams = blockDim.y, team = threadIdx.y;
  const int thread = team * lanes + threadIdx.x, share = blockIdx.x / panels;
  const int column = (blockIdx.x % panels * lanes + threadIdx.x) * kWidth;
  let_next_kernel_start();
  wait_for_previous_kernel();

  const unsigned start = share * teams * kSteps, my_start = start + team * kSteps;
  const int first = path.place(start).entry, last = path.place(start + teams * kSteps).entry;
  const unsigned ends = path.ends(my_start, kSteps);
  const Place mine = path.place(my_start);
  for (int entry = first + thread; entry < last; entry += 2 * teams * lanes) {
    const int other = min(entry + teams * lanes, last - 1);  // two at a time, for half the waits
    const Entry one{__ldcs(a.columns + entry), __ldcs(a.values + entry)};
    const Entry two{__ldcs(a.columns + other), __ldcs(a.values + other)};
    staged[padded(entry - first)] = one;
    if (entry + teams * lanes < last) staged[padded(other - first)] = two;
  }
  __syncthreads();

  // In a banded matrix, only a row's last entry wants a row of x that none before it has wanted.
  if constexpr (kBanded) {
    const unsigned lasts = ~ends & ends >> 1;
    const int left = column - threadIdx.x * kWidth;  // of the panel, which has up to 64 columns
    for (int step = threadIdx.x; step < kSteps; step += lanes) {
      if (!(lasts >> step & 1)) continue;
      const int slot = mine.entry - first + __popc(~ends << (kSteps - 1 - step)) - 1;
      const float* wanted = x + size_t(staged[padded(slot)].column) * n + left;
      prefetch_line(wanted);
      if (left + 32 < n) prefetch_line(wanted + 32);
    }
  }

  Sum sum{};
  Sum* target = &first_sum_of[thread];  // not yet y: earlier teams may have more to add
  int row = mine.row, slot = mine.entry - first;
#pragma unroll 1
  for (int batch = 0; batch < kSteps && column < n; batch += kBatch) {
    Sum strips[kBatch] = {};
    float values[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {  // all of these loads start before the first is needed
      if (ends >> batch >> i & 1) continue;
      const Entry entry = staged[padded(slot++)];
      values[i] = entry.value;
      strips[i] = Sum::at(x, entry.column, n, column);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      sum.add(values[i], strips[i]);
      if (ends >> batch >> i & 1) {
        if (row < a.rows) *target = sum;
        target = &Sum::at(y, ++row, n, column);
        sum.clear();
      }
    }
  }
  carry_of[thread] = sum;
  carry_row_of[thread] = row;
  __syncthreads();

  const bool ended = row > mine.row, is_last = team == teams - 1;
  if (column >= n || mine.row >= a.rows || !(ended || is_last)) return;
  Sum whole = ended ? first_sum_of[thread] : sum;
  for (int other = thread - lanes; other >= 0 && carry_row_of[other] == mine.row; other -= lanes) {
    whole += carry_of[other];
  }
  if (ended) Sum::at(y, mine.row, n, column) = whole;
  if (is_last) Sum::at(carries, share, n, column) = ended ? sum : whole;
}
