// Softmax cross-entropy with its gradient and its hits. A team takes a row.
#pragma once

#include "kernels/rows.hpp"

namespace ct::kernels {

CT_INLINE void ct_cross_entropy(const CrossEntropyParameters& p, u32 block) {
  const CrossEntropyArgs& call = p.entropy;
  const RowWalk<1> row(p.teams, block, call.classes);
  if (!row.seat.needed) return;

  Best top, truth;
  row.each([&](u32 column) { top.consider(row.read(call.logits, column)[0], column); });
  top = team_best(p.teams, top);
  float sum = 0.0f, mass = 0.0f;
  row.scan(call.logits, [&](float x) { sum += maths::exp(x - top.value); });
  sum = team_sum(p.teams, sum);

  if (call.labels) {
    if (row.seat.active) truth.index = device::load(call.labels + row.seat.line);
    mass = 1.0f;
  } else {
    row.each([&](u32 column) {
      const float target = row.read(call.targets, column)[0];
      truth.consider(target, column);
      mass += target;
    });
    truth = team_best(p.teams, truth);
    mass = team_sum(p.teams, mass);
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
  loss = team_sum(p.teams, loss);

  if (!row.seat.leads()) return;
  if (call.loss) device::store(call.loss + row.seat.line, loss);
  if (call.hit) device::store(call.hit + row.seat.line, float(top.index == truth.index));
  if (!valid) device::store(call.fault, 1);
}

}  // namespace ct::kernels
