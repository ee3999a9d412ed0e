// The second launch of a split-K GEMM. A reduction group adds up each result's partial sums in a
// fixed order, without atomics, and sends the total through the epilogue.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void split_k_reduce(const SplitKParameters& p, u32 block) {
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const u32 column = lane.column * kWidth;
  Vector<kWidth> sum{};
  if (lane.active) {
    const float* first = p.partial + i64{lane.line} * p.columns + column;
    for (int split = lane.member; split < p.splits; split += lane.members) {
      sum += load_vector<kWidth>(first + split * p.split_stride);
    }
  }
  sum = group_sum(p.groups, sum);
  if (!lane.leads()) return;

  const Writer<Honours::optimizer> writer(p.destination, p.destination.dtype);
  if (lane.line == p.matrix_lines) return writer.column_sum(column, sum);
  const Division row = divide(lane.line, p.rows);
  const Division matrix = divide(row.quotient, p.inner);
  const i64 offset = matrix.quotient * p.strides.outer + matrix.remainder * p.strides.inner +
                     row.remainder * p.strides.row + column;
  writer.finish(offset, column, sum);
}

CT_INLINE void ct_split_k_reduce(const SplitKParameters& p, u32 block) {
  if (p.destination.wide) return split_k_reduce<4>(p, block);
  split_k_reduce<1>(p, block);
}

}  // namespace ct::kernels

CT_ENTRY(ct_split_k_reduce, 256, SplitKParameters)
