// Rung 6: a block also asks L2 to fetch a later block's tile. That block then gets its data
// promptly, and so does not hold up all those that wait for its total.
#include "board.cuh"
#include "tile.cuh"

template <typename T, int kRounds, int kThreads, int kWindow, int kSpacing, int kAhead>
__global__ void __launch_bounds__(kThreads)
    scan_prefetch(Lines<T> lines, unsigned tiles_per_line, unsigned long long* counter,
                  unsigned long long* words) {
  const unsigned ticket = take_ticket(counter);
  const unsigned line = ticket / tiles_per_line, index = ticket % tiles_per_line;
  const Board<SumOf<T>, kWindow, kSpacing> board{words + kSpacing * (ticket - index)};
  if (threadIdx.x == 0) {
    constexpr long long kLength = Tile<T, kRounds, kThreads>::kLength;
    const unsigned later = ticket + kAhead;
    lines.prefetch(later / tiles_per_line * lines.length + later % tiles_per_line * kLength,
                   kLength);
  }
  const Tile<T, kRounds, kThreads> tile(lines, line, index);
  tile.store_scan(board.exchange(index, tile.total));
}
