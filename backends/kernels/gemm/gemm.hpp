// c (m, n) = a (m, k) · b (k, n). A block computes one tile of one matrix over one split of k.
// An operand's layout only changes where each thread loads and stores, so it is a run-time choice.
#pragma once

#include "kernels/gemm/accumulator.hpp"

namespace ct::kernels {

template <class Tile, int kLines>
CT_INLINE typename Tile::template Reader<kLines> read_operand(const GemmOperand& operand,
                                                              Division matrix,
                                                              const BlockTile& tile, int first_line,
                                                              int lines) {
  const auto* first = reinterpret_cast<const typename Tile::Element*>(operand.values) +
                      matrix.quotient * operand.outer_stride +
                      matrix.remainder * operand.inner_stride + first_line * operand.line_stride +
                      tile.first_k * operand.k_stride;
  return {first, operand.line_stride, operand.k_stride, operand.k_major != 0, lines, tile.k};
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
CT_INLINE void tiled_gemm(const GemmParameters& p, u32 block) {
  const BlockTile tile = block_tile_of<Tile>(p.grid, block);
  const Division matrix = divide(tile.matrix, p.inner);
  auto a = read_operand<Tile, Tile::kRows>(p.a, matrix, tile, tile.first_row, tile.rows);
  auto b = read_operand<Tile, Tile::kColumns>(p.b, matrix, tile, tile.first_column, tile.columns);

  typename Tile::Sums sums(p.destination.column_sums.values && tile.first_row == 0);
  sums.multiply(tile.k, a.load_at, b.load_at, [&](auto&& left, auto&& right) {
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
  constexpr Honours kHonours =
      Tile::kDType == DType::float32 ? Honours::optimizer : Honours::epilogue;
  const Writer<kHonours> writer(kPins ? moved : p.destination, result_dtype<Tile>(p.destination));
  const i64 corner = tile.split_offset + matrix.quotient * p.c_strides.outer +
                     matrix.remainder * p.c_strides.inner + tile.first_row * p.c_strides.row +
                     tile.first_column;
  sums.store(tile, writer, tile.first_column,
             [&](int row) { return corner + row * p.c_strides.row; });
  sums.store_column_sums(tile, writer, tile.split_offset + tile.first_column);
}

}  // namespace ct::kernels

// clang-format off
CT_TILED_ENTRY(ct_gemm_128x128,                256, GemmParameters,        128, 128, 16,  8, 8,  4)
CT_TILED_ENTRY(ct_gemm_64x64,                  128, GemmParameters,         64,  64, 16,  8, 4,  4)
CT_TILED_ENTRY(ct_gemm_64x64_sliced,           256, GemmParameters,         64,  64, 32,  8, 4,  4)
CT_TILED_ENTRY(ct_gemm_32x32,                   64, GemmParameters,         32,  32, 16,  4, 4,  4)
CT_TILED_ENTRY(ct_gemm_32x32_sliced,           256, GemmParameters,         32,  32, 32,  4, 4,  4)
CT_TILED_ENTRY(ct_gemm_16x16,                  256, GemmParameters,         16,  16, 64,  4, 4,  4)
CT_TILED_ENTRY(ct_gemm_128x128_scalar,         256, GemmParameters,        128, 128,  8,  8, 8,  1)
CT_TILED_ENTRY(ct_gemm_64x64_scalar,           128, GemmParameters,         64,  64,  8,  8, 4,  1)
CT_TILED_ENTRY(ct_gemm_32x32_scalar,            64, GemmParameters,         32,  32,  8,  4, 4,  1)
CT_TILED_ENTRY(ct_gemm_16x16_scalar,           256, GemmParameters,         16,  16, 32,  4, 4,  1)
// clang-format on
