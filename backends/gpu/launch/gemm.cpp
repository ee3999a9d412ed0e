#include <cstdlib>

#include "gpu/launch/products.hpp"

namespace ct::gpu {
namespace {

// The stride of an axis with one element means nothing, and must not spoil an alignment.
MatrixStrides effective(MatrixStrides strides, const GemmArgs& call, i64 rows, i64 columns) {
  return {call.outer > 1 ? strides.outer : 0, call.inner > 1 ? strides.inner : 0,
          rows > 1 ? strides.row : 0, columns > 1 ? strides.column : 0};
}

Factor make_factor(const float* values, const MatrixStrides& strides, bool left) {
  const i64 line = left ? strides.row : strides.column, depth = left ? strides.column : strides.row;
  const bool along_depth = depth != 0 && (line == 0 || std::abs(depth) < std::abs(line));
  return {values, strides.outer, strides.inner, line, depth, along_depth};
}

bool is_wide(const Factor& factor, i64 lines, i64 depth) {
  const i64 near = factor.along_depth ? factor.depth_stride : factor.line_stride;
  const i64 far = factor.along_depth ? factor.line_stride : factor.depth_stride;
  const i64 extent = factor.along_depth ? depth : lines;
  return near == 1 && aligned(factor.values) &&
         (extent | far | factor.outer_stride | factor.inner_stride) % 4 == 0;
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

// Picking is for the CPU's sake. Here the batch is copied to workspace first.
GemmArgs with_loaded_batch(Planner& planner, GemmArgs call) {
  const bool picks_rows = call.a_picks.axis == MatrixAxis::row;
  float* batch = planner.reserve<float>(call.m * call.k);
  BatchArgs load{call.a_picks.order, call.a_picks.cursor, picks_rows ? call.m : call.k, 1, {}};
  load.arrays[0] = {const_cast<float*>(call.a), batch, picks_rows ? call.k : call.m,
                    DType::float32};
  plan_batch(planner, load, false);
  call.a = batch;
  call.a_picks = {};
  return call;
}

}  // namespace

void plan_gemm(Planner& planner, const GemmArgs& call) {
  if (call.a_picks.axis != MatrixAxis::none)
    return plan_gemm(planner, with_loaded_batch(planner, call));
  GemmParameters p{};
  p.a = make_factor(call.a, effective(call.a_strides, call, call.m, call.k), true);
  p.b = make_factor(call.b, effective(call.b_strides, call, call.k, call.n), false);
  const Result result = result_of(call);
  const bool wide =
      result.destination.wide && is_wide(p.a, call.m, call.k) && is_wide(p.b, call.n, call.k);
  const i64 matrices = planner.narrow(call.outer * call.inner, "matrices");
  const Tiling tiling =
      choose_tiling(planner, Family::GemmParameters, {call.m, call.n, call.k, matrices, wide});

  const SplitSum sum(planner, result, tiling.splits());
  p.grid = tiling.grid;
  p.grid.split_stride = sum.split_stride();
  p.inner = divisor(call.inner);
  p.c_strides = sum.target().strides;
  p.destination = sum.target().destination;
  planner.launch(tiling.entry, tiling.blocks_per_matrix() * matrices, p);
  sum.finish();
}

}  // namespace ct::gpu
