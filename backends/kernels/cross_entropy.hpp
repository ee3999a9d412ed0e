// Softmax cross-entropy with its gradient and its hits. A reduction group takes a row.
#pragma once

#include "kernels/rows.hpp"

namespace ct::kernels {

CT_INLINE void ct_cross_entropy(const GroupLaunch<CrossEntropyArgs>& p, u32 block) {
  const CrossEntropyArgs& call = p.call;
  const RowWalk<1> row(p.groups, block, call.classes);
  if (!row.lane.needed) return;

  Best<float> top{-maths::infinity<float>()}, truth = top;
  row.each([&](u32 column) { top.consider(row.read(call.logits, column)[0], column); });
  top = group_best(p.groups, top);
  float sum = 0.0f, mass = 0.0f;
  row.scan(call.logits, [&](float x) { sum += maths::exp(x - top.value); });
  sum = group_sum(p.groups, sum);

  if (call.labels) {
    if (row.lane.active) truth.index = device::load(call.labels + row.lane.line);
    mass = 1.0f;
  } else {
    row.each([&](u32 column) {
      const float target = row.read(call.targets, column)[0];
      truth.consider(target, column);
      mass += target;
    });
    truth = group_best(p.groups, truth);
    mass = group_sum(p.groups, mass);
  }
  const bool valid = truth.index < u32(call.classes);

  const float log_sum = maths::log(sum), share = mass / sum;
  float loss = 0.0f;
  row.each([&](u32 column) {
    const float x = row.read(call.logits, column)[0] - top.value;
    const float target =
        call.labels ? float(column == truth.index) : row.read(call.targets, column)[0];
    if (target != 0.0f) loss += target * (log_sum - x);
    if (!call.gradient) return;
    device::store(call.gradient + row.start + column,
                  valid ? call.scale * (maths::exp(x) * share - target) : 0.0f);
  });
  loss = group_sum(p.groups, loss);

  if (!row.lane.leads()) return;
  if (call.loss) device::store(call.loss + row.lane.line, loss);
  if (call.hit) device::store(call.hit + row.lane.line, float(top.index == truth.index));
  if (!valid) device::store(call.fault, 1);
}

}  // namespace ct::kernels

CT_ENTRY(ct_cross_entropy, 256, GroupLaunch<CrossEntropyArgs>)
