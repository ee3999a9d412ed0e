// Softmax along the rows of (rows, columns), and its gradient.
#pragma once

#include "kernels/rows.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void softmax(const GroupLaunch<SoftmaxArgs>& p, u32 block) {
  const RowWalk<kWidth> row(p.groups, block, p.call.columns, p.call.dtype);
  if (!row.lane.needed) return;
  float top = -maths::infinity<float>(), sum = 0.0f;
  row.scan(p.call.x, [&](float x) { top = maths::maximum(top, x); });
  top = combine(p.groups, Vector<1>{{top}}, [](const Vector<1>& a, const Vector<1>& b) {
    return Vector<1>{{maths::maximum(a[0], b[0])}};
  })[0];
  row.scan(p.call.x, [&](float x) { sum += maths::exp(x - top); });
  const float share = 1.0f / group_sum(p.groups, sum);
  row.each([&](u32 column) {
    Vector<kWidth> x = row.read(p.call.x, column);
    CT_EACH(i, kWidth) x[i] = maths::exp(x[i] - top) * share;
    row.write(p.call.y, column, x);
  });
}
CT_ANY_WIDTH(ct_softmax, GroupLaunch<SoftmaxArgs>, softmax)

template <int kWidth>
CT_INLINE void softmax_backward(const GroupLaunch<SoftmaxArgs>& p, u32 block) {
  const RowWalk<kWidth> row(p.groups, block, p.call.columns, p.call.dtype);
  if (!row.lane.needed) return;
  float dot = 0.0f;
  row.each([&](u32 column) {
    const Vector<kWidth> g = row.read(p.call.gradient, column), y = row.read(p.call.y, column);
    CT_EACH(i, kWidth) dot += g[i] * y[i];
  });
  dot = group_sum(p.groups, dot);
  row.each([&](u32 column) {
    Vector<kWidth> g = row.read(p.call.gradient, column);
    const Vector<kWidth> y = row.read(p.call.y, column);
    CT_EACH(i, kWidth) g[i] = y[i] * (g[i] - dot);
    row.write(p.call.x, column, g);
  });
}
CT_ANY_WIDTH(ct_softmax_backward, GroupLaunch<SoftmaxArgs>, softmax_backward)

}  // namespace ct::kernels

CT_ENTRY(ct_softmax, 256, GroupLaunch<SoftmaxArgs>)
CT_ENTRY(ct_softmax_x8, 256, GroupLaunch<SoftmaxArgs>)
CT_ENTRY(ct_softmax_backward, 256, GroupLaunch<SoftmaxArgs>)
CT_ENTRY(ct_softmax_backward_x8, 256, GroupLaunch<SoftmaxArgs>)
