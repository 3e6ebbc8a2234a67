// Merges the parts that the splits have made of each row. kLanes lanes take each four columns.
#include "core/dependent_launch.cuh"
#include "decoding/partial.cuh"
#include "split.cuh"

template <typename T, int kLanes>
__global__ void attention_merge(const __grid_constant__ SplitAttention<T> problem, int splits) {
  const Heads<T>& out = problem.whole.out;
  const unsigned team = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes, quads = out.cols / 4;
  const unsigned number = team / quads, col = team % quads * 4, owner = number / out.rows;
  const bool inside = owner < out.batches * out.heads;
  let_next_kernel_start();

  Partial whole = MergePartials::identity();
#pragma unroll 4
  for (int split = threadIdx.x % kLanes; inside && split < splits; split += kLanes) {
    const long long part = 1ll * number * splits + split;
    const Summary its = problem.summaries[part];
    const Floats<4> values = load_floats<4>(problem.values + part * out.cols + col);
    whole = MergePartials()(whole, {values, its.max, its.sum});
  }
  whole = warp_reduce<kLanes>(whole, MergePartials());
  if (!inside || threadIdx.x % kLanes > 0) return;
  store_floats(&out(owner / out.heads, owner % out.heads)(number % out.rows, col), whole.output());
  if (problem.whole.lse && col == 0) problem.whole.lse[number] = whole.log_sum_exp();
}
