// A stage of Hopper's pipeline (core/stage.cuh) that holds 8-bit values. It is filled as if they
// were 16-bit values, so BK and every k here count pairs. Only the multiplication is new.
#pragma once
#include "core/stage.cuh"
#include "core/wgmma_8bit.cuh"
#include "gemm/any_width.cuh"

template <typename TA, typename TB, int BM, int BN, int kBlocks>
struct ByteStage : Stage<Pair, Major::K, Major::K, BM, BN, kBlocks> {
  // Starts one group of wgmmas for a warpgroup's 64 rows, and 2 * kCount columns from `col` on.
  template <int kCount>
  __device__ void multiply(SumOf<TA> (&sums)[kCount], int warpgroup, bool first,
                           int col = 0) const {
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < BK; k += 16)
      wgmma_8bit<TA, TB, 2 * kCount>(sums, this->As.descriptor(warpgroup, k), b_descriptor(col, k),
                                     !first || k > 0);
    wgmma_commit();
  }

  __device__ unsigned long long b_descriptor(int col, int k) const {
    if constexpr (BN % 64 == 0) {
      return this->Bs.descriptor(col / 64, k);
    } else {  // one tall panel, with a row of BK pairs for each column
      return this->Bs.descriptor(0, BK * col + k);
    }
  }
};
