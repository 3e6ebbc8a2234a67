// Rung 3: the unpacked pairs are just what mma.sync wants, so they need not become floats, and the
// tensor cores do the multiplying. A block owns BM x BN sums, and its warps slice k among them.
#include "warp_sums.cuh"

template <int BN>
struct Patch {  // of words, which a warp takes in a turn
  static constexpr int kRows = BN, kCols = 16;
};

template <typename T, bool kZeroPoints, int BM, int BN, int kThreads, int kBlocks, typename Result>
__global__ void __launch_bounds__(kThreads, kBlocks)
    int4_mma(Matrix<T> X, Int4Matrix<T, kZeroPoints> W, Result C) {
  const unsigned warp = threadIdx.x / kWarpSize, warps = blockDim.x / kWarpSize;
  const unsigned last = W.words.cols - 4;  // the word at which the last chunk starts
  int cols[BN / 8];                        // this lane's rows of W. A spare one repeats the last.
#pragma unroll
  for (int i = 0; i < BN / 8; ++i) cols[i] = min(blockIdx.x * BN + 8 * i + g(), W.words.rows - 1);

  // A small product is mostly waiting, so it overlaps its neighbours in the stream.
  const bool one_turn = 16 * warps > last;
  if (one_turn) prefetch_patch<Patch<BN>>(W.words, {int(blockIdx.x) * BN, int(warp) * 16});
  wait_for_previous_kernel();
  if (one_turn) let_next_kernel_start();

  WarpSums<T, BM, BN> mine;
#pragma unroll 1
  for (unsigned first = 16 * warp; first <= last; first += 16 * warps) {
    // Four lanes lie along a row, with a chunk of 32 codes each, and 4 chunks of X to match.
    const unsigned word = first + 4 * q(), inside = min(word, last);
    Chunk w[BN / 8], x[4][BM / 8] = {};
    Group<T> groups[BN / 8];
#pragma unroll
    for (int i = 0; i < BN / 8; ++i) {
      w[i] = load_once_or_zero(&W.words(cols[i], inside), true);
      groups[i] = W.group(cols[i], inside);
    }
#pragma unroll
    for (int m = 0; m < BM / 8; ++m)
      if (const int row = blockIdx.y * BM + 8 * m + g(); row < X.rows && word <= last)
#pragma unroll
        for (int j = 0; j < 4; ++j) x[j][m] = reinterpret_cast<Chunk*>(&X(row, 8 * word))[j];
    __syncwarp();  // or the compiler may put off some loads until others have arrived

#pragma unroll
    for (int j = 0; j < 4; ++j) {
      unsigned words[BN / 8];
#pragma unroll
      for (int i = 0; i < BN / 8; ++i) words[i] = w[i][j];
      mine.add(words, groups, x[j]);
    }
  }
  let_next_kernel_start();

  auto* slices = &dynamic_shared<Totals<BM, BN>>();
  mine.write(slices[warp], 0);
  __syncthreads();
  store_totals<BM, BN>(slices, warps, C, blockDim.x);
}
