// Rung 8: for short rows, a thread for each again, but working in shared memory.
//
// A row of a few elements cannot keep a team busy. But a block's rows lie end to end, so it can
// fetch and store them as one long run, in wide accesses that ignore where rows begin.
#include "core/dependent_launch.cuh"
#include "core/prefetch.cuh"
#include "core/row.cuh"
#include "softmax.cuh"

// kWidth is the width, which lets the compiler unroll the loops over a row, or else 0.
template <typename T, bool kLog, int kWidth>
__global__ void softmax_narrow(const T* x, T* y, long long rows, int width) {
  constexpr int N = kPack<T>;
  if (kWidth) width = kWidth;
  const long long first = 1LL * blockIdx.x * blockDim.x;
  x += first * width;
  y += first * width;
  const int count = min(rows - first, 1LL * blockDim.x) * width;
  const int packed = is_aligned(x, 16) && is_aligned(y, 16) ? count / N * N : 0;
  T* tile = &dynamic_shared<T>();
  if (threadIdx.x == 0 && packed) prefetch_run(x, packed * sizeof(T));
  wait_for_previous_kernel();
  let_next_kernel_start();

  for (int i = threadIdx.x * N; i < packed; i += blockDim.x * N)
    cp_async_or_zero(tile + i, x + i, true);
  for (int i = packed + threadIdx.x; i < count; i += blockDim.x) tile[i] = x[i];
  cp_async_commit();
  cp_async_wait<0>();
  __syncthreads();

  if (first + threadIdx.x < rows) {
    // Rows collide in the banks by the power of two in their width, which is width & -width.
    // So the lanes start at different columns among that many, and wrap round.
    T* row = tile + threadIdx.x * width;
    const int start = threadIdx.x % kWarpSize * (width & -width) / kWarpSize;
    const auto at = [&](int i) -> T& {
      return row[start + i < width ? start + i : start + i - width];
    };

    Summary whole = Merge::identity();
    for (int i = 0; i < width; ++i) whole.max = fmaxf(whole.max, float(at(i)));
    for (int i = 0; i < width; ++i) whole.sum += exp_term(float(at(i)) - whole.max);
    const auto result = normaliser<kLog>(whole);
    for (int i = 0; i < width; ++i) at(i) = result(at(i));
  }
  __syncthreads();

  for (int i = threadIdx.x * N; i < packed; i += blockDim.x * N)
    vector_at<N>(y[i]) = vector_at<N>(tile[i]);
  for (int i = packed + threadIdx.x; i < count; i += blockDim.x) y[i] = tile[i];
}
