// Channels-last images, the blocks that work on them is cut into, and copies of their parts.
#pragma once

#include <vector>

#include "cpu/builder.hpp"
#include "cpu/vector.hpp"

namespace ct::cpu {

// A stack of images in memory. Strides count floats.
struct Images {
  float* data;
  i64 height;
  i64 width;
  i64 channels;

  i64 row_stride() const { return width * channels; }
  i64 image_stride() const { return height * row_stride(); }
  i64 index(i64 image, i64 row, i64 column) const {
    return ((image * height + row) * width + column) * channels;
  }
  float* at(i64 image, i64 row, i64 column) const { return data + index(image, row, column); }
};

inline Images inputs_of(const ConvArgs& conv) {
  return {conv.x, conv.height.input, conv.width.input, conv.in_channels};
}
inline Images outputs_of(const ConvArgs& conv) {
  return {conv.y, conv.height.output, conv.width.output, conv.out_channels};
}
inline i64 taps_of(const ConvArgs& conv) { return i64{conv.height.size} * conv.width.size; }
inline i64 weight_count(const ConvArgs& conv) {
  return taps_of(conv) * (conv.in_channels / conv.groups) * conv.out_channels;
}

struct Block {
  Range images;
  Range rows;
  Range columns;

  i64 cells() const { return images.size() * rows.size() * columns.size(); }
};

// Cuts (batch, height, width) into nearly equal blocks: several images, rows of one, or part of a
// row.
class Blocks {
 public:
  Blocks() = default;
  Blocks(i64 batch, i64 height, i64 width, i64 most_cells)
      : batch_(batch),
        height_(height),
        width_(width),
        stacks_(divide_up(batch, std::max<i64>(1, most_cells / (height * width)))),
        bands_(divide_up(height, std::max<i64>(1, most_cells / width))),
        strips_(divide_up(width, std::max<i64>(1, most_cells))) {}

  i64 count() const { return stacks_ * bands_ * strips_; }
  Block operator[](i64 number) const {
    return {part_of(batch_, stacks_, number / (bands_ * strips_)),
            part_of(height_, bands_, number / strips_ % bands_),
            part_of(width_, strips_, number % strips_)};
  }
  Block largest() const {
    return {{0, divide_up(batch_, stacks_)},
            {0, divide_up(height_, bands_)},
            {0, divide_up(width_, strips_)}};
  }

 private:
  i64 batch_, height_, width_;
  i64 stacks_, bands_, strips_;
};

CT_INLINE void copy_floats(float* target, const float* source, i64 count) {
  i64 i = 0;
  for (; i + kLanes <= count; i += kLanes) store(target + i, load(source + i));
  if (i < count) store(target + i, load(source + i, count - i), count - i);
}

CT_INLINE void zero_floats(float* target, i64 count) {
  i64 i = 0;
  for (; i + kLanes <= count; i += kLanes) store(target + i, Vec{});
  if (i < count) store(target + i, Vec{}, count - i);
}

// Copies a block, which may reach outside the images, to the corner of `target`. Cells outside, and
// channels that only the target has, become zero.
void copy_padded(const Images& source, const Block& block, const Images& target);

// Writes the offset of each cell of (images, rows, columns), in order, and returns their number.
inline i64 list_cells(i64* offsets, i64 images, i64 image_stride, i64 rows, i64 row_stride,
                      i64 columns, i64 column_stride) {
  i64* next = offsets;
  for (i64 image = 0; image < images; ++image) {
    for (i64 row = 0; row < rows; ++row) {
      const i64 first = image * image_stride + row * row_stride;
      for (i64 column = 0; column < columns; ++column) *next++ = first + column * column_stride;
    }
  }
  return next - offsets;
}

// 0, stride, 2 · stride, ...
inline std::vector<i64> multiples(i64 count, i64 stride) {
  std::vector<i64> offsets(count);
  list_cells(offsets.data(), 1, 0, 1, 0, count, stride);
  return offsets;
}

}  // namespace ct::cpu
