// Softmax cross-entropy with its gradient and its hits. A reduction group takes a row: one pass
// with an online softmax, and a second for the gradient. A row of any length moves in vectors, but
// for the few elements before its first aligned one and after its last.
#pragma once

#include "kernels/groups.hpp"
#include "kernels/real.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void cross_entropy(const GroupLaunch<CrossEntropyArgs>& p, u32 block) {
  const CrossEntropyArgs& call = p.call;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const DType dtype = dtype_at<kWidth>(call.dtype);
  const i64 start = lane.line * (call.classes + call.padding);
  const float* targets = call.targets + lane.line * call.classes;
  const u32 classes = lane.active ? u32(call.classes) : 0;
  const u32 head = lesser(u32(-start) % kWidth, classes), tail = (classes - head) % kWidth;
  // Calls `visit(column, logits)` with this thread's vectors.
  const auto each = [&](auto visit) {
    CT_ROLLED for (u32 column = head + lane.member * kWidth; column < classes - tail;
                   column += lane.members * kWidth) {
      visit(column, load_real<kWidth>(call.logits, dtype, start + column));
    }
    CT_ROLLED for (u32 i = lane.member; kWidth > 1 && i < head + tail; i += lane.members) {
      const u32 column = i < head ? i : classes - 1 - (i - head);
      visit(column, load_real<1>(call.logits, dtype, start + column));
    }
  };
  const auto exp = [](float x) { return kWidth == 8 ? natural_exp(x) : maths::exp(x); };
  const float lowest = -maths::infinity<float>();

  Best<float> top{lowest}, truth = top;
  float sum = 0.0f, mass = 0.0f;
  each([&](u32 column, auto x) {
    constexpr int kCount = sizeof x / sizeof(float);
    const float old = top.value;
    bool may_win = false;
    CT_EACH(i, kCount) may_win |= !(x[i] < old);
    if (may_win) {
      CT_EACH(i, kCount) top.consider(x[i], column + i);
    }
    const float base = top.value == lowest ? 0.0f : top.value;
    if (may_win) sum *= exp(old - base);
    CT_EACH(i, kCount) sum += exp(x[i] - base);
  });
  const float own_top = top.value;
  top = group_best(p.groups, top);
  sum = group_sum(p.groups, sum * exp(own_top - top.value));
  const float log_sum = maths::log(sum);

  float loss = 0.0f;
  if (call.labels) {
    if (lane.active) truth.index = device::load(call.labels + lane.line);
    mass = 1.0f;
    if (truth.index < classes) {
      loss = log_sum - (load_real<1>(call.logits, dtype, start + truth.index)[0] - top.value);
    }
  } else {
    CT_ROLLED for (u32 column = lane.member; column < classes; column += lane.members) {
      const float target = device::load(targets + column);
      const float x = load_real<1>(call.logits, dtype, start + column)[0];
      truth.consider(target, column);
      mass += target;
      if (target != 0.0f) loss += target * (log_sum - (x - top.value));
    }
    truth = group_best(p.groups, truth);
    const Vector<2> sums = group_sum(p.groups, Vector<2>{{mass, loss}});
    mass = sums[0];
    loss = sums[1];
  }
  const bool valid = truth.index < classes;

  if (call.gradient && lane.active) {
    const float share = mass / sum;
    const float scale =
        call.scale * (call.row_scales ? device::load(call.row_scales + lane.line) : 1.0f);
    each([&](u32 column, auto x) {
      CT_EACH(i, int(sizeof x / sizeof(float))) {
        const float target =
            call.labels ? float(column + i == truth.index) : device::load(targets + column + i);
        x[i] = valid && scale != 0.0f ? scale * (exp(x[i] - top.value) * share - target) : 0.0f;
      }
      store_real(call.gradient, dtype, start + column, x);
    });
  }

  if (!lane.leads()) return;
  if (call.loss) device::store(call.loss + lane.line, loss);
  if (call.hit) device::store(call.hit + lane.line, float(top.index == truth.index));
  if (!valid) device::store(call.fault, 1);
}
CT_ANY_WIDTH(ct_cross_entropy, GroupLaunch<CrossEntropyArgs>, cross_entropy)

}  // namespace ct::kernels

CT_ENTRY(ct_cross_entropy, 256, GroupLaunch<CrossEntropyArgs>)
CT_ENTRY(ct_cross_entropy_x8, 256, GroupLaunch<CrossEntropyArgs>)
