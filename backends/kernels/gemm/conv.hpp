// Convolution as an implicit GEMM: the left operand, the im2col matrix, is gathered as it is read.
//
//                    rows              K                 columns
//   forward          output positions  tap, in channel   out channel
//   data gradient    input positions   tap, out channel  in channel
//   weight gradient  tap, in channel   output positions  out channel
//
// Each group, and each phase of a data gradient, is a matrix of its own.
#pragma once

#include "kernels/gemm/accumulator.hpp"

namespace ct::kernels {

// `array + offset`, within 4 GiB. Some GPUs add a 32-bit count of bytes as part of the load.
CT_INLINE const float* nearby(const float* array, u32 offset) {
  return reinterpret_cast<const float*>(reinterpret_cast<const char*>(array) + offset * 4);
}

// A number in three digits: (image, y, x) for a position, (y, x, channel) for a tap.
struct Digits {
  u32 high;
  u32 middle;
  u32 low;
};

CT_INLINE Digits digits_of(u32 number, const Divisor& middle_radix, const Divisor& low_radix) {
  const Division low = divide(number, low_radix);
  const Division middle = divide(low.quotient, middle_radix);
  return {middle.quotient, middle.remainder, low.remainder};
}

// Follows K from step to step by adding with carries, so the main loop never divides.
class Odometer {
 public:
  Digits digits;

  CT_INLINE Odometer(u32 start, u32 step, const Divisor& middle_radix, const Divisor& low_radix)
      : digits(digits_of(start, middle_radix, low_radix)),
        step_(digits_of(step, middle_radix, low_radix)),
        middle_radix_(middle_radix.value),
        low_radix_(low_radix.value) {}

  CT_INLINE void advance() {
    digits.low += step_.low;
    const bool low_carry = digits.low >= low_radix_;
    digits.low -= low_carry ? low_radix_ : 0;
    digits.middle += step_.middle + low_carry;
    const bool middle_carry = digits.middle >= middle_radix_;
    digits.middle -= middle_carry ? middle_radix_ : 0;
    digits.high += step_.high + middle_carry;
  }

 private:
  const Digits step_;
  const u32 middle_radix_;
  const u32 low_radix_;
};

// A position's or a tap's part in the place of a source element. The two parts add, modulo 2^32.
struct Reach {
  u32 y;
  u32 x;
  u32 offset;
};

CT_INLINE Reach reach_of(const ConvImages& images, u32 image, u32 y, u32 x, u32 channel) {
  const u32 cell = (image * images.height.source_extent + y) * images.width.source_extent + x;
  return {y, x, cell * images.source_channels + channel};
}

CT_INLINE Reach position_reach(const ConvImages& images, const Digits& position) {
  return reach_of(images, position.high, position.middle * images.height.position_step,
                  position.low * images.width.position_step, 0);
}

CT_INLINE Reach tap_reach(const ConvImages& images, const Digits& tap) {
  return reach_of(images, 0, tap.high * images.height.tap_step, tap.middle * images.width.tap_step,
                  tap.low);
}

// A part with `origin` added, or if it does not exist, one that is outside from anywhere.
CT_INLINE Reach shifted(const Reach& reach, const Reach& origin, bool exists) {
  constexpr u32 kOutside = 2 * kMaxAxisSpan;
  return {exists ? reach.y + origin.y : kOutside, reach.x + origin.x, reach.offset + origin.offset};
}

// Where a data gradient finds the weights of a tap and an out channel.
CT_INLINE u32 backward_weight(const ConvImages& images, const Digits& tap) {
  return tap.high * images.height.weight_step + tap.middle * images.width.weight_step + tap.low;
}

// Gathers the windows. A thread's lines keep their Reach, and its K brings a new one each step.
template <class Tile>
class WindowReader {
 public:
  // `line_reach(row)` gives a row's part, and `origin` is added to it.
  template <class LineReach>
  CT_INLINE WindowReader(const ConvImages& images, const BlockTile& tile,
                         const LoadCoordinate& load_at, const Reach& origin, LineReach line_reach)
      : images_(images), k_left_(tile.k - load_at.k) {
    CT_EACH(load, kLoads) {
      const int line = load_at.line + load * Tile::kLineStep;
      lines_[load] = shifted(line_reach(u32(tile.first_row) + line), origin, line < tile.rows);
    }
  }

  CT_INLINE void fetch(Panel<Tile, Tile::kRows>& panel, Reach reach) {
    reach = shifted(reach, {}, k_left_ > 0);
    CT_EACH(load, kLoads) {
      const Reach& line = lines_[load];
      panel.vectors[load] = {};
      if ((line.y + reach.y < u32(images_.height.source_extent)) &
          (line.x + reach.x < u32(images_.width.source_extent))) {
        panel.vectors[load] =
            load_vector<Tile::kWidth>(nearby(images_.source, line.offset + reach.offset));
      }
    }
    k_left_ -= Tile::kStepK;
  }

