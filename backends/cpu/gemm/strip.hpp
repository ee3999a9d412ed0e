// Where a factor's elements lie, whether it is strided or picked from samples.
#pragma once

#include "crosstrain/kernels.hpp"

namespace ct::cpu::gemm {

// The offsets along one axis.
struct Axis {
  i64 stride;
  const i32* picks = nullptr;

  i64 offset(i64 index) const { return (picks ? picks[index] : index) * stride; }
  bool is_contiguous() const { return stride == 1 && !picks; }
};

// Some steps of a factor. Its items are the rows of a, or the columns of b.
struct Strip {
  const float* first;
  Axis items;
  Axis steps;

  // The picks are read from the cursor, so this is for a running task.
  static Strip of_a(const GemmArgs& g) {
    const auto along = [&](MatrixAxis axis, i64 stride) {
      const Picks& picks = g.a_picks;
      return Axis{stride, picks.axis == axis ? picks.order + *picks.cursor : nullptr};
    };
    return {g.a, along(MatrixAxis::row, g.a_strides.row),
            along(MatrixAxis::column, g.a_strides.column)};
  }
  static Strip of_b(const GemmArgs& g) { return {g.b, {g.b_strides.column}, {g.b_strides.row}}; }

  const float* at(i64 item, i64 step) const {
    return first + items.offset(item) + steps.offset(step);
  }

  Strip from(i64 item, i64 step) const {
    Strip rest = *this;
    const auto advance = [&](Axis& axis, i64 count) {
      if (axis.picks) {
        axis.picks += count;
      } else {
        rest.first += count * axis.stride;
      }
    };
    advance(rest.items, item);
    advance(rest.steps, step);
    return rest;
  }
};

}  // namespace ct::cpu::gemm
