// Winograd's F(M x M, 3 x 3) makes a tile of M x M outputs with (M + 2)^2 multiplications for each
// channel, and not 9 M^2. These are its transforms, and the numbering of its tiles.
#pragma once
#include "divisor.cuh"

template <int N>
struct Line {
  float values[N];
  __device__ float& operator[](int i) { return values[i]; }
};

// In one dimension, of_sums(of_pixels(d) * of_taps(f)) is the convolution of d with f.
template <int M>
struct Winograd;

template <>
struct Winograd<2> {
  __device__ static Line<4> of_pixels(Line<4> d) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  }
  __device__ static Line<4> of_taps(Line<3> f) {
    return {f[0], (f[0] + f[2] + f[1]) / 2, (f[0] + f[2] - f[1]) / 2, f[2]};
  }
  __device__ static Line<2> of_sums(Line<4> m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
};

// The filter is a polynomial, and is evaluated at 0, a, -a, b, -b and infinity. These a and b leave
// half the rounding error of the usual 1 and 2.
template <>
struct Winograd<4> {
  static constexpr float a = 0.75f, b = 1.5f, aa = a * a, bb = b * b;

  __device__ static Line<6> of_pixels(Line<6> d) {
    const float even_a = d[4] - bb * d[2], odd_a = a * (d[3] - bb * d[1]);
    const float even_b = d[4] - aa * d[2], odd_b = b * (d[3] - aa * d[1]);
    auto end = [&](int i) { return aa * bb * d[i] - (aa + bb) * d[i + 2] + d[i + 4]; };
    return {end(0), even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, end(1)};
  }
  __device__ static Line<6> of_taps(Line<3> f) {
    constexpr float of_0 = 1 / (aa * bb), of_a = 0.5f / (aa * (aa - bb)),
                    of_b = 0.5f / (bb * (bb - aa));
    auto at = [&](float point) { return f[0] + point * (f[1] + point * f[2]); };
    return {f[0] * of_0, at(a) * of_a, at(-a) * of_a, at(b) * of_b, at(-b) * of_b, f[2]};
  }
  __device__ static Line<4> of_sums(Line<6> m) {
    const float even_a = m[1] + m[2], odd_a = a * (m[1] - m[2]);
    const float even_b = m[3] + m[4], odd_b = b * (m[3] - m[4]);
    return {m[0] + even_a + even_b, odd_a + odd_b, aa * even_a + bb * even_b,
            aa * odd_a + bb * odd_b + m[5]};
  }
};

// In two, a square of values is turned along its rows, and then along its columns.
template <int kIn, int kOut, typename Read, typename Write>
__device__ void transform(Line<kOut> (*turn)(Line<kIn>), Read read, Write write) {
  Line<kOut> rows[kIn];
  Line<kIn> line;
#pragma unroll
  for (int i = 0; i < kIn; ++i) {
    for (int j = 0; j < kIn; ++j) line[j] = read(i, j);
    rows[i] = turn(line);
  }
#pragma unroll
  for (int j = 0; j < kOut; ++j) {
    for (int i = 0; i < kIn; ++i) line[i] = rows[i][j];
    Line<kOut> column = turn(line);
    for (int i = 0; i < kOut; ++i) write(i, j, column[i]);
  }
}

// One place in each of the (M + 2)^2 matrices, which have `count` values each.
template <int M, typename T>
struct Points {
  T* first;
  long long count;

  __device__ T& operator()(int i, int j) const { return first[(i * (M + 2) + j) * count]; }
  __device__ void operator()(int i, int j, float value) const { (*this)(i, j) = value; }
};

struct Place {
  int image, channel, top, left;  // of the outputs
};

// Numbers the channels of all tiles, by their place in each matrix. The matrices are
// (tile, channel) if the images have their channels last, and otherwise (channel, tile).
template <int M, bool kChannelsLast>
struct Tiles {
  int count;  // of values in one matrix
  Divisor inner, down, across;

  __device__ Place operator[](int index) const {
    const auto [row, col] = inner.split(index);
    const auto [rows, j] = across.split(kChannelsLast ? row : col);
    const auto [image, i] = down.split(rows);
    return {image, kChannelsLast ? col : row, M * i, M * j};
  }
};
