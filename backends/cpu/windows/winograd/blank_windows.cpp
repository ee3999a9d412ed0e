#include "cpu/windows/winograd/blank_windows.hpp"

namespace ct::cpu::winograd {
namespace {

CT_INLINE bool is_blank(const float* cell, i64 channels) {
  for (i64 c = 0; c < channels; c += kLanes) {
    if (has_nonzero(load(cell + c, channels - c))) return false;
  }
  return true;
}

// The first input of the outputs' first window, up to the last input of their last.
Range inputs_of(const WindowAxis& axis, Range outputs) {
  return {outputs.begin * axis.stride - axis.padding,
          (outputs.end - 1) * axis.stride - axis.padding + axis.size};
}

}  // namespace

// Every window holds one cell of a grid whose spacing is the window's size.
bool may_have_blank_windows(const ConvArgs& conv, const Block& outputs) {
  const Images x = cpu::inputs_of(conv);
  const Range rows = inputs_of(conv.height, outputs.rows);
  const Range columns = inputs_of(conv.width, outputs.columns);
  for (i64 i = rows.begin + conv.height.size - 1; i < rows.end; i += conv.height.size) {
    const float* row = x.at(outputs.images.begin, std::clamp<i64>(i, 0, x.height - 1), 0);
    for (i64 j = columns.begin + conv.width.size - 1; j < columns.end; j += conv.width.size) {
      if (is_blank(row + std::clamp<i64>(j, 0, x.width - 1) * x.channels, x.channels)) return true;
    }
  }
  return false;
}

void clear_blank_windows(const ConvArgs& conv, const Block& outputs, float* sums, i64 stride) {
  const Images x = cpu::inputs_of(conv);
  const Range rows = inputs_of(conv.height, outputs.rows);
  const Range columns = inputs_of(conv.width, outputs.columns);
  const u64 window_rows = (1u << conv.height.size) - 1;
  // For each column of the current window, a bit for each row whose cell is not blank.
  static_assert(kMostPoints <= 12);
  constexpr int kColumnBits = 12;
  u64 window = 0;
  i64 column = columns.begin;
  for (i64 output = 0; output < outputs.columns.size(); ++output) {
    for (; column < columns.begin + output * conv.width.stride + conv.width.size; ++column) {
      window <<= kColumnBits;
      if (column < 0 || column >= x.width) continue;
      for (i64 i = std::max<i64>(rows.begin, 0); i < std::min(rows.end, x.height); ++i) {
        window |= u64{!is_blank(x.at(outputs.images.begin, i, column), x.channels)}
                  << (i - rows.begin);
      }
    }
    u64 filled = 0;
    for (int tap = 0; tap < conv.width.size; ++tap) filled |= window >> tap * kColumnBits;
    for (i64 row = 0; row < outputs.rows.size(); ++row) {
      if (filled >> row * conv.height.stride & window_rows) continue;
      float* cell = sums + row * stride + output * conv.out_channels;
      // A product, so that a NaN stays.
      for_each_vector(conv.out_channels, [&](i64 c, i64 count) CT_LAMBDA {
        store(cell + c, load(cell + c, count) * 0.0f, count);
      });
    }
  }
}

}  // namespace ct::cpu::winograd
