// Layer normalisation and RMSNorm along the rows of (rows, columns), with their scale and shift.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/rows.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE Vector<kWidth> scale_at(const LayerNormArgs& norm, u32 column) {
  return norm.scale ? load_vector<kWidth>(norm.scale + column) : filled<kWidth>(1.0f);
}

template <int kWidth>
CT_INLINE void layer_norm(const GroupLaunch<LayerNormArgs>& p, u32 block) {
  const LayerNormArgs& norm = p.call;
  const RowWalk<kWidth> row(p.groups, block, norm.columns, norm.dtype);
  if (!row.lane.needed) return;
  const float columns = float(norm.columns);
  // Distances from the first element stay small when the mean is large.
  float pivot = 0.0f, mean = 0.0f, squares = 0.0f;
  if (norm.centres) {
    if (row.lane.active) pivot = load_real<1>(norm.x, row.dtype, row.start)[0];
    row.scan(norm.x, [&](float x) { mean += x - pivot; });
    mean = group_sum(p.groups, mean) / columns;
  }
  row.scan(norm.x, [&](float x) { squares += (x - pivot - mean) * (x - pivot - mean); });
  const float variance = group_sum(p.groups, squares) / columns;
  const float inverse = 1.0f / Lanes<float>::sqrt(variance + norm.epsilon);
  if (row.lane.leads()) {
    device::store(norm.statistics + i64{2} * row.lane.line, pivot + mean);
    device::store(norm.statistics + i64{2} * row.lane.line + 1, inverse);
  }
  row.each([&](u32 column) {
    Vector<kWidth> x = row.read(norm.x, column);
    const Vector<kWidth> scale = scale_at<kWidth>(norm, column);
    CT_EACH(i, kWidth) x[i] = (x[i] - pivot - mean) * inverse * scale[i];
    if (norm.shift) x += load_vector<kWidth>(norm.shift + column);
    finish(norm.epilogue, norm.y, row.dtype, row.start + column, column, x);
  });
}
CT_ANY_WIDTH(ct_layer_norm, GroupLaunch<LayerNormArgs>, layer_norm)

// With n the normalised x and g the gradient at n: dx = r (g - mean g - n mean(g n)).
template <int kWidth>
CT_INLINE void layer_norm_backward(const GroupLaunch<LayerNormArgs>& p, u32 block) {
  const LayerNormArgs& norm = p.call;
  const RowWalk<kWidth> row(p.groups, block, norm.columns, norm.dtype);
  if (!row.lane.needed) return;
  const float* statistics = norm.statistics + i64{2} * row.lane.line;
  const float mean = row.lane.active ? device::load(statistics) : 0.0f;
  const float inverse = row.lane.active ? device::load(statistics + 1) : 0.0f;
  Vector<kWidth> n, g;
  const auto read = [&](u32 column) {
    n = row.read(norm.x, column);
    g = row.read(norm.y, column);
    const Vector<kWidth> scale = scale_at<kWidth>(norm, column);
    CT_EACH(i, kWidth) {
      n[i] = (n[i] - mean) * inverse;
      g[i] *= scale[i];
    }
  };
  Vector<2> sums{};
  row.each([&](u32 column) {
    read(column);
    CT_EACH(i, kWidth) sums += Vector<2>{{g[i], g[i] * n[i]}};
  });
  sums = group_sum(p.groups, sums);
  const float share = 1.0f / float(norm.columns), level = norm.centres ? sums[0] * share : 0.0f;
  row.each([&](u32 column) {
    read(column);
    CT_EACH(i, kWidth) g[i] = inverse * (g[i] - level - n[i] * (sums[1] * share));
    finish(norm.epilogue, norm.x_gradient, row.dtype, row.start + column, column, g);
  });
}
CT_ANY_WIDTH(ct_layer_norm_backward, GroupLaunch<LayerNormArgs>, layer_norm_backward)

// The gradients at the scale and the shift. A reduction group sums a vector of columns over one
// split of the rows.
template <int kWidth>
CT_INLINE void layer_norm_sums(const LayerNormSumsParameters& p, u32 block) {
  const LayerNormArgs& norm = p.norm;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const DType dtype = dtype_at<kWidth>(norm.dtype);
  const u32 column = lane.column * kWidth;
  const i64 begin = lane.line * p.split_rows;
  const i64 end = lane.active ? lesser(begin + p.split_rows, norm.rows) : 0;
  Vector<kWidth> at_scale{}, at_shift{};
  for (i64 row = begin + lane.member; row < end; row += lane.members) {
    const float mean = device::load(norm.statistics + 2 * row);
    const float inverse = device::load(norm.statistics + 2 * row + 1);
    const auto x = load_real<kWidth>(norm.x, dtype, row * norm.columns + column);
    const auto g = load_real<kWidth>(norm.y, dtype, row * norm.columns + column);
    at_shift += g;
    CT_EACH(i, kWidth) at_scale[i] += g[i] * ((x[i] - mean) * inverse);
  }
  at_scale = group_sum(p.groups, at_scale);
  at_shift = group_sum(p.groups, at_shift);
  if (!lane.leads()) return;
  store_vector(norm.scale_gradient + lane.line * p.split_stride + column, at_scale);
  store_vector(norm.shift_gradient + lane.line * p.split_stride + column, at_shift);
}
CT_ANY_WIDTH(ct_layer_norm_sums, LayerNormSumsParameters, layer_norm_sums)

}  // namespace ct::kernels

CT_ENTRY(ct_layer_norm, 256, GroupLaunch<LayerNormArgs>)
CT_ENTRY(ct_layer_norm_x8, 256, GroupLaunch<LayerNormArgs>)
CT_ENTRY(ct_layer_norm_backward, 256, GroupLaunch<LayerNormArgs>)
CT_ENTRY(ct_layer_norm_backward_x8, 256, GroupLaunch<LayerNormArgs>)
CT_ENTRY(ct_layer_norm_sums, 256, LayerNormSumsParameters)
CT_ENTRY(ct_layer_norm_sums_x8, 256, LayerNormSumsParameters)
