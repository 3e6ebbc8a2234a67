// Preparing SpMV's rung 7: a counting sort of each window's scattered entries, by slice of x.
// A block takes a window, share by share. A thread stands for an entry of the share, and a slice.
#include "core/scan.cuh"
#include "packets.cuh"
#include "path.cuh"

// The packets that go from one slice to one window. `first` counts from the slice's start.
struct Run {
  int first, count;
};

// Whether most of a share's gathers would each be a request of its own to L2, which serves 16
// floats at a time. A stencil in three dimensions reaches far too, but to few places.
template <int kLength>
__device__ bool is_scattered(int column, bool present, int entries) {
  __shared__ unsigned seen[kLength];
  seen[threadIdx.x] = 0;
  __syncthreads();
  const unsigned hash = __umulhi(column / 16 * 0x9e3779b1u, 32 * kLength), bit = 1u << hash % 32;
  const bool is_new = present && !(atomicOr(&seen[hash / 32], bit) & bit);
  return 4 * __syncthreads_count(is_new) > 3 * entries;
}

// Marks the scattered shares in `bases`. `totals` gets their entries, and each slice's packets.
template <int kLength, int kWindow>
__global__ void count_packets(Csr a, Path path, int* bases, int shares, int slices, int slice_width,
                              Run* runs, int* totals) {
  __shared__ int counts[kLength];
  const int slice = threadIdx.x;
  counts[slice] = 0;
  for (int share = blockIdx.x * kWindow; share < min((blockIdx.x + 1) * kWindow, shares); ++share) {
    if (bases[share] != kFar) continue;
    const int first = path.place(share * kLength).entry;
    const int entries = path.place((share + 1) * kLength).entry - first;
    const bool present = threadIdx.x < entries;
    const int column = present ? a.columns[first + threadIdx.x] : 0;
    if (!is_scattered<kLength>(column, present, entries)) continue;
    if (present) atomicAdd(&counts[column / slice_width], 1);
    if (threadIdx.x == 0) bases[share] = base_of_packet(0), atomicAdd(&totals[0], entries);
  }
  __syncthreads();
  if (slice >= slices) return;
  const int count = ceil_div(counts[slice], Packets::kSize);
  runs[blockIdx.x * slices + slice] = {atomicAdd(&totals[1 + slice], count), count};
}

// The atomics decide only where an element waits, so the product still repeats bit for bit.
template <int kLength, int kWindow>
__global__ void fill_packets(Csr a, Path path, int* bases, int shares, const Run* runs,
                             Packets packets, unsigned short* offsets, int* taken) {
  static_assert(kLength * (kWindow + Packets::kSize - 1) <= 1 << 16, "an offset has 16 bits");
  __shared__ int next_offset[kLength], shift[kLength], window_start;
  const int slice = threadIdx.x;
  Run run{};
  if (slice < packets.slices) {
    run = runs[blockIdx.x * packets.slices + slice];
    run.first += packets.slice_starts[slice];
  }
  const Prefix<int> in_window = block_prefix(run.count);
  next_offset[slice] = in_window.before * Packets::kSize;
  shift[slice] = run.first - in_window.before;
  if (threadIdx.x == 0) window_start = atomicAdd(taken, in_window.total);
  __syncthreads();
  for (int i = 0; i < run.count; ++i) {
    packets.targets[run.first + i] = window_start + in_window.before + i;
  }

  for (int share = blockIdx.x * kWindow; share < min((blockIdx.x + 1) * kWindow, shares); ++share) {
    if (bases[share] >= kFar) continue;
    __syncthreads();  // which also keeps a share's elements together in each run
    if (threadIdx.x == 0) bases[share] = base_of_packet(window_start);
    const int entry = path.place(share * kLength).entry + threadIdx.x;
    if (entry < path.place((share + 1) * kLength).entry) {
      const int column = a.columns[entry], its_slice = column / packets.slice_width;
      const int offset = atomicAdd(&next_offset[its_slice], 1);
      offsets[entry] = offset;
      packets.sources[1LL * shift[its_slice] * Packets::kSize + offset] =
          column % packets.slice_width;
    }
  }
}
