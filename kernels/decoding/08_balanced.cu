// Rung 8: blocks take equal shares of the whole batch's keys, however unequal its lengths. A block
// may have a piece of one long sequence, or many short ones. See line.cuh.
#include "05_pipelined.cu"
#include "line.cuh"

template <typename T, int D, int kWarps, int kStages>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    decode_balanced(const __grid_constant__ Decoding<T> problem, Cut* cuts) {
  auto& memory = dynamic_shared<DecoderMemory<T, D, kWarps, kStages>>();
  Share<T, kTile> share(problem);
  share.begin();
  Line<T, kWarps * kTile> line(problem);
  if (blockIdx.x == 0 && blockIdx.y == 0 && threadIdx.x == 0) cuts[blockIdx.z] = line.cut();

  for (; line.has_more(); line.next()) {
    share.sequence = line.sequence;
    share.read_length();
    attend(share, line.stretch(share.length), memory);
    share.merge(memory.parts, [&](int row, int col, const Partial& merged) {
      if (line.starts_here() && line.ends_here()) {
        problem.store(share.sequence, share.kv_head, row, col, merged);
      } else {
        pieces_of(problem, share.sequence, row, col)[blockIdx.z] = merged;
      }
    });
    __syncthreads();  // the next tiles take the place of the parts
  }
}
