// Reduces the middle axis of (outer, extent, inner). A team takes one split of the extent for one
// result. Neighbouring threads lie along `inner` and then along the extent, as the elements do.
#pragma once

#include "kernels/teams.hpp"

namespace ct::kernels {

CT_INLINE void ct_reduce(const ReduceParameters& p, u32 block) {
  const Seat seat = take_seat(p.teams, block);
  if (!seat.needed) return;
  const Division line = divide(seat.line, p.splits);
  const i64 inner = p.teams.columns, begin = line.remainder * p.split_extent;
  const u32 count = seat.active ? lesser(p.extent - begin, p.split_extent) : 0;
  const i64 first = (line.quotient * p.extent + begin) * inner + seat.column;
  const i64 result = seat.line * inner + seat.column;

  float value;
  if (p.op == ReduceOp::sum) {
    value = 0.0f;
    for (u32 i = seat.member; i < count; i += seat.members) {
      value += device::load(p.x + first + i * inner);
    }
    value = team_sum(p.teams, value) * p.scale;
  } else if (p.op == ReduceOp::product) {
    value = 1.0f;
    CT_ROLLED for (u32 i = seat.member; i < count; i += seat.members) {
      value *= device::load(p.x + first + i * inner);
    }
    value = combine(p.teams, Run<1>{{value}},
                    [](const Run<1>& a, const Run<1>& b) { return Run<1>{{a[0] * b[0]}}; })[0];
  } else {
    // A minimum is the maximum of the negatives.
    const u32 flip = p.op == ReduceOp::min || p.op == ReduceOp::argmin ? maths::kSignBit : 0;
    Best best;
    for (u32 i = seat.member; i < count; i += seat.members) {
      best.consider(bit_cast<float>(bits_of(device::load(p.x + first + i * inner)) ^ flip), i);
    }
    best = team_best(p.teams, best);
    value = bit_cast<float>(bits_of(best.value) ^ flip);
    if (p.indices && seat.leads()) {
      device::store(p.indices + result, p.x_indices
                                            ? device::load(p.x_indices + first + best.index * inner)
                                            : i32(begin + best.index));
    }
  }
  if (p.values && seat.leads()) device::store(p.values + result, value);
}

}  // namespace ct::kernels
