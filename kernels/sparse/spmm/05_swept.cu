// Rung 5: for an x far larger than L2. The pieces of the long rows are taken in the order of their
// columns, so the whole card sweeps through x once, and finds in L2 what it has just fetched. Short
// rows must go to DRAM anyway. They run at the same time, with loads that give way in the cache.
#include "core/dependent_launch.cuh"
#include "sparse/path.cuh"
#include "sparse/pieces.cuh"
#include "sparse/residence.cuh"
#include "sparse/strip.cuh"

// A warp's panel of the columns, in which each lane has a strip.
template <int kWidth, int kBatch>
struct Panel {
  using Sum = Strip<kWidth>;
  Csr a;
  const char* my_x;  // spare lanes repeat the last strip
  unsigned n, column;

  // Walks some steps of the path from `entry` on, and then ends a row. `ends` has the bits of the
  // last 32 steps. The sums go to `row` of y, and those after it.
  template <bool kGiveWay>
  __device__ void walk(int entry, int steps, unsigned ends, float* y, int row) const {
    const int last_entry = max(entry + steps - __popc(ends) - 1, 0);
    Sum sum{};
    const auto end_row = [&] {
      if (column < n) Sum::at(y, row, n, column).store_streaming(sum);
      ++row, sum.clear();
    };
    for (; steps > 0; steps -= kWarpSize) {
      // A lane for each step. One that has no entry borrows a neighbour's, which is not added.
      const unsigned bits = steps < 64 ? size_t(ends) << steps >> 32 : 0;
      const int mine = min(entry + __popc(~bits & ((1u << threadIdx.x) - 1)), last_entry);
      const unsigned my_column = __ldcs(a.columns + mine);
      const float my_value = __ldcs(a.values + mine);
      entry += __popc(~bits);
#pragma unroll
      for (int batch = 0; batch < kWarpSize; batch += kBatch) {
        if (batch >= steps) break;
        Sum strips[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const size_t x_row = __shfl_sync(0xffffffff, my_column, batch + i);
          const Sum& strip = *reinterpret_cast<const Sum*>(my_x + x_row * (4 * n));
          strips[i] = kGiveWay ? strip.load_streaming() : strip;
        }
        __syncwarp();  // or the compiler may put off some loads until others have arrived
#pragma unroll
        for (int i = batch; i < batch + kBatch; ++i) {
          const float value = __shfl_sync(0xffffffff, my_value, i);
          if (bits >> i & 1) {
            end_row();
          } else if (i < steps) {
            sum.add(value, strips[i - batch]);
          }
        }
      }
    }
    end_row();
  }
};

// A warp takes one piece, and then the short rows that end in one leg of the path.
template <int kWidth, int kBatch, int kWarps, int kLongRow, int kThreads = kWarps * kWarpSize>
__global__ void __launch_bounds__(kThreads, resident_blocks(kThreads, 48 / kWarps))
    spmm_swept(Csr a, Path path, int steps, const Piece* pieces, int piece_count, const float* x,
               float* y, float* sums, int n, int blocks_per_panel) {
  static_assert(kLongRow >= Leg::kSteps, "only the first row that ends in a leg may be long");
  // The shuffle tells the compiler that the lanes agree, so it need not prepare for them to part.
  const int warp = __shfl_sync(0xffffffff, blockIdx.x % blocks_per_panel * kWarps + threadIdx.y, 0);
  const int column = (blockIdx.x / blocks_per_panel * kWarpSize + threadIdx.x) * kWidth;
  const char* my_x = reinterpret_cast<const char*>(x + min(column, n - kWidth));
  const Panel<kWidth, kBatch> panel{a, my_x, unsigned(n), unsigned(column)};
  let_next_kernel_start();
  wait_for_previous_kernel();

  if (warp < piece_count) {
    const Piece piece = pieces[warp];
    panel.template walk<false>(piece.first, piece.last - piece.first, 0, sums, piece.slot);
  }

  if (warp >= ceil_div(steps, Leg::kSteps)) return;
  auto [row, ends] = path.legs[warp];
  const int start = warp * Leg::kSteps;
  ends &= ~0u >> max(start + Leg::kSteps - steps, 0);  // not the empty rows beyond the last
  int entry = a.row_starts[row];
  if (const int next = a.row_starts[row + 1]; next - entry >= kLongRow) {
    ++row, entry = next, ends &= ends - 1;
  }
  if (!ends) return;
  const int last_end = Leg::kSteps - 1 - __clz(ends);
  panel.template walk<true>(entry, start + last_end - entry - row, ends << __clz(ends) << 1, y,
                            row);
}

// A block adds up the sums of a long row's pieces, in a fixed order.
template <int kWidth, int kBatch, int kWarps, int kThreads = kWarps * kWarpSize>
__global__ void __launch_bounds__(kThreads, 1)
    add_pieces(const LongRow* long_rows, const float* sums, float* y, int n, int panels) {
  using Sum = Strip<kWidth>;
  __shared__ Sum of_warp[kWarps][kWarpSize];
  let_next_kernel_start();
  const LongRow mine = long_rows[blockIdx.x / panels];  // which no kernel changes
  const int column = (blockIdx.x % panels * kWarpSize + threadIdx.x) * kWidth;
  wait_for_previous_kernel();

  Sum total{};
  for (int slot = mine.first_slot + threadIdx.y; slot < mine.last_slot; slot += kBatch * kWarps) {
    Sum strips[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int from = min(slot + i * kWarps, mine.last_slot - 1);
      strips[i] = Sum::at(sums, from, n, min(column, n - kWidth));
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (slot + i * kWarps < mine.last_slot) total += strips[i];
    }
  }
  of_warp[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0 || column >= n) return;
  for (int other = 1; other < kWarps; ++other) total += of_warp[other][threadIdx.x];
  Sum::at(y, mine.row, n, column) = total;
}
