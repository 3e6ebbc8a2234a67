// Rung 5: each warp has a ring of kStages tiles, so its loads never stop: while it uses one tile,
// the others are on their way. The ring is the warp's own, and needs no barrier of the block.
#include "warp_decoder.cuh"

// The block takes in a stretch of its share's keys, and leaves its warps' results in `memory`.
template <typename T, int D, int kWarps, int kStages>
__device__ void attend(Share<T, kTile>& share, Stretch stretch,
                       DecoderMemory<T, D, kWarps, kStages>& memory) {
  constexpr int kStep = kWarps * kTile;
  const int warp = threadIdx.x / kWarpSize;
  const int start = stretch.begin + warp * kTile;
  auto& ring = memory.tiles[warp];

  // One group for each turn, even past the end, so that the count in the wait stays right.
  auto fetch = [&](unsigned turn) {
    const int first = start + turn * kStep;
    auto& tile = ring[turn % kStages];
    if (first < stretch.end) {
      tile.fetch(share, first, share.find(tile.position(first)));
    }
    cp_async_commit();
  };

  for (int turn = 0; turn < kStages - 1; ++turn) fetch(turn);
  WarpDecoder<T, D> decoder(share);
  for (int turn = 0, first = start; first < stretch.end; ++turn, first += kStep) {
    fetch(turn + kStages - 1);
    cp_async_wait<kStages - 1>();
    __syncwarp();  // every lane's copies have landed
    decoder.add(ring[turn % kStages], first);
    __syncwarp();  // and no lane still reads them
  }

  decoder.publish(memory.parts, share.rows);
}

template <typename T, int D, int kWarps, int kStages>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    decode_pipelined(const __grid_constant__ Decoding<T> problem) {
  auto& memory = dynamic_shared<DecoderMemory<T, D, kWarps, kStages>>();
  Share<T, kTile> share(problem);
  share.begin();
  attend(share, stretch_of(share.length, kWarps * kTile), memory);
  share.finish(memory.parts);
}