 private:
  static constexpr int kLoads = Panel<Tile, Tile::kRows>::kLoads;

  const ConvImages& images_;
  int k_left_;
  Reach lines_[kLoads];
};

// Reads the weights: across out channels going forward, and along them for the data gradient,
// where a thread's K is the same as in its windows.
template <class Tile>
class WeightReader {
 public:
  const LoadCoordinate load_at;

  CT_INLINE WeightReader(const ConvParameters& p, const BlockTile& tile, u32 first_weight)
      : load_at(load_coordinate<Tile>(p.backward)),
        p_(p),
        line_stride_(p.backward ? p.weight_pitch : 1),
        first_(first_weight + (tile.first_column + load_at.line) * line_stride_),
        forward_offset_(u32(tile.first_k + load_at.k) * p.weight_pitch),
        lines_left_(device::pinned(tile.columns - load_at.line)),
        k_left_(tile.k - load_at.k) {}

  CT_INLINE void fetch(Panel<Tile, Tile::kColumns>& panel, const Digits& tap) {
    const u32 backward_offset = backward_weight(p_.images, tap);
    const u32 offset = first_ + (p_.backward ? backward_offset : forward_offset_);
    CT_EACH(load, (Panel<Tile, Tile::kColumns>::kLoads)) {
      const int line = load * Tile::kLineStep;
      panel.vectors[load] = {};
      if ((k_left_ > 0) & (line < lines_left_)) {
        panel.vectors[load] =
            load_vector<Tile::kWidth>(nearby(p_.weights, offset + line * line_stride_));
      }
    }
    forward_offset_ += u32{Tile::kStepK} * p_.weight_pitch;
    k_left_ -= Tile::kStepK;
  }

 private:
  const ConvParameters& p_;
  const u32 line_stride_;
  const u32 first_;
  u32 forward_offset_;
  const int lines_left_;
  int k_left_;
};

// The main loops in float32. kernels/matrix/gemm.hpp has those for matrix cores.
template <class Tile>
CT_INLINE void multiply_windows(Accumulator<Tile>& sums, const ConvParameters& p,
                                const BlockTile& tile, const Reach& origin, u32 first_weight,
                                const Divisor& taps_across) {
  const ConvImages& images = p.images;
  const LoadCoordinate load_at = load_coordinate<Tile>(true);
  WindowReader<Tile> windows(images, tile, load_at, origin, [&](u32 row) {
    return position_reach(images, digits_of(row, images.height.positions, images.width.positions));
  });
  WeightReader<Tile> weights(p, tile, first_weight);
  Odometer tap(tile.first_k + load_at.k, Tile::kStepK, taps_across, images.group_channels);
  sums.multiply(tile.k, load_at, weights.load_at, [&](auto& left, auto& right) {
    windows.fetch(left, tap_reach(images, tap.digits));
    weights.fetch(right, tap.digits);
    tap.advance();
  });
}

template <class Tile>
CT_INLINE void multiply_gradients(Accumulator<Tile>& sums, const ConvWeightsParameters& p,
                                  const BlockTile& tile, const Reach& origin, i64 first_gradient) {
  const ConvImages& images = p.images;
  MatrixReader<Tile> gradient(p.gradient + first_gradient, 1, p.gradient_pitch, false, tile.columns,
                              tile.k);
  const LoadCoordinate& load_at = gradient.load_at;
  WindowReader<Tile> windows(images, tile, load_at, origin, [&](u32 row) {
    return tap_reach(images, digits_of(row, images.width.phases[0].taps, images.group_channels));
  });
  Odometer position(tile.first_k + load_at.k, Tile::kStepK, images.height.positions,
                    images.width.positions);
  sums.multiply(tile.k, load_at, load_at, [&](auto& left, auto& right) {
    windows.fetch(left, position_reach(images, position.digits));
    gradient.fetch(right);
    position.advance();
  });
}

template <class Tile>
CT_INLINE void tiled_gemm(const ConvParameters& p, u32 block) {
  const ConvImages& images = p.images;
  const ConvAxis &height = images.height, &width = images.width;
  BlockTile tile = block_tile_of<Tile>(p.grid, block);
  const Digits matrix = digits_of(tile.matrix, height.phase_count, width.phase_count);
  const Phase down = height.phases[matrix.middle], across = width.phases[matrix.low];
  const u32 source_channel = matrix.high * images.group_channels.value;
  const u32 target_channel = matrix.high * p.grid.columns;
  const int k = down.tap_count * across.tap_count * images.group_channels.value;
  tile.k = lesser(tile.k, k - tile.first_k);

  typename Tile::Sums sums(false);
  multiply_windows(sums, p, tile, reach_of(images, 0, down.origin, across.origin, source_channel),
                   down.first_weight + across.first_weight + matrix.high * p.group_pitch,
                   across.taps);

  const u32 channel = target_channel + tile.first_column;
  const Writer<Honours::epilogue> writer(p.destination, result_dtype<Tile>(p.destination));
  sums.store(tile, writer, channel, [&](int row) {
    u32 cell = tile.first_row + row;
    if (height.target_step != 1 || width.target_step != 1) {
      const Digits position = digits_of(cell, height.positions, width.positions);
      const i32 y = down.first_target + position.middle * height.target_step;
      const i32 x = across.first_target + position.low * width.target_step;
      if (y >= height.target_extent || x >= width.target_extent) return kNowhere;
      cell = (position.high * height.target_extent + y) * width.target_extent + x;
    }
    return tile.split_offset + (cell * images.target_channels + channel);
  });
}

template <class Tile>
CT_INLINE void tiled_gemm(const ConvWeightsParameters& p, u32 block) {
  const ConvImages& images = p.images;
  const ConvAxis &height = images.height, &width = images.width;
  const BlockTile tile = block_tile_of<Tile>(p.grid, block);
  const i64 first_channel = tile.matrix * p.grid.columns + tile.first_column;
  const i64 channels = images.target_channels;

  const Reach origin = reach_of(images, 0, height.phases[0].origin, width.phases[0].origin,
                                tile.matrix * images.group_channels.value);
  const Destination& to = p.destination;
  typename Tile::Sums sums(to.column_sums.values && tile.first_row == 0);
  multiply_gradients(
      sums, p, tile, origin,
      i64{tile.first_k} * p.gradient_pitch + tile.matrix * p.group_pitch + tile.first_column);

  const i64 first = tile.split_offset + first_channel;
  const Writer<Honours::nothing> writer(to, result_dtype<Tile>(to));
  sums.store(tile, writer, 0, [&](int row) {
    u32 line = tile.first_row + row;
    if (Tile::kDType != DType::float32) {
      const Division tap = divide(line, images.group_channels);
      if (tap.remainder >= p.real_channels) return kNowhere;
      line = tap.quotient * p.real_channels + tap.remainder;
    }
    return first + line * channels;
  });
  sums.store_column_sums(tile, writer, first);
}

}  // namespace ct::kernels

