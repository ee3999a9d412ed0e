// Softmax and layer normalisation along the rows of (rows, columns), and their gradients.
// A reduction group takes a row. Its later passes find the row in cache.
#pragma once

#include "kernels/groups.hpp"

namespace ct::kernels {

template <int kWidth>
class RowWalk {
 public:
  const Lane lane;
  const i64 start;

  CT_INLINE RowWalk(const ReductionGroups& groups, u32 block, i64 columns)
      : lane(lane_of(groups, block)),
        start(lane.line * columns),
        columns_(lane.active ? u32(columns) : 0) {}

  // Calls `visit(column)` for this thread's vectors.
  template <class Visit>
  CT_INLINE void each(Visit visit) const {
    CT_ROLLED for (u32 column = lane.member * kWidth; column < columns_;
                   column += lane.members * kWidth) {
      visit(column);
    }
  }

  CT_INLINE Vector<kWidth> read(const float* array, u32 column) const {
    return load_vector<kWidth>(array + start + column);
  }

  // Calls `visit(value)` for this thread's elements.
  template <class Visit>
  CT_INLINE void scan(const float* array, Visit visit) const {
    each([&](u32 column) {
      const Vector<kWidth> vector = read(array, column);
      CT_EACH(i, kWidth) visit(vector[i]);
    });
  }

  template <class Formula>
  CT_INLINE void map(float* target, const float* source, Formula formula) const {
    each([&](u32 column) {
      Vector<kWidth> vector = read(source, column);
      CT_EACH(i, kWidth) vector[i] = formula(vector[i]);
      store_vector(target + start + column, vector);
    });
  }

 private:
  const u32 columns_;
};

template <int kWidth>
CT_INLINE void softmax(const GroupLaunch<RowArgs>& p, u32 block) {
  const RowWalk<kWidth> row(p.groups, block, p.call.columns);
  if (!row.lane.needed) return;
  float top = -maths::infinity<float>(), sum = 0.0f;
  row.scan(p.call.x, [&](float x) { top = maths::maximum(top, x); });
  top = combine(p.groups, Vector<1>{{top}}, [](const Vector<1>& a, const Vector<1>& b) {
    return Vector<1>{{maths::maximum(a[0], b[0])}};
  })[0];
  row.scan(p.call.x, [&](float x) { sum += maths::exp(x - top); });
  const float share = 1.0f / group_sum(p.groups, sum);
  row.map(p.call.y, p.call.x, [&](float x) { return maths::exp(x - top) * share; });
}
CT_EITHER_WIDTH(ct_softmax, GroupLaunch<RowArgs>, softmax)

template <int kWidth>
CT_INLINE void layer_norm(const GroupLaunch<RowArgs>& p, u32 block) {
  const RowWalk<kWidth> row(p.groups, block, p.call.columns);
  if (!row.lane.needed) return;
  // Distances from the first element stay small when the mean is large.
  const float pivot = row.lane.active ? device::load(p.call.x + row.start) : 0.0f;
  const float columns = float(p.call.columns);
  float sum = 0.0f, squares = 0.0f;
  row.scan(p.call.x, [&](float x) { sum += x - pivot; });
  const float mean = group_sum(p.groups, sum) / columns;
  row.scan(p.call.x, [&](float x) { squares += (x - pivot - mean) * (x - pivot - mean); });
  const float variance = group_sum(p.groups, squares) / columns;
  const float inverse = 1.0f / Lanes<float>::sqrt(variance + p.call.epsilon);
  if (row.lane.leads()) device::store(p.call.inverse_deviation + row.lane.line, inverse);
  row.map(p.call.y, p.call.x, [&](float x) { return (x - pivot - mean) * inverse; });
}
CT_EITHER_WIDTH(ct_layer_norm, GroupLaunch<RowArgs>, layer_norm)

// Both gradients are x = formula(g, y, Σ g, Σ g y).
template <int kWidth, class Formula>
CT_INLINE void row_gradient(const GroupLaunch<RowArgs>& p, const RowWalk<kWidth>& row,
                            Formula formula) {
  Vector<2> sums{};
  row.each([&](u32 column) {
    const Vector<kWidth> g = row.read(p.call.gradient, column), y = row.read(p.call.y, column);
    CT_EACH(i, kWidth) sums += Vector<2>{{g[i], g[i] * y[i]}};
  });
  sums = group_sum(p.groups, sums);
  row.each([&](u32 column) {
    const Vector<kWidth> g = row.read(p.call.gradient, column), y = row.read(p.call.y, column);
    Vector<kWidth> x;
    CT_EACH(i, kWidth) x[i] = formula(g[i], y[i], sums[0], sums[1]);
    store_vector(p.call.x + row.start + column, x);
  });
}

template <int kWidth>
CT_INLINE void softmax_backward(const GroupLaunch<RowArgs>& p, u32 block) {
  const RowWalk<kWidth> row(p.groups, block, p.call.columns);
  if (!row.lane.needed) return;
  row_gradient(p, row, [](float g, float y, float, float dot) { return y * (g - dot); });
}
CT_EITHER_WIDTH(ct_softmax_backward, GroupLaunch<RowArgs>, softmax_backward)

template <int kWidth>
CT_INLINE void layer_norm_backward(const GroupLaunch<RowArgs>& p, u32 block) {
  const RowWalk<kWidth> row(p.groups, block, p.call.columns);
  if (!row.lane.needed) return;
  const float share = 1.0f / float(p.call.columns);
  const float inverse =
      row.lane.active ? device::load(p.call.inverse_deviation + row.lane.line) : 0.0f;
  row_gradient(p, row, [&](float g, float y, float sum, float dot) {
    return inverse * (g - sum * share - y * (dot * share));
  });
}
CT_EITHER_WIDTH(ct_layer_norm_backward, GroupLaunch<RowArgs>, layer_norm_backward)

}  // namespace ct::kernels

CT_ENTRY(ct_layer_norm, 256, GroupLaunch<RowArgs>)
CT_ENTRY(ct_layer_norm_backward, 256, GroupLaunch<RowArgs>)
CT_ENTRY(ct_softmax, 256, GroupLaunch<RowArgs>)
CT_ENTRY(ct_softmax_backward, 256, GroupLaunch<RowArgs>)
