// Tall columns. Several blocks share a strip's rows, and meet in a second kernel, as in rung 6.
//
// If a row is not whole packs, a group of a few rows is. So the first kernel sees each group as one
// long row, and walks down with wide loads. Every column then appears once for each row of a group.
// The second kernel merges those too, and the rows that no group holds.
#include "columns.cuh"
#include "core/dependent_launch.cuh"

// An (outer, n, inner) array. A slab is a head, then `tall` groups of `group` rows, then the rest.
template <typename T>
struct Slabs {
  const T* x;
  long long outer, n, inner, tall;
  int group;  // a power of two

  __device__ const T* start(long long slab) const { return x + slab * n * inner; }
  __device__ int head(long long slab) const {
    return -reinterpret_cast<size_t>(start(slab)) % sizeof(Pack<T>) / sizeof(T);
  }
  __device__ long long group_size() const { return group * inner; }
};

// The blocks are those of columns.cu.
template <typename T, typename Reducer, int THREADS, int LOADS>
__global__ void __launch_bounds__(THREADS, kResidentThreads / THREADS)
    fold_groups(Slabs<T> slabs, int strips, typename Reducer::State* partials) {
  constexpr int N = kPack<T>;
  const Reducer reducer;
  const int part = blockIdx.y, parts = gridDim.y, tile = LOADS * blockDim.y;
  const long long slab = 1LL * (blockIdx.x / strips) * blockDim.z + threadIdx.z;
  const long long place = (1LL * (blockIdx.x % strips) * blockDim.x + threadIdx.x) * N;
  const long long size = slabs.group_size();
  const bool inside = slab < slabs.outer && place < size;

  typename Reducer::State states[N];
#pragma unroll
  for (auto& state : states) state = reducer.identity();
  const T* x = slabs.start(slab) + slabs.head(slab) + place;
  for (long long i = part * tile + threadIdx.y; inside && i < slabs.tall; i += parts * tile) {
    fold_down<LOADS>(reducer, states, slabs.tall, size, x, i);
  }
  let_next_kernel_start();
  merge_along_y<THREADS>(reducer, states);
  if (!inside || threadIdx.y > 0) return;
#pragma unroll
  for (int c = 0; c < N; ++c) partials[(slab * parts + part) * size + place + c] = states[c];
}

// A block's x runs across the results, and its y shares out what each has to merge.
template <typename T, typename Out, typename Reducer, int THREADS, int LOADS>
__global__ void __launch_bounds__(THREADS)
    merge_groups(Slabs<T> slabs, int parts, const typename Reducer::State* partials, float divisor,
                 Out* out) {
  const Reducer reducer;
  const long long result = 1LL * blockIdx.x * blockDim.x + threadIdx.x, inner = slabs.inner;
  const long long slab = result / inner, col = result % inner;
  typename Reducer::State state[1] = {reducer.identity()};
  wait_for_previous_kernel();

  if (slab < slabs.outer) {
    // This column's first `skipped` rows are in the head.
    const int head = slabs.head(slab), skipped = col < head ? (head - int(col) - 1) / inner + 1 : 0;
    const long long grouped = slabs.tall * slabs.group;
    for (long long i = threadIdx.y; i < slabs.n - grouped; i += blockDim.y) {
      const long long row = i < skipped ? i : i + grouped;
      const Floats<1> value{slabs.start(slab)[row * inner + col]};
      state[0] = reducer(state[0], reducer.of(value, row, 1));
    }
    partials += slab * parts * slabs.group_size() + skipped * inner + col - head;
    const int count = parts * slabs.group;
    for (int first = threadIdx.y; first < count; first += LOADS * blockDim.y) {
      typename Reducer::State loaded[LOADS];
#pragma unroll
      for (int k = 0, i = first; k < LOADS; ++k, i += blockDim.y) {
        loaded[k] = i < count ? partials[i * inner] : reducer.identity();
      }
#pragma unroll
      for (int k = 0, i = first; k < LOADS; ++k, i += blockDim.y) {
        const int row = skipped + (i & (slabs.group - 1));
        state[0] = reducer(state[0], in_rows(loaded[k], slabs.group, row));
      }
    }
  }
  merge_along_y<THREADS>(reducer, state);
  if (slab < slabs.outer && threadIdx.y == 0) out[result] = Out(reducer.finish(state[0], divisor));
}
