// The blocks of cells that a direct convolution works on, and the windows that they read.
#pragma once

#include "cpu/conv/images.hpp"

namespace ct::cpu {

// Cuts (batch, height, width) into nearly equal blocks: several images, rows of one, or part of a
// row. So a block's cells are consecutive, and a list of them is the start of the largest block's.
class Blocks {
 public:
  Blocks() = default;
  // Each thread gets several where there are enough cells, and each fits the cache with room to
  // spare. `cell_floats` is the memory that one more cell brings in.
  Blocks(i64 batch, i64 height, i64 width, i64 cell_floats, i64 threads, Caches caches);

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

// The offset in `images` of each cell of a block that starts at the origin, in order. The block's
// rows and columns lie the given steps apart.
std::vector<i64> list_cells(const Block& block, const Images& images, i64 row_step,
                            i64 column_step);

// Along one axis, position p < positions reads from p · step + lowest to p · step + highest.
struct Reach {
  i64 positions;
  i64 step;
  i64 lowest;
  i64 highest;
  i64 spacing;  // it reads only at multiples of this from the first

  Range of(Range some) const {
    return {some.begin * step + lowest, (some.end - 1) * step + highest + 1};
  }
  bool stays_within(i64 extent) const { return lowest >= 0 && of({0, positions}).end <= extent; }
};

inline Reach reach_of(const WindowAxis& axis) {
  return {axis.output, axis.stride, -axis.padding,
          i64{axis.size - 1} * axis.dilation - axis.padding, axis.dilation};
}

// Presents what a block reads as whole windows: in place if it can, or else as a padded copy.
// Where a product reads only `channels` of each cell, they are copied together too: spread out,
// they would crowd into a few sets of the cache.
class WindowSource {
 public:
  WindowSource() = default;
  WindowSource(const Images& images, i64 channels, Reach down, Reach across, const Block& largest);

  const Images& images() const { return images_; }
  i64 scratch_floats() const { return floats_; }

  // The corner of the block's first window.
  const float* fetch(const Block& block, i64 first_channel, float* scratch) const;

  // Of a cell of a window, from the window's corner.
  i64 tap_offset(i64 row, i64 column) const { return layout_.index(0, kept_row(row), column); }

  std::vector<i64> list_windows(const Block& block) const {
    return list_cells(block, layout_, down_.step, across_.step);
  }

 private:
  // A copy leaves out the rows between far-spaced taps that no window of a block reads.
  i64 kept_row(i64 row) const { return row / down_.spacing * band_rows_ + row % down_.spacing; }

  Images images_;
  Images layout_;
  Reach down_;
  Reach across_;
  i64 band_rows_;   // kept of each spacing
  i64 floats_ = 0;  // none unless it copies
};

}  // namespace ct::cpu
