// Preparing SpMM's rung 5: long rows are cut into pieces, which a counting sort puts in the order
// of their middle columns. Each kernel has a thread for each row.
#include "csr.cuh"
#include "pieces.cuh"

struct Cutting {
  int long_row;  // the fewest entries that a row must have to be cut
  int bands;     // the parts of x that each fit in L2
  int cols, buckets;
};

struct CutRow {
  // A piece's sum is written and read again, which costs as much as two entries, so it should have
  // several. But a warp should soon be done with it, and one block must add all of a row's sums.
  static constexpr int kFewestEntries = 8, kUsualEntries = 64, kMostPieces = 2048;
  int start, length, count;

  __device__ CutRow(Csr a, int row, Cutting cutting) {
    start = a.row_starts[min(row, a.rows)], length = a.row_starts[min(row + 1, a.rows)] - start;
    const int wanted = min(max(cutting.bands, ceil_div(length, kUsualEntries)), kMostPieces);
    count = length < cutting.long_row ? 0 : min(wanted, length / kFewestEntries);
  }

  __device__ int first_of(int piece) const { return start + 1LL * length * piece / count; }

  __device__ int bucket_of(int piece, Csr a, Cutting cutting) const {
    const long long low = a.columns[first_of(piece)], high = a.columns[first_of(piece + 1) - 1];
    return (low + high) / 2 * cutting.buckets / cutting.cols;
  }
};

// `totals` gets the long rows, their entries, and the pieces in each bucket.
__global__ void count_pieces(Csr a, Cutting cutting, int* totals) {
  const CutRow cut(a, blockIdx.x * blockDim.x + threadIdx.x, cutting);
  if (!cut.count) return;
  atomicAdd(&totals[0], 1), atomicAdd(&totals[1], cut.length);
  for (int i = 0; i < cut.count; ++i) atomicAdd(&totals[2 + cut.bucket_of(i, a, cutting)], 1);
}

// `next` has the next long row, the next slot, and the next piece of each bucket. The atomics
// decide only when a piece is summed and where its sum waits, so the product repeats bit for bit.
__global__ void fill_pieces(Csr a, Cutting cutting, int* next, LongRow* long_rows, Piece* pieces) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const CutRow cut(a, row, cutting);
  if (!cut.count) return;
  const int slot = atomicAdd(&next[1], cut.count);
  long_rows[atomicAdd(&next[0], 1)] = {row, slot, slot + cut.count};
  for (int i = 0; i < cut.count; ++i) {
    const int place = atomicAdd(&next[2 + cut.bucket_of(i, a, cutting)], 1);
    pieces[place] = {cut.first_of(i), cut.first_of(i + 1), slot + i};
  }
}
