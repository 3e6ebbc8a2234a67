// A view with any strides, read where it lies. Each result has a line of elements, and `starts`
// finds the first of them. The lines all have the layout of `line`, which may span several axes.
//
// As in columns.cu, a block's y shares out a line, and its x and z take different ones. So lanes
// sit side by side across the lines, or along one if x is 1, whichever way the elements are closer.
// Blocks that share a line meet in merge_groups, of tall_columns.cu.
#include "columns.cuh"
#include "core/dependent_launch.cuh"
#include "core/strided.cuh"

// Moves along a line as a pointer would.
template <typename Value, typename Line>
struct Cursor {
  Line line;
  long long index;

  __device__ Value operator*() const { return reinterpret_cast<const Value&>(line[index]); }
  __device__ void operator+=(long long count) { index += count; }
};

// A line takes n loads of WIDTH elements. Those are of LINES neighbouring lines: WIDTH, or just 1.
template <typename T, typename Out, typename Reducer, int THREADS, int LOADS, int WIDTH, int LINES,
          typename Starts, typename Line>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    reduce_strided(long long results, long long n, Starts starts, Line line, float divisor,
                   Out* out, typename Reducer::State* partials) {
  const Reducer reducer;
  const int part = blockIdx.y, parts = gridDim.y, step = blockDim.y, tile = LOADS * step;
  const long long result =
      ((1LL * blockIdx.x * blockDim.z + threadIdx.z) * blockDim.x + threadIdx.x) * LINES;
  const bool inside = result < results;
  line.data = &starts[result];

  typename Reducer::State columns[WIDTH], states[LINES];
#pragma unroll
  for (auto& state : columns) state = reducer.identity();
  for (long long i = part * tile + threadIdx.y; inside && i < n; i += parts * tile) {
    const Cursor<Pack<T, WIDTH>, Line> packs{line, i};
    fold_turn<LOADS, T>(reducer, columns, i, step, min(n - i, 1LL * tile), packs, step);
  }
  let_next_kernel_start();
#pragma unroll
  for (int c = 0; c < WIDTH; ++c) {
    const auto column = in_rows(columns[c], WIDTH / LINES, c / LINES);
    states[c % LINES] = c < LINES ? column : reducer(states[0], column);
  }
  merge_along_y<THREADS>(reducer, states);

  if (!inside || threadIdx.y > 0) return;
  if (parts > 1) {
#pragma unroll
    for (int c = 0; c < LINES; ++c) partials[part * results + result + c] = states[c];
    return;
  }
  constexpr int kGroup = LINES < kPack<Out> ? LINES : kPack<Out>;
#pragma unroll
  for (int c = 0; c < LINES; c += kGroup) {
    Vector<Out, kGroup> group;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) group[i] = Out(reducer.finish(states[c + i], divisor));
    vector_at<kGroup>(out[result + c]) = group;
  }
}
