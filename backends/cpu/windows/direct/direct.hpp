// Convolution by its definition, for every shape.
#pragma once

#include "cpu/windows/direct/product.hpp"
#include "cpu/windows/images.hpp"

namespace ct::cpu {

void prepare_direct(const ConvArgs& conv, bool is_backward, Builder& builder);
void prepare_direct_weights(const ConvArgs& conv, Builder& builder);

// Bounds the tables of offsets, which live on the stack.
constexpr i64 kMostBlockCells = 512;

// Along one axis, position p reads the source from p · step + lowest to p · step + highest.
struct Reach {
  i64 step;
  i64 lowest;
  i64 highest;

  Range of(Range positions) const {
    return {positions.begin * step + lowest, (positions.end - 1) * step + highest + 1};
  }
  bool stays_within(i64 positions, i64 extent) const {
    return lowest >= 0 && of({0, positions}).end <= extent;
  }
};

inline Reach reach_of(const WindowAxis& axis) {
  return {axis.stride, -axis.padding, i64{axis.size - 1} * axis.dilation - axis.padding};
}

// Presents what a block reads as whole windows: in place if it can, or else as a padded copy.
class WindowSource {
 public:
  WindowSource() = default;
  WindowSource(const Images& images, Reach down, Reach across, bool is_copied, const Block& largest)
      : images_(images), layout_(images), down_(down), across_(across), is_copied_(is_copied) {
    if (!is_copied) return;
    layout_.height = down.of(largest.rows).size();
    layout_.width = across.of(largest.columns).size();
    // A lanewise product reads a whole vector at the last channel.
    floats_ = round_up(largest.images.size() * layout_.image_stride() + kLanes, kCacheLineFloats);
  }

  const Images& layout() const { return layout_; }
  i64 scratch_floats() const { return floats_; }

  // The corner of the block's first window.
  const float* fetch(const Block& block, float* scratch) const {
    const Block read{block.images, down_.of(block.rows), across_.of(block.columns)};
    if (!is_copied_) return images_.at(read.images.begin, read.rows.begin, read.columns.begin);
    copy_padded(images_, read, {scratch, layout_.height, layout_.width, layout_.channels});
    return scratch;
  }

  i64 list_windows(i64* offsets, i64 images, i64 rows, i64 columns) const {
    return list_cells(offsets, images, layout_.image_stride(), rows,
                      down_.step * layout_.row_stride(), columns, across_.step * layout_.channels);
  }

 private:
  Images images_;
  Images layout_;
  Reach down_;
  Reach across_;
  bool is_copied_;
  i64 floats_ = 0;
};

// Blocks whose windows fill a modest part of the second-level cache, and that every thread gets
// several of where there are enough cells.
inline Blocks cut_into_blocks(i64 batch, i64 height, i64 width, i64 floats_per_cell, i64 threads,
                              const Builder& builder) {
  constexpr i64 kLeastCells = 48;
  const i64 cached = builder.caches().level2 / 4 / sizeof(float) / floats_per_cell;
  const i64 shared = threads == 1 ? cached : batch * height * width / (4 * threads);
  return {batch, height, width, std::clamp(std::min(cached, shared), kLeastCells, kMostBlockCells)};
}

inline i64 direct_cycles(const ConvArgs& conv) {
  return conv.batch * conv.height.output * conv.width.output * weight_count(conv) / kLanes;
}

}  // namespace ct::cpu
