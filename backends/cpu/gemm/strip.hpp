// Where an operand's elements lie.
#pragma once

#include "crosstrain/kernels.hpp"

namespace ct::cpu::gemm {

// The offsets along one axis.
struct Axis {
  i64 stride;

  i64 offset(i64 index) const { return index * stride; }
  bool is_contiguous() const { return stride == 1; }
};

// Some steps of an operand. Its items are the rows of a, or the columns of b.
struct Strip {
  const float* first;
  Axis items;
  Axis steps;

  static Strip of_a(const GemmArgs& g) { return {g.a, {g.a_strides.row}, {g.a_strides.column}}; }
  static Strip of_b(const GemmArgs& g) { return {g.b, {g.b_strides.column}, {g.b_strides.row}}; }

  const float* at(i64 item, i64 step) const {
    return first + items.offset(item) + steps.offset(step);
  }

  Strip from(i64 item, i64 step) const { return {at(item, step), items, steps}; }
};

}  // namespace ct::cpu::gemm