// clang-format off
CT_TILED_ENTRY(ct_conv_128x128,                256, ConvParameters,        128, 128, 16,  8, 8,  4)
CT_TILED_ENTRY(ct_conv_64x64,                  128, ConvParameters,         64,  64, 16,  8, 4,  4)
CT_TILED_ENTRY(ct_conv_64x64_sliced,           256, ConvParameters,         64,  64, 32,  8, 4,  4)
CT_TILED_ENTRY(ct_conv_128x32,                 128, ConvParameters,        128,  32, 16,  8, 4,  4)
CT_TILED_ENTRY(ct_conv_128x16,                 128, ConvParameters,        128,  16, 16,  4, 4,  4)
CT_TILED_ENTRY(ct_conv_32x32,                   64, ConvParameters,         32,  32, 16,  4, 4,  4)
CT_TILED_ENTRY(ct_conv_64x64_scalar,           128, ConvParameters,         64,  64,  8,  8, 4,  1)
CT_TILED_ENTRY(ct_conv_128x32_scalar,          128, ConvParameters,        128,  32,  8,  8, 4,  1)
CT_TILED_ENTRY(ct_conv_128x16_scalar,          128, ConvParameters,        128,  16,  8,  4, 4,  1)
CT_TILED_ENTRY(ct_conv_32x32_scalar,            64, ConvParameters,         32,  32,  8,  4, 4,  1)
CT_TILED_ENTRY(ct_conv_32x32_sliced_scalar,    256, ConvParameters,         32,  32, 32,  4, 4,  1)
CT_TILED_ENTRY(ct_conv_weights_128x128,        256, ConvWeightsParameters, 128, 128, 16,  8, 8,  4)
CT_TILED_ENTRY(ct_conv_weights_64x64,          128, ConvWeightsParameters,  64,  64, 16,  8, 4,  4)
CT_TILED_ENTRY(ct_conv_weights_128x32,         128, ConvWeightsParameters, 128,  32, 16,  8, 4,  4)
CT_TILED_ENTRY(ct_conv_weights_32x32,           64, ConvWeightsParameters,  32,  32, 16,  4, 4,  4)
CT_TILED_ENTRY(ct_conv_weights_32x16,          128, ConvWeightsParameters,  32,  16, 32,  4, 4,  4)
CT_TILED_ENTRY(ct_conv_weights_64x64_scalar,   128, ConvWeightsParameters,  64,  64,  8,  8, 4,  1)
CT_TILED_ENTRY(ct_conv_weights_32x32_scalar,    64, ConvWeightsParameters,  32,  32,  8,  4, 4,  1)
CT_TILED_ENTRY(ct_conv_weights_32x16_scalar,   128, ConvWeightsParameters,  32,  16, 16,  4, 4,  1)
// clang-format on
