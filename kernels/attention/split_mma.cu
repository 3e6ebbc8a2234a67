// Rung 4's loop, over one split of the keys (see split.cuh).
#include "split.cuh"
#include "tile_copy.cuh"

template <typename T, int BM, int BN, int D>
__global__ void __launch_bounds__(BM / 16 * kWarpSize)
    attention_split_mma(const __grid_constant__ SplitAttention<T> problem) {
  constexpr int kThreads = BM / 16 * kWarpSize;
  auto& tiles = dynamic_shared<AttentionTiles<T, BM, BN, D, D>>();
  const Split<T, BM, BN> split(problem);
  const Matrix<T> K = problem.whole.k(split.batch, split.kv_head);
  const Matrix<T> V = problem.whole.v(split.batch, split.kv_head);
  WarpAttention<T, BM, BN, 16, D, D> warp{tiles};

  copy_tile<kThreads>(tiles.Ks, K, split.begin);
  split.template copy_queries<16, D>(tiles.Qs, warp.y);
  await_copies();
  for (int key = split.begin; key < split.end; key += BN) {
    copy_tile<kThreads>(tiles.Vs, V, key);
    warp.score();
    await_copies();
    if (key + BN < split.end) copy_tile<kThreads>(tiles.Ks, K, key + BN);
    warp.template weigh</* kLazy: */ true>(split.mask, split.scale, split.first, key);
    warp.add_values();
    await_copies();
  }
  split.store(warp.out[0], warp.softmax[0], warp.y);
}
