#include <cstdlib>

#include "gpu/launch/tiling.hpp"

namespace ct::gpu {
namespace {

// The stride of an axis with one element means nothing, and must not spoil an alignment.
MatrixStrides effective(MatrixStrides strides, const GemmArgs& call, i64 rows, i64 columns) {
  return {call.outer > 1 ? strides.outer : 0, call.inner > 1 ? strides.inner : 0,
          rows > 1 ? strides.row : 0, columns > 1 ? strides.column : 0};
}

GemmOperand make_operand(const float* values, const MatrixStrides& strides, bool left) {
  const i64 line = left ? strides.row : strides.column, k = left ? strides.column : strides.row;
  const bool k_major = k != 0 && (line == 0 || std::abs(k) < std::abs(line));
  return {values, strides.outer, strides.inner, line, k, k_major};
}

bool is_wide(const GemmOperand& operand, i64 lines, i64 k) {
  const i64 near = operand.k_major ? operand.k_stride : operand.line_stride;
  const i64 far = operand.k_major ? operand.line_stride : operand.k_stride;
  const i64 extent = operand.k_major ? k : lines;
  return near == 1 && aligned(operand.values) &&
         (extent | far | operand.outer_stride | operand.inner_stride) % 4 == 0;
}

Result result_of(const GemmArgs& call) {
  const MatrixStrides strides = effective(call.c_strides, call, call.m, call.n);
  Destination to{};
  to.matrix = {call.c, call.first_moment, call.second_moment};
  to.column_sums = {call.column_sums, call.bias_first_moment, call.bias_second_moment};
  to.epilogue = call.epilogue;
  to.update = call.update;
  to.wide = aligned(to) && (call.n | strides.outer | strides.inner | strides.row) % 4 == 0;
  return {to, call.outer, call.inner, call.m, call.n, strides};
}

}  // namespace

void plan_gemm(Planner& planner, const GemmArgs& call) {
  GemmParameters p{};
  p.a = make_operand(call.a, effective(call.a_strides, call, call.m, call.k), true);
  p.b = make_operand(call.b, effective(call.b_strides, call, call.k, call.n), false);
  const Result result = result_of(call);
  const bool wide =
      result.destination.wide && is_wide(p.a, call.m, call.k) && is_wide(p.b, call.n, call.k);
  const i64 matrices = planner.narrow(call.outer * call.inner, "matrices");
  const Tiling tiling =
      choose_tiling(planner, Family::GemmParameters, {call.m, call.n, call.k, matrices, wide});

  const SplitK sum(planner, result, tiling.splits());
  p.grid = tiling.grid;
  p.grid.split_stride = sum.split_stride();
  p.inner = divisor(call.inner);
  p.c_strides = sum.target().strides;
  p.destination = sum.target().destination;
  planner.launch(tiling.entry, tiling.blocks_per_matrix() * matrices, p);
  sum.finish();
}

}  // namespace ct::gpu
