// GEMM and the three directions of convolution, as implicit GEMMs, on matrix cores. The kernels of
// kernels/gemm/ find the block's tile and place its results; these are their 16-bit readers.
//
// Each group's channels are a multiple of 8, so a chunk never straddles two taps. Where they are
// not, the host first pads a copy.
#pragma once

#include "kernels/gemm/conv.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/matrix/accumulator.hpp"

#if CT_MATRIX_FLOAT16
namespace ct::kernels {

CT_INLINE Source window_chunk(const ConvImages& images, const Reach& a, const Reach& b) {
  const bool is_inside = (a.y + b.y < u32(images.height.source_extent)) &
                         (a.x + b.x < u32(images.width.source_extent));
  return {reinterpret_cast<const u16*>(images.source) + (is_inside ? a.offset + b.offset : 0),
          is_inside ? 8 : 0};
}

template <class Tile>
CT_INLINE void multiply_windows(MatrixAccumulator<Tile>& sums, const ConvParameters& p,
                                const BlockTile& tile, const Reach& origin, u32 first_weight,
                                const Divisor& taps_across) {
  using Left = ChunkLayout<Tile, Tile::kRows>;
  using Right = ChunkLayout<Tile, Tile::kColumns>;
  const ConvImages& images = p.images;
  const Left left(true);
  const Right right(p.backward);
  Reach lines[Left::kLoads];
  CT_EACH(load, Left::kLoads) {
    const int line = left.row + load * left.row_step;
    const Digits at =
        digits_of(tile.first_row + line, images.height.positions, images.width.positions);
    lines[load] = shifted(position_reach(images, at), origin, line < tile.rows);
  }
  Odometer tap(tile.first_k + left.column, Tile::kStepK, taps_across, images.group_channels);
  // A row of the weights is a k going forward. Going backward it is a line, and the thread's
  // column is the tap of its windows.
  const u32 first = first_weight + (p.backward ? (tile.first_column + right.row) * p.weight_pitch
                                               : tile.first_column + right.column);
  int done = 0;
  sums.multiply(tile.k, left, right, [&](auto left_sink, auto right_sink) {
    const bool has_tap = done + left.column < tile.k;
    const Reach reach = shifted(tap_reach(images, tap.digits), {}, has_tap);
    CT_EACH(load, Left::kLoads) left_sink(load, window_chunk(images, lines[load], reach));
    const u32 offset = p.backward ? backward_weight(images, tap.digits)
                                  : (tile.first_k + done + right.row) * p.weight_pitch;
    const int rows = p.backward ? (has_tap ? tile.columns : 0)
                                : (right.column < tile.columns ? tile.k - done : 0);
    CT_EACH(load, Right::kLoads) {
      const int row = load * right.row_step;
      const u16* weights = reinterpret_cast<const u16*>(p.weights);
      right_sink(load, Source{weights + (first + offset + row * p.weight_pitch),
                              right.row + row < rows ? 8 : 0});
    }
    tap.advance();
    done += Tile::kStepK;
  });
}

template <class Tile>
CT_INLINE void multiply_gradients(MatrixAccumulator<Tile>& sums, const ConvWeightsParameters& p,
                                  const BlockTile& tile, const Reach& origin, i64 first_gradient) {
  using Left = ChunkLayout<Tile, Tile::kRows>;
  const ConvImages& images = p.images;
  const Left left(false);
  ChunkReader<Tile, Tile::kColumns> gradient(
      reinterpret_cast<const u16*>(p.gradient) + first_gradient, 1, p.gradient_pitch, false,
      (tile.columns + 7) / 8 * 8, tile.k);
  const Digits tap =
      digits_of(tile.first_row + left.column, images.width.phases[0].taps, images.group_channels);
  const Reach line = shifted(tap_reach(images, tap), origin, left.column < tile.rows);
  Odometer position(tile.first_k + left.row, left.row_step, images.height.positions,
                    images.width.positions);
  int k_left = tile.k - left.row;
  sums.multiply(tile.k, left, gradient.load_at, [&](auto left_sink, auto right_sink) {
    CT_EACH(load, Left::kLoads) {
      const Reach reach = shifted(position_reach(images, position.digits), {}, k_left > 0);
      left_sink(load, window_chunk(images, line, reach));
      position.advance();
      k_left -= left.row_step;
    }
    gradient.fetch(right_sink);
  });
}

}  // namespace ct::kernels

// clang-format off
CT_MATRIX_ENTRY(ct_gemm_128x128_f16,          256, GemmParameters,        128, 128,  32, 64, 32, 8, DType::float16)
CT_MATRIX_ENTRY(ct_gemm_64x64_f16,            128, GemmParameters,         64,  64,  64, 32, 32, 8, DType::float16)
CT_MATRIX_ENTRY(ct_gemm_32x32_f16,            128, GemmParameters,         32,  32, 128, 16, 16, 8, DType::float16)
CT_MATRIX_ENTRY(ct_conv_128x128_f16,          256, ConvParameters,        128, 128,  32, 64, 32, 8, DType::float16)
CT_MATRIX_ENTRY(ct_conv_128x64_f16,           128, ConvParameters,        128,  64,  32, 64, 32, 8, DType::float16)
CT_MATRIX_ENTRY(ct_conv_weights_128x128_f16,  256, ConvWeightsParameters, 128, 128,  32, 64, 32, 8, DType::float16)
CT_MATRIX_ENTRY(ct_conv_weights_64x64_f16,    128, ConvWeightsParameters,  64,  64,  64, 32, 32, 8, DType::float16)
#if CT_MATRIX_BFLOAT16
CT_MATRIX_ENTRY(ct_gemm_128x128_bf16,         256, GemmParameters,        128, 128,  32, 64, 32, 8, DType::bfloat16)
CT_MATRIX_ENTRY(ct_gemm_64x64_bf16,           128, GemmParameters,         64,  64,  64, 32, 32, 8, DType::bfloat16)
CT_MATRIX_ENTRY(ct_gemm_32x32_bf16,           128, GemmParameters,         32,  32, 128, 16, 16, 8, DType::bfloat16)
CT_MATRIX_ENTRY(ct_conv_128x128_bf16,         256, ConvParameters,        128, 128,  32, 64, 32, 8, DType::bfloat16)
CT_MATRIX_ENTRY(ct_conv_128x64_bf16,          128, ConvParameters,        128,  64,  32, 64, 32, 8, DType::bfloat16)
CT_MATRIX_ENTRY(ct_conv_weights_128x128_bf16, 256, ConvWeightsParameters, 128, 128,  32, 64, 32, 8, DType::bfloat16)
CT_MATRIX_ENTRY(ct_conv_weights_64x64_bf16,   128, ConvWeightsParameters,  64,  64,  64, 32, 32, 8, DType::bfloat16)
#endif
// clang-format on
#endif
