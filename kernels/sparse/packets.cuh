// How SpMV's rung 7 brings scattered elements of x to where their entries can find them.
#pragma once

// A share's base is a column, if it is not negative. Otherwise the share has 32-bit columns, and
// any base below kFar also names the packet from which its offsets count.
constexpr int kFar = -1;
__device__ constexpr int base_of_packet(int packet) { return kFar - 1 - packet; }
__device__ constexpr int packet_of_base(int base) { return kFar - 1 - base; }

// A packet is a cache line of elements, all from one slice of x and for one window of the path.
// These arrays have them slice by slice, and the workspace has them window by window.
struct Packets {
  static constexpr int kSize = 32;
  unsigned short* sources;  // where each element is in its slice
  int* targets;             // where each packet goes in the workspace
  const int* slice_starts;  // the first packet of each slice, and then the number of all
  int slices, slice_width;
};
