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

bool is_wide(const GemmOperand& operand, i64 lines, i64 k, DType dtype) {
  const i64 near = operand.k_major ? operand.k_stride : operand.line_stride;
  const i64 far = operand.k_major ? operand.line_stride : operand.k_stride;
  const i64 extent = operand.k_major ? k : lines;
  return near == 1 && aligned(operand.values) &&
         fills_vectors(extent | far | operand.outer_stride | operand.inner_stride, dtype);
}

// For matrix cores: the operand itself if each row of it starts on 16 bytes, or else a copy.
GemmOperand in_chunks(Planner& planner, const GemmArgs& call, GemmOperand operand, i64 lines) {
  i64& near = operand.k_major ? operand.k_stride : operand.line_stride;
  i64& far = operand.k_major ? operand.line_stride : operand.k_stride;
  const i64 columns = operand.k_major ? call.k : lines, rows = operand.k_major ? lines : call.k;
  if (near == 1 && aligned(operand.values) &&
      (far | operand.outer_stride | operand.inner_stride) % 8 == 0) {
    return operand;
  }
  const i64 inner = operand.inner_stride ? call.inner : 1,
            outer = operand.outer_stride ? call.outer : 1;
  operand.values = padded_copy(
      planner, operand.values,
      {{columns, near}, {rows, far}, {inner, operand.inner_stride}, {outer, operand.outer_stride}});
  near = 1;
  far = round_up(columns, 8);
  operand.inner_stride = inner > 1 ? rows * far : 0;
  operand.outer_stride = outer > 1 ? inner * rows * far : 0;
  return operand;
}

Result result_of(const GemmArgs& call) {
  const MatrixStrides strides = effective(call.c_strides, call, call.m, call.n);
  Destination to{};
  to.matrix = {call.c, call.first_moment, call.second_moment};
  to.column_sums = {call.column_sums, call.bias_first_moment, call.bias_second_moment};
  to.epilogue = call.epilogue;
  to.update = call.update;
  to.dtype = call.result_dtype;
  // Matrix tiles can end a row with single elements.
  const i64 columns = call.dtype == DType::float32 ? call.n : 0;
  to.wide = aligned(to) && (columns | strides.outer | strides.inner | strides.row) % 4 == 0;
  return {to, call.outer, call.inner, call.m, call.n, strides};
}

GemmOperand left_of(const GemmArgs& call) {
  return make_operand(call.a, effective(call.a_strides, call, call.m, call.k), true);
}
GemmOperand right_of(const GemmArgs& call) {
  return make_operand(call.b, effective(call.b_strides, call, call.k, call.n), false);
}

}  // namespace

void plan_gemv(Planner& planner, const GemmArgs& call) {
  constexpr i64 kLeastPerThread = 8;
  const bool is_one_row = call.m == 1;
  const GemmOperand vector = is_one_row ? left_of(call) : right_of(call);
  const i64 lines = is_one_row ? call.n : call.m;
  GemvParameters p{};
  p.dtype = call.dtype;
  p.matrix = is_one_row ? right_of(call) : left_of(call);
  p.vector = vector.values;
  p.vector_stride = vector.k_stride;
  p.k = p.k_per_split = planner.narrow(call.k, "terms in a sum", kMaxIndex / 2);
  p.channel_step = is_one_row;
  p.wide = is_wide(p.matrix, lines, call.k, call.dtype) &&
           (!p.matrix.k_major || (vector.k_stride == 1 && aligned(vector.values)));
  const i64 width = width_of(p.wide, call.dtype);
  i64 splits = 1;
  if (p.matrix.k_major) {
    const i64 to_fill = std::min(planner.threads_to_fill() / lines, call.k / width / 2);
    const i64 members = std::max<i64>(planner.device.wave_size, to_fill);
    p.groups = make_groups(planner, lines, 1, std::min(members, call.k / width));
  } else {
    p.groups = make_groups(planner, 1, lines / width, ceil_divide(call.k, kLeastPerThread),
                           vectors_in_a_line(p.wide));
    splits = planner.choose_splits(call.k, blocks_of(p.groups) * kBlockThreads,
                                   kLeastPerThread << p.groups.group_bits);
    p.k_per_split = u32(ceil_divide(call.k, splits));
    p.groups.lines = u32(splits = ceil_divide(call.k, p.k_per_split));
  }
  const SplitK sum(planner, result_of(call), splits);
  p.split_stride = sum.split_stride();
  p.result_stride = is_one_row ? 1 : sum.target().strides.row;
  p.destination = sum.target().destination;
  planner.launch(CT_ENTRY_FOR(ct_gemv, p.wide, call.dtype), blocks_of(p.groups), p);
  sum.finish();
}

void plan_gemm(Planner& planner, const GemmArgs& call) {
  const i64 matrices = planner.narrow(call.outer * call.inner, "matrices");
  const bool is_plain =
      matrices == 1 && !call.column_sums && call.update.optimizer == Optimizer::none;
  if (is_plain && std::min(call.m, call.n) == 1 && planner.variant.tile.empty())
    return plan_gemv(planner, call);

  GemmParameters p{};
  p.a = left_of(call);
  p.b = right_of(call);
  if (call.dtype != DType::float32) {
    p.a = in_chunks(planner, call, p.a, call.m);
    p.b = in_chunks(planner, call, p.b, call.n);
  }
  const Result result = result_of(call);
  const bool wide = result.destination.wide && is_wide(p.a, call.m, call.k, call.dtype) &&
                    is_wide(p.b, call.n, call.k, call.dtype);
  const Tiling tiling = choose_tiling(planner, Family::GemmParameters,
                                      {call.m, call.n, call.k, matrices, wide, call.dtype});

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
