// The middle axis of an (outer, n, inner) array whose slabs of n x inner are small, and whose rows
// are too short or too ragged for wide loads. As in tiny_rows.cu, a block copies a run of slabs to
// shared memory, paying no heed to their shape. Then LANES lanes walk down each column there.
#include "core/cp_async.cuh"
#include "reducers.cuh"

template <typename T, typename Out, typename Reducer, int LANES>
__global__ void reduce_small_slabs(long long outer, int n, int inner, const T* x, float divisor,
                                   Out* out, int tile_slabs) {
  constexpr int N = kPack<T>;
  const long long first = 1LL * blockIdx.x * tile_slabs;
  const int results = min(outer - first, 1LL * tile_slabs) * inner, size = results * n;
  const int me = threadIdx.x;
  x += first * n * inner;
  out += first * inner;

  // What is aligned in x is aligned in the tile too. A pack of padding after every eight keeps
  // slabs whose size is a power of two from all starting in the same bank.
  const Packed<T> run(size, x);
  const auto at = [&](int i) -> T& {
    const unsigned place = i + N - run.head;
    return (&dynamic_shared<T>())[place + place / (8 * N) * N];
  };
  for (int k = me; k < int(run.count); k += blockDim.x) {
    cp_async_or_zero(&at(run.head + k * N), &run.packs[k], true);
  }
  if (me < run.head) at(me) = x[me];
  if (run.tail + me < size) at(run.tail + me) = x[run.tail + me];
  cp_async_commit();
  cp_async_wait<0>();
  __syncthreads();

  const Reducer reducer;
  const int step = LANES * inner;
  for (int done = 0; done < results; done += blockDim.x / LANES) {
    const int result = done + me / LANES, slab = unsigned(result) / inner;
    int row = result < results ? me % LANES : n;  // lanes with no column must still shuffle
    int i = result + (slab * (n - 1) + row) * inner;
    auto state = reducer.identity();
    for (; row + 3 * LANES < n; row += 4 * LANES, i += 4 * step) {
      const Floats<4> four{at(i), at(i + step), at(i + 2 * step), at(i + 3 * step)};
      state = reducer(state, reducer.of(four, row, LANES));
    }
#pragma unroll 1
    for (; row < n; row += LANES, i += step) {
      state = reducer(state, reducer.of(Floats<1>{at(i)}, row, 1));
    }
    state = warp_reduce<LANES>(state, reducer);
    if (result < results && me % LANES == 0) out[result] = Out(reducer.finish(state, divisor));
  }
}
