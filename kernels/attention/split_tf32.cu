// split_mma.cu for float32. Tensor cores take only 11 bits of a float, so each is cut in two, and
// each product is made of three (see tf32_product.cuh). A warp has 16 rows.
#include "float_tile.cuh"
#include "tf32_product.cuh"

template <int BM, int BN, int D>
__global__ void __launch_bounds__(BM / 16 * kWarpSize, 128 / BM)
    attention_split_tf32(const __grid_constant__ SplitAttention<float> problem) {
  constexpr int kThreads = BM / 16 * kWarpSize, kBands = D / 32;  // of the output's columns
  struct Shared {
    FloatTile<BM, D> Qs;
    FloatTile<BN, D> Ks, Vs;
  };
  auto& [Qs, Ks, Vs] = dynamic_shared<Shared>();
  const Split<float, BM, BN> split(problem);
  const Matrix<float> K = problem.whole.k(split.batch, split.kv_head);
  const Matrix<float> V = problem.whole.v(split.batch, split.kv_head);
  const unsigned lane = threadIdx.x % kWarpSize, g = lane / 4, q = lane % 4;
  const unsigned top = threadIdx.x / kWarpSize * 16;
  auto fetch = [&](FloatTile<BN, D>& tile, const Matrix<float>& head, int key) {
    tile.template copy<kThreads>(head.rows - key, K.cols, [&](int r) { return &head(key + r, 0); });
  };

  fetch(Ks, K, split.begin);
  Qs.template copy<kThreads>(split.rows - split.first, K.cols,
                             [&](int r) { return split.row_in(problem.whole.q, split.first + r); });
  Floats<4> out[kBands][4] = {};
  OnlineSoftmax softmax;
  await_copies();

  for (int key = split.begin; key < split.end; key += BN) {
    fetch(Vs, V, key);

    // scores = Q Kᵀ.
    Tf32Sums products[BN / 8];
#pragma unroll
    for (int d = 0; d < D; d += 8) {
      const Halves<4> queries = ldmatrix_floats(&Qs.values[top + lane % 16][d + lane / 16 * 4]);
#pragma unroll
      for (int n = 0; n < BN; n += 16) {
        const Floats<4> keys =
            ldmatrix_floats(&Ks.values[n + lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * 4]);
        products[n / 8].add_product(queries, Floats<2>{keys[0], keys[1]});
        products[n / 8 + 1].add_product(queries, Floats<2>{keys[2], keys[3]});
      }
    }
    await_copies();
    if (key + BN < split.end) fetch(Ks, K, key + BN);

    float scores[BN / 2];
#pragma unroll
    for (int i = 0; i < BN / 2; ++i) scores[i] = products[i / 4][i % 4];
    if (key + BN > split.mask.end(split.first + top))
      apply_mask(scores, split.mask, split.first + top, key);
    const RowFactors fade = softmax.update(scores, split.scale);

    // out += weights V. A sum may take its terms in any order, so a lane offers the weights that it
    // has, of the keys 2q and 2q + 1, where mma expects q and q + 4. Product c makes the band's
    // columns c, c + 4, and so on, so that one load serves all four.
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      Tf32Sums sums[4];  // afresh for each tile, or their roundings would pile up
#pragma unroll
      for (int k = 0; k < BN; k += 8) {
        const float* mine = scores + k / 2;
        const Halves<4> weights = Floats<4>{mine[0], mine[2], mine[1], mine[3]};
        const Floats<4> even = Vs.chunk(k + 2 * q, 32 * band + 4 * g);
        const Floats<4> odd = Vs.chunk(k + 2 * q + 1, 32 * band + 4 * g);
#pragma unroll
        for (int c = 0; c < 4; ++c) sums[c].add_product(weights, Floats<2>{even[c], odd[c]});
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int c = 0; c < 4; ++c)
          out[band][i][c] = out[band][i][c] * fade.of_row[row_of(i)] + sums[c][i];
    }
    await_copies();
  }

  softmax.finish();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int r = row_of(i), row = split.first + top + g + 8 * r;
    const Summary summary = {fmaxf(softmax.max[r] * split.scale, kLowest), softmax.sum[r]};
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      store_chunk(split, row, 32 * band + 4 * (2 * q + i % 2), out[band][i], summary);
  }
}
