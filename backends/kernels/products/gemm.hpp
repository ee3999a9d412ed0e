// c (m, n) = a (m, k) · b (k, n). A block computes one tile of one matrix over one split of k.
// A factor's layout only changes where each thread loads and stores, so it is a run-time choice.
#pragma once

#include "kernels/products/accumulator.hpp"

namespace ct::kernels {

template <class Tile>
CT_INLINE MatrixReader<Tile> read_factor(const Factor& factor, Division matrix, const Share& share,
                                         int first_line, int lines) {
  const float* first = factor.values + matrix.quotient * factor.outer_stride +
                       matrix.remainder * factor.inner_stride + first_line * factor.line_stride +
                       share.first_depth * factor.depth_stride;
  return {first, factor.line_stride, factor.depth_stride, factor.along_depth != 0,
          lines, share.depth};
}

// The same pointers, in a thread's own registers.
CT_INLINE Trained pinned(const Trained& array) {
  constexpr int kWords = sizeof(Trained) / sizeof(int);
  struct Words {
    int at[kWords];
  };
  Words words = bit_cast<Words>(array);
  CT_EACH(i, kWords) words.at[i] = device::pinned(words.at[i]);
  return bit_cast<Trained>(words);
}

template <class Tile>
CT_INLINE void product(const GemmParameters& p, u32 block) {
  const Share share = take_share<Tile>(p.grid, block);
  const Division matrix = divide(share.matrix, p.inner);
  auto a = read_factor<Tile>(p.a, matrix, share, share.first_row, share.rows);
  auto b = read_factor<Tile>(p.b, matrix, share, share.first_column, share.columns);

  Accumulator<Tile> sums(p.destination.column_sums.values && share.first_row == 0);
  sums.multiply(share.depth, a.berth, b.berth, [&](auto& left, auto& right) {
    a.fetch(left);
    b.fetch(right);
  });

  // A scalar tile has code for two widths of results, and would spill scalar registers.
  constexpr bool kPins = device::kHasScalarRegisters && Tile::kWidth == 1;
  Destination moved = p.destination;
  if constexpr (kPins) {
    moved.matrix = pinned(moved.matrix);
    moved.column_sums = pinned(moved.column_sums);
  }
  const Writer<Honours::optimizer> writer(kPins ? moved : p.destination);
  const i64 corner = share.split_offset + matrix.quotient * p.c_strides.outer +
                     matrix.remainder * p.c_strides.inner + share.first_row * p.c_strides.row +
                     share.first_column;
  sums.drain(share, writer, share.first_column,
             [&](int row) { return corner + row * p.c_strides.row; });
  sums.drain_column_sums(share, writer, share.split_offset + share.first_column);
}

}  // namespace ct::kernels
