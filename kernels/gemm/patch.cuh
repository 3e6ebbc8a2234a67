// Reads a large matrix W once, straight into registers, one warp's patch at a time.
//
// A Patch type gives the patch's size as stored, kRows x kCols, and each lane's share of it:
// kChunks chunks of 16 bytes, of which chunk i starts at Patch::place(i).
#pragma once
#include "core/floats.cuh"
#include "core/matrix.cuh"
#include "core/prefetch.cuh"
#include "unaligned.cuh"

using Chunk = Vector<unsigned, 4>;

struct Place {
  int row, col;

  __device__ Place operator+(Place offset) const { return {row + offset.row, col + offset.col}; }
};

__device__ inline int lane_id() { return threadIdx.x % kWarpSize; }

// An ordinary load, for the small operand, which the L1 cache should keep.
template <typename T>
__device__ Chunk chunk_of(const Matrix<T>& matrix, Place place) {
  const auto values = matrix.chunk_or_zero(place.row, place.col);
  return reinterpret_cast<const Chunk&>(values);
}

// For data that is used once: it takes no room in the L1 cache. Zeros unless `valid`.
__device__ inline Chunk load_once_or_zero(const void* source, bool valid) {
  Chunk chunk{};
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %5, 0;"
      "  @p ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(chunk[0]), "+r"(chunk[1]), "+r"(chunk[2]), "+r"(chunk[3])
      : "l"(source), "r"(int(valid)));
  return chunk;
}

// This lane's share of the patch at `corner`, with zeros for whatever lies outside W.
template <typename Patch, bool kAligned, typename T>
__device__ void load_patch(Chunk (&chunks)[Patch::kChunks], const Matrix<T>& W, Place corner) {
  if constexpr (kAligned) {
#pragma unroll
    for (int i = 0; i < Patch::kChunks; ++i) {
      const auto [row, col] = corner + Patch::place(i);
      chunks[i] = load_once_or_zero(&W(row, col), W.contains(row, col));
    }
  } else if (corner.col > 0 && Patch::kCols + kPack<T> <= W.cols - corner.col) {
#pragma unroll
    for (int i = 0; i < Patch::kChunks; ++i) {
      const auto [row, col] = corner + Patch::place(i);
      const uint4 bits = load_unaligned(&W(min(row, W.rows - 1), col));
      chunks[i] = row < W.rows ? Chunk{bits.x, bits.y, bits.z, bits.w} : Chunk{};
    }
  } else {  // at either end of the rows, load_unaligned could reach outside the array
#pragma unroll
    for (int i = 0; i < Patch::kChunks; ++i) {
      const auto [row, col] = corner + Patch::place(i);
      Vector<T, kPack<T>> values;
#pragma unroll
      for (int j = 0; j < kPack<T>; ++j) values[j] = W.at_or_zero(row, col + j);
      chunks[i] = reinterpret_cast<const Chunk&>(values);
    }
  }
}

// Asks for the patch to be brought as far as the L2 cache, and does not wait.
template <typename Patch, typename T>
__device__ void prefetch_patch(const Matrix<T>& W, Place corner) {
  constexpr int kPiece = 64 / sizeof(T), kAcross = Patch::kCols / kPiece;
#pragma unroll
  for (int first = 0; first < Patch::kRows * kAcross; first += kWarpSize) {
    const int i = first + lane_id();
    const auto [row, col] = corner + Place{i / kAcross, i % kAcross * kPiece};
    if (W.contains(row, col)) prefetch_line(&W(row, col));
  }
}
