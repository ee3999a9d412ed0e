#include "cpu/elementwise/layout.hpp"

#include "cpu/array.hpp"

namespace ct::cpu::elementwise {
namespace {

bool continues(const Axis& outer, const Axis& inner) {
  for (size_t operand = 0; operand < inner.strides.size(); ++operand) {
    if (outer.strides[operand] != inner.strides[operand] * inner.size) return false;
  }
  return true;
}

bool is_scattered(i64 stride) { return stride != 0 && stride != 1; }

void copy_transposed(const float* source, i64 source_stride, i64 rows, i64 columns, float* target,
                     i64 target_stride) {
  for (i64 row = 0; row < rows; row += kLanes) {
    const i64 count = std::min<i64>(kLanes, rows - row);
    transpose_strip(source + row * source_stride, source_stride, count, columns, target + row,
                    target_stride, count);
  }
}

bool is_worth_transposing(const Block& block) {
  return std::min(block.rows, block.columns) > kLanes / 4;
}

}  // namespace

Layout::Layout(const ElementwiseArgs& e, bool needs_position) {
  // Gathered from the innermost axis outward.
  for (int number = e.rank - 1; number >= 0; --number) {
    if (e.shape[number] == 1) continue;
    Axis axis{e.shape[number], {}};
    for (int i = 0; i < e.input_count; ++i) axis.strides[i] = e.inputs[i].strides[number];
    for (int i = 0; i < e.output_count; ++i) {
      axis.strides[kFirstOutput + i] = e.outputs[i].strides[number];
    }
    axis.strides[kPosition] = needs_position ? elements_ : 0;
    elements_ *= axis.size;
    if (rank_ > 0 && continues(axis, axes_[rank_ - 1])) {
      axes_[rank_ - 1].size *= axis.size;
    } else {
      axes_[rank_++] = axis;
    }
  }
  while (rank_ < 2) axes_[rank_++].size = 1;
  std::reverse(axes_.begin(), axes_.begin() + rank_);

  const i64 least_rows = bring_transposed_axis_inward() ? kCacheLineFloats : 1;
  const i64 rows = axes_[rank_ - 2].size;
  const i64 columns = axes_[rank_ - 1].size;
  const i64 widest = kBlockFloats / std::min(rows, least_rows) / kLanes * kLanes;
  const i64 across = divide_up(columns, widest);
  block_columns_ = across == 1 ? columns : round_up(divide_up(columns, across), kLanes);
  block_rows_ = std::min(rows, kBlockFloats / block_columns_);
  // A block of whole vectors can be used where it lies, and so can any single row.
  if (block_rows_ > kLanes && block_rows_ < rows) block_rows_ -= block_rows_ % kLanes;
  if (least_rows == 1 && block_columns_ >= kBlockFloats / 2) block_rows_ = 1;
}

i64 Layout::most_parts() const {
  i64 most = 1;
  for (int axis = 0; axis < rank_; ++axis) {
    most = std::max(most, divide_up(axes_[axis].size, share_unit(axis)));
  }
  return most;
}

// The outermost axis that cuts evenly enough is cut: that is how neighbouring calls share rows.
Share Layout::share(i64 parts, i64 part) const {
  Share share{};
  for (int axis = 0; axis < rank_; ++axis) share[axis] = {0, axes_[axis].size};
  for (int axis = 0; axis < rank_; ++axis) {
    const i64 units = divide_up(axes_[axis].size, share_unit(axis));
    if (units % parts == 0 || units >= 4 * parts || units == most_parts()) {
      share[axis] = part_of(axes_[axis].size, parts, part, share_unit(axis));
      break;
    }
  }
  return share;
}

Range Layout::span(int operand, const Share& share) const {
  Range span{0, 1};
  for (int axis = 0; axis < rank_; ++axis) {
    span = sweep(span, share[axis], axes_[axis].strides[operand]);
  }
  return span;
}

// An operand that is scattered along the columns is read in squares, if some other axis is its own.
bool Layout::bring_transposed_axis_inward() {
  for (int operand = 0; operand < kPosition; ++operand) {
    if (!is_scattered(column_stride(operand))) continue;
    for (int axis = 0; axis < rank_ - 1; ++axis) {
      if (axes_[axis].strides[operand] != 1) continue;
      std::rotate(&axes_[axis], &axes_[axis + 1], &axes_[rank_ - 1]);
      return true;
    }
  }
  return false;
}

bool Layout::is_scalar(int operand) const {
  return std::all_of(axes_.begin(), axes_.end(),
                     [=](const Axis& axis) { return axis.strides[operand] == 0; });
}

double Layout::move_cycles(int operand) const {
  if (is_scalar(operand)) return 0;
  return is_scattered(column_stride(operand)) ? 1 : 0.2 + 2.0 / block_columns_;
}

void Layout::read(int operand, const Array& array, const Block& block, float* buffer) const {
  const i64 down = row_stride(operand), along = column_stride(operand);
  const i64 rows = block.rows, columns = block.columns;
  if (is_flat(operand, block)) return load_registers(array, 1, block.size(), buffer);
  if (is_narrow(array)) {
    for (i64 row = 0; row < rows; ++row) {
      load_registers(array + row * down, along, columns, buffer + row * columns);
    }
    return;
  }
  const float* source = words_of(array);
  if (is_scattered(along) && down == 1 && is_worth_transposing(block)) {
    return copy_transposed(source, along, columns, rows, buffer, columns);
  }
  // Whole vectors are stored; what spills past a row is overwritten by the next.
  for (i64 row = 0; row < rows; ++row, source += down, buffer += columns) {
    if (along == 1) {
      for_each_vector(
          columns, [&](i64 i, i64 count) CT_LAMBDA { store(buffer + i, load(source + i, count)); });
    } else if (along == 0) {
      const Vec value = broadcast_bits(source);
      for (i64 i = 0; i < columns; i += kLanes) store(buffer + i, value);
    } else {
      for (i64 i = 0; i < columns; ++i) buffer[i] = source[i * along];
    }
  }
}

void Layout::write(int operand, const Array& array, const Block& block, const float* buffer) const {
  const i64 down = row_stride(operand), along = column_stride(operand);
  const i64 rows = block.rows, columns = block.columns;
  if (is_flat(operand, block)) return store_registers(array, 1, block.size(), buffer);
  if (is_narrow(array)) {
    for (i64 row = 0; row < rows; ++row) {
      store_registers(array + row * down, along, columns, buffer + row * columns);
    }
    return;
  }
  float* target = words_of(array);
  if (is_scattered(along) && down == 1 && is_worth_transposing(block)) {
    return copy_transposed(buffer, columns, rows, columns, target, along);
  }
  for (i64 row = 0; row < rows; ++row, target += down, buffer += columns) {
    if (along == 1) {
      copy_run(target, buffer, columns);
    } else {
      for (i64 i = 0; i < columns; ++i) target[i * along] = buffer[i];
    }
  }
}

void Layout::write_positions(const Block& block, float* buffer) const {
  const u32 down = row_stride(kPosition), along = column_stride(kPosition);
  const i64 rows = block.rows, columns = block.columns;
  BitsVec first =
      bit_cast<BitsVec>(lane_numbers()) * along + static_cast<u32>(block.offsets[kPosition]);
  for (i64 row = 0; row < rows; ++row, first += down, buffer += columns) {
    BitsVec positions = first;
    for (i64 i = 0; i < columns; i += kLanes, positions += along * kLanes) {
      store(buffer + i, bit_cast<Vec>(positions));
    }
  }
}

BlockWalk::BlockWalk(const Layout& layout, const Share& share) : layout_(layout), share_(share) {
  for (int axis = 0; axis < layout.rank_; ++axis) move(axis, share[axis].begin);
  measure();
}

bool BlockWalk::advance() {
  for (int axis = layout_.rank_ - 1; axis >= 0; --axis) {
    if (index_[axis] + layout_.block_size(axis) < share_[axis].end) {
      move(axis, layout_.block_size(axis));
      measure();
      return true;
    }
    if (index_[axis] > share_[axis].begin) move(axis, share_[axis].begin - index_[axis]);
  }
  return false;
}

void BlockWalk::move(int axis, i64 distance) {
  index_[axis] += distance;
  const PerOperand& strides = layout_.axes_[axis].strides;
  for (size_t i = 0; i < strides.size(); ++i) block_.offsets[i] += distance * strides[i];
}

void BlockWalk::measure() {
  const auto extent = [&](int axis) {
    return std::min(layout_.block_size(axis), share_[axis].end - index_[axis]);
  };
  block_.rows = extent(layout_.rank_ - 2);
  block_.columns = extent(layout_.rank_ - 1);
}

}  // namespace ct::cpu::elementwise
