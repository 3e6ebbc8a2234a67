// Rung 7: L2 serves scattered gathers slowly, so a first pass makes them in shared memory, which
// holds one slice of x at a time. It leaves each share's elements close together in a workspace,
// where the second pass, which is rung 6, finds them by 16-bit offsets.
#include "share.cuh"
#include "sparse/packets.cuh"
#include "sparse/residence.cuh"

// Every block takes as many packets as any other, whichever slices those are of.
template <int kSliceWidth, int kThreads, int kBatch>
__global__ void __launch_bounds__(kThreads, 1)
    gather_packets(Packets packets, const float* x, int cols, float4* gathered) {
  constexpr int kQuads = Packets::kSize / 4;  // a thread moves four elements at a time
  extern __shared__ float held[];
  let_next_kernel_start();
  // No kernel changes the packets, so they may be read before the wait.
  const int* starts = packets.slice_starts;
  const long long all = starts[packets.slices];
  const int begin = all * blockIdx.x / gridDim.x, end = all * (blockIdx.x + 1) / gridDim.x;
  int slice = __syncthreads_count(threadIdx.x < packets.slices && starts[threadIdx.x + 1] <= begin);
  wait_for_previous_kernel();

  for (int first = begin, last; first < end; first = last, ++slice) {
    last = min(starts[slice + 1], end);
    if (first == last) continue;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSliceWidth; i += kThreads) {
      held[i + threadIdx.x] = x[min(slice * kSliceWidth + i + int(threadIdx.x), cols - 1)];
    }
    __syncthreads();

    for (int quad = first * kQuads + threadIdx.x; quad < last * kQuads; quad += kBatch * kThreads) {
      ushort4 from[kBatch];
      int to[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const unsigned mine = min(quad + i * kThreads, last * kQuads - 1);
        from[i] = __ldcs(reinterpret_cast<const ushort4*>(packets.sources) + mine);
        to[i] = __ldcs(packets.targets + mine / kQuads) * kQuads + mine % kQuads;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float4 four{held[from[i].x], held[from[i].y], held[from[i].z], held[from[i].w]};
        if (quad + i * kThreads < last * kQuads) gathered[to[i]] = four;
      }
    }
  }
}

template <int kThreads, int kSteps>
__global__ void __maxnreg__(kRegistersWhenFull)
    spmv_two_pass(Csr a, Path path, const int* bases, const unsigned short* offsets,
                  const float* gathered, const float* x, float* y, float* carries) {
  __shared__ float slots[Share<kThreads, kSteps>::kSlots];
  let_next_kernel_start();
  wait_for_previous_kernel();
  const Share<kThreads, kSteps> share(path);
  if (const int base = bases[blockIdx.x]; base == kFar) {
    share.multiply(a.values, a.columns, 0, x, slots);
  } else {
    x = base >= 0 ? x + base : gathered + size_t(packet_of_base(base)) * Packets::kSize;
    share.multiply(a.values, offsets, 0, x, slots);
  }
  share.sum_rows(slots, a.rows, y, carries);
}
