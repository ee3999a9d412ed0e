// The kernels that move rows by index. A thread takes one vector of one row of the result.
#pragma once

#include "kernels/groups.hpp"
#include "kernels/sort.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void gather(const IndexParameters& p, u32 block) {
  const IndexArgs& call = p.index;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.active) return;
  const Division line = divide(lane.line, p.outer_lines);
  const i32 index = device::load(call.indices + line.remainder);
  const u32 column = lane.column * kWidth;
  Vector<kWidth> vector{};
  if (index >= 0 && index < call.extent) {
    vector =
        load_array<kWidth>(call.table, (line.quotient * call.extent + index) * call.inner + column);
  } else if (column == 0) {
    device::store(call.fault, 1);
  }
  store_array(call.rows, lane.line * call.inner + column, vector);
}
CT_EITHER_WIDTH(ct_gather, IndexParameters, gather)

template <int kWidth>
CT_INLINE void scatter(const IndexParameters& p, u32 block) {
  const IndexArgs& call = p.index;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.active) return;
  const Division line = divide(lane.line, p.outer_lines);
  const i32 index = device::load(call.indices + line.remainder);
  const u32 column = lane.column * kWidth;
  if (index >= 0 && index < call.extent) {
    store_array(call.table, (line.quotient * call.extent + index) * call.inner + column,
                load_array<kWidth>(call.rows, lane.line * call.inner + column));
  } else if (column == 0) {
    device::store(call.fault, 1);
  }
}
CT_EITHER_WIDTH(ct_scatter, IndexParameters, scatter)

// Each row of the table collects its own terms, in their order: from the sorted keys, or from a
// scan of the indices when they are few.
template <int kWidth>
CT_INLINE void scatter_add(const IndexParameters& p, u32 block) {
  const IndexArgs& call = p.index;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.active) return;
  const Division line = divide(lane.line, p.outer_lines);
  const u32 column = lane.column * kWidth, count = call.count, own = line.remainder;
  const i64 first = line.quotient * call.count * call.inner + column;

  Vector<kWidth> sum{};
  const auto add_row = [&](u32 row) {
    const Vector<kWidth> term = load_array<kWidth>(call.rows, first + row * call.inner);
    if (!is_integer(call.rows.dtype)) return sum += term;
    CT_EACH(i, kWidth) sum[i] = bit_cast<float>(bits_of(sum[i]) + bits_of(term[i]));
  };
  u32 largest = 0;  // as unsigned, so that it shows a negative index too
  if (p.sorted) {
    const auto key_at = [&](u32 i) { return device::load(p.sorted + i); };
    const u32 end = count_below(u64{own + 1} << 32, count, key_at);
    for (u32 i = count_below(u64{own} << 32, end, key_at); i < end; ++i) add_row(key_at(i));
    largest = key_at(count - 1) >> 32;
  } else {
    CT_ROLLED for (u32 i = 0; i < count; ++i) {
      const u32 index = device::load(call.indices + i);
      if (index == own) add_row(i);
      largest = greater(largest, index);
    }
  }
  store_vector(static_cast<float*>(call.table.data) + lane.line * call.inner + column, sum);
  if (largest >= call.extent && lane.line == 0 && column == 0) device::store(call.fault, 1);
}
CT_EITHER_WIDTH(ct_scatter_add, IndexParameters, scatter_add)

template <int kWidth>
CT_INLINE void move_batch(const BatchParameters& p, const BatchPart& part, u32 block) {
  const BatchArray& array = part.array;
  const Lane lane = lane_of(part.groups, block - part.first_block);
  if (!lane.active) return;
  i64 sample = i64{device::load(p.cursor)} + lane.line;
  if (p.order) sample = device::load(p.order + sample);
  const i64 column = i64{lane.column} * kWidth, offset = sample * array.width + column;
  const i64 in_batch = lane.line * array.width + column;
  // Field by field: a choice between references would make clang copy all the parameters.
  const auto either = [](bool takes_first, Array a, Array b) {
    return Array{takes_first ? a.data : b.data, takes_first ? a.dtype : b.dtype};
  };
  const Array source = either(p.storing, array.batch, array.samples);
  const Array target = either(p.storing, array.samples, array.batch);
  Vector<kWidth> vector = load_array<kWidth>(source, p.storing ? in_batch : offset);
  if (is_integer(source.dtype) && !is_integer(target.dtype)) {
    CT_EACH(i, kWidth) vector[i] = float(int_bits_of(vector[i]));
  }
  store_array(target, p.storing ? offset : in_batch, vector);
}

// load_batch and store_batch. The arrays have a range of blocks each.
CT_INLINE void ct_move_batch(const BatchParameters& p, u32 block) {
  int number = p.count - 1;
  CT_ROLLED while (p.parts[number].first_block > block)-- number;
  const BatchPart& part = p.parts[number];
  if (part.wide) return move_batch<4>(p, part, block);
  move_batch<1>(p, part, block);
}

}  // namespace ct::kernels

CT_ENTRY(ct_gather, 256, IndexParameters)
CT_ENTRY(ct_scatter, 256, IndexParameters)
CT_ENTRY(ct_scatter_add, 256, IndexParameters)
CT_ENTRY(ct_move_batch, 256, BatchParameters)
