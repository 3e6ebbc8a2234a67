// The second launch of rung 8: merges the pieces of each sequence that was cut. The grid's y and z
// are those of the block that had its last piece, and kLanes lanes take each four columns of a row.
#include "core/reduce.cuh"
#include "line.cuh"

template <typename T, int kLanes>
__global__ void merge_cuts(const __grid_constant__ Decoding<T> problem, const Cut* cuts) {
  const unsigned team = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes;
  const int quads = problem.q.cols / 4, row = team / quads, col = team % quads * 4;
  const bool inside = row < problem.q.rows;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Cut cut = cuts[blockIdx.z];
  if (cut.sequence < 0) return;

  const Partial* pieces = pieces_of(problem, cut.sequence, row, col);
  Partial whole = MergePartials::identity();
  for (int z = cut.first_block + threadIdx.x % kLanes; inside && z <= blockIdx.z; z += kLanes)
    whole = MergePartials()(whole, pieces[z]);
  whole = warp_reduce<kLanes>(whole, MergePartials());
  if (inside && threadIdx.x % kLanes == 0) problem.store(cut.sequence, blockIdx.y, row, col, whole);
}
