// Rung 3 for inputs that lie crosswise to the output, such as y in x + y.T. A block takes a tile.
// It reads those inputs down the tile's columns into shared memory, and then works along the rows.
//
// If the output's rows start off a sector, each row of the tile is moved left to the boundary
// before it. Stores are then aligned vectors at any width, and tiles meet between sectors.
#include "operands.cuh"

// The output is (outer, rows, between, cols), and a crosswise input is dense along `rows`.
struct TileExtents {
  int rows, between, cols;
  unsigned across, down;  // tiles
};

// Rows of the tile start on multiples of ALIGN elements. That is 1 if all the output's rows do.
template <int N, int ROWS, int COLS, int ALIGN, int THREADS>
struct CrosswiseTile {
  static constexpr int kWidth = N, kRows = ROWS, kThreads = THREADS;
  static constexpr int kMargin = ALIGN - 1, kColumns = kMargin + COLS;  // that some row may reach
  static constexpr int kTurns = ROWS * COLS / (N * THREADS);

  long long first, pitch;  // flat indices: where the top row starts, and from one row to the next
  int rows, cols, left;
  int row[kTurns], col[kTurns];  // of this thread's vectors
  bool whole[kTurns];            // whether each lies inside the array

  // Consecutive blocks go across, so those that run together write whole rows.
  template <typename Out>
  __device__ CrosswiseTile(TileExtents all, Out out)
      : pitch(1LL * all.between * all.cols), cols(all.cols) {
    const unsigned band = blockIdx.x / all.across, matrix = band / all.down;
    const int top = band % all.down * ROWS;
    first = (1LL * (matrix / all.between) * all.rows + top) * pitch;
    first += 1LL * (matrix % all.between) * cols;
    rows = min(all.rows - top, ROWS);
    left = blockIdx.x % all.across * COLS;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const unsigned place = (turn * THREADS + threadIdx.x) * N;
      row[turn] = place / COLS;
      col[turn] = left + place % COLS - past_boundary(out, row[turn]);
      whole[turn] = row[turn] < rows && col[turn] >= 0 && col[turn] + N <= cols;
    }
  }

  __device__ long long index(int row, int col) const { return first + row * pitch + col; }

  template <typename Out>
  __device__ int past_boundary(Out out, int row) const {
    return size_t(&out[index(row, 0)]) / sizeof(out[0]) % ALIGN;
  }
};

// An input that lies along the rows waits in registers. It does so as words: given 16-bit values,
// the compiler would take each load apart at once, and so wait for it before issuing the next.
template <typename Tile, typename In>
__device__ auto fetch(const Tile& tile, In in) {
  using Values = decltype(load<Tile::kWidth>(in, 0));
  Vector<unsigned, ceil_div(sizeof(Values), 4)> held[Tile::kTurns] = {};
#pragma unroll
  for (int turn = 0; turn < Tile::kTurns; ++turn) {
    if (!tile.whole[turn]) continue;
    const Values values = load<Tile::kWidth>(in, tile.index(tile.row[turn], tile.col[turn]));
    memcpy(&held[turn], &values, sizeof(values));
  }
  return [=](int turn) {
    Values values;
    memcpy(&values, &held[turn], sizeof(values));
    return values;
  };
}

// One that lies down the columns, in aligned runs of RUN. Each SLOT has its own shared memory.
template <int SLOT, int RUN, typename View>
struct Crosswise : View {
  long long row_stride;
};

template <typename Tile, int SLOT, int RUN, typename T, int kAxes, typename Index>
__device__ auto fetch(const Tile& tile, Crosswise<SLOT, RUN, Strided<T, kAxes, Index>> in) {
  constexpr int kLanes = Tile::kRows / RUN, kStep = Tile::kThreads / kLanes;
  constexpr int kLoads = ceil_div(Tile::kColumns, kStep), kColumns = kLoads * kStep;

  // Lanes store to neighbouring columns, and load from columns N apart. A word of padding after
  // each column, and one more after every N, spreads both over the banks.
  constexpr int N = Tile::kWidth, kWord = ceil_div(4, sizeof(T)), kPitch = Tile::kRows + kWord;
  __shared__ T staged[kColumns * kPitch + kColumns / N * kWord];
  const auto offset = [](unsigned column) { return column * kPitch + column / N * kWord; };

  // What lies outside the array is read from its edge instead, and never used.
  const int row = threadIdx.x % kLanes * RUN, column = threadIdx.x / kLanes;
  const int start = tile.left - Tile::kMargin, last = min(start + Tile::kColumns, tile.cols) - 1;
  const T* line = &in[tile.index(0, 0)] + min(row, tile.rows - RUN) * in.row_stride;
  Vector<T, RUN> runs[kLoads];
#pragma unroll
  for (int k = 0; k < kLoads; ++k) {
    const int col = max(min(start + column + k * kStep, last), 0);
    runs[k] = vector_at<RUN>(line[col * in.axes[0].stride]);
  }
  T* mine = staged + offset(column) + row;
#pragma unroll
  for (int k = 0; k < kLoads; ++k) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) mine[offset(k * kStep) + i] = runs[k][i];
  }

  return [=](int turn) {
    Vector<T, N> values;
#pragma unroll
    for (int j = 0; j < N; ++j)
      values[j] = staged[offset(tile.col[turn] - start + j) + tile.row[turn]];
    return values;
  };
}

// Each `fetched` gives an input's vector for a turn.
template <typename Tile, typename F, typename Out, typename... Fetched>
__device__ void store_vectors(const Tile& tile, F f, Out out, Fetched... fetched) {
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < Tile::kTurns; ++turn) {
    if (!tile.whole[turn]) continue;
    store(out, tile.index(tile.row[turn], tile.col[turn]), apply(f, fetched(turn)...));
  }
}

// The bounds leave registers for all of a thread's loads at once.
template <typename Tile, typename F, typename Out, typename... In>
__global__ void __launch_bounds__(Tile::kThreads, 1024 / Tile::kThreads)
    elementwise_tiles(TileExtents all, F f, Out out, In... in) {
  constexpr int N = Tile::kWidth;
  const Tile tile(all, out);
  store_vectors(tile, f, out, fetch(tile, in)...);

  // Each row has a head and a tail, which the first tile across takes one element at a time.
  if (tile.left > 0 || Tile::kMargin == 0) return;
  for (int place = threadIdx.x; place < tile.rows * 2 * N; place += Tile::kThreads) {
    const int row = place / (2 * N), j = place % (2 * N);
    const int head = -tile.past_boundary(out, row) & (N - 1), tail = (tile.cols - head) % N;
    const long long i = tile.index(row, j < head ? j : tile.cols - tail + (j - head));
    if (j < head + tail) out[i] = f(widen(in[i])...);
  }
}
