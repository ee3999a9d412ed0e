// Cuts an elementwise call's shape into blocks, and moves blocks between arrays and flat buffers.
#pragma once

#include <array>

#include "cpu/builder.hpp"

namespace ct::cpu::elementwise {

// Long enough to hide the cost of dispatching an instruction, and short enough for a program's
// registers to stay in the first-level cache.
constexpr i64 kBlockFloats = 512;

// The operands are the inputs, the outputs, and then the position, which is treated as the offset
// into one more array so that axes can be merged and reordered freely.
constexpr int kFirstOutput = kMaxInputs;
constexpr int kPosition = kMaxInputs + kMaxOutputs;
using PerOperand = std::array<i64, kPosition + 1>;

struct Axis {
  i64 size;
  PerOperand strides;
};

// Some rows and columns of the last two axes.
struct Block {
  PerOperand offsets;
  i64 rows;
  i64 columns;
  i64 size() const { return rows * columns; }
};

// One thread's part: a range of each axis.
using Share = std::array<Range, kMaxRank>;

class Layout {
 public:
  Layout(const ElementwiseArgs& arguments, bool needs_position);

  i64 elements() const { return elements_; }
  // The most threads that can share the work.
  i64 most_parts() const;
  Share share(i64 parts, i64 part) const;
  // The offsets that an operand covers in a share.
  Range span(int operand, const Share& share) const;

  bool is_scalar(int operand) const;
  // Whether the operand's part of the block is a run of consecutive elements.
  bool is_flat(int operand, const Block& block) const {
    return column_stride(operand) == 1 && (block.rows == 1 || row_stride(operand) == block.columns);
  }
  // A rough cost of moving one element between the operand and a buffer.
  double move_cycles(int operand) const;

  // A buffer has room for kBlockFloats and one vector more.
  void read(int operand, const Array& array, const Block& block, float* buffer) const;
  void write(int operand, const Array& array, const Block& block, const float* buffer) const;
  void write_positions(const Block& block, float* buffer) const;

 private:
  friend class BlockWalk;
  i64 row_stride(int operand) const { return axes_[rank_ - 2].strides[operand]; }
  i64 column_stride(int operand) const { return axes_[rank_ - 1].strides[operand]; }
  i64 block_size(int axis) const {
    return axis == rank_ - 1 ? block_columns_ : axis == rank_ - 2 ? block_rows_ : 1;
  }
  i64 share_unit(int axis) const { return axis == rank_ - 1 ? kCacheLineFloats : 1; }
  bool bring_transposed_axis_inward();

  std::array<Axis, kMaxRank> axes_{};
  int rank_ = 0;  // at least 2
  i64 block_rows_;
  i64 block_columns_;
  i64 elements_ = 1;
};

// Visits the blocks of a share in order.
class BlockWalk {
 public:
  BlockWalk(const Layout& layout, const Share& share);
  const Block& block() const { return block_; }
  bool advance();  // false after the last

 private:
  void move(int axis, i64 distance);
  void measure();

  const Layout& layout_;
  Share share_;
  std::array<i64, kMaxRank> index_{};
  Block block_{};
};

}  // namespace ct::cpu::elementwise
