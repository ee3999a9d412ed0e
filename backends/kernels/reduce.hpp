// Reduces the middle axis of (outer, extent, inner). A reduction group takes one split of the
// extent for one result. Neighbouring threads lie along `inner` and then along the extent, as the
// elements do.
#pragma once

#include "kernels/array.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

CT_INLINE void ct_reduce(const ReduceParameters& p, u32 block) {
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const Division line = divide(lane.line, p.splits);
  const i64 inner = p.groups.columns, begin = line.remainder * p.split_extent;
  const u32 count = lane.active ? lesser(p.extent - begin, p.split_extent) : 0;
  const i64 first = (line.quotient * p.extent + begin) * inner + lane.column;
  const i64 result = lane.line * inner + lane.column;

  const auto term = [&](u32 i) { return load_array<1>(p.x, first + i * inner)[0]; };
  const auto fold = [&](float total, auto merge) {
    CT_ROLLED for (u32 i = lane.member; i < count; i += lane.members) total = merge(total, term(i));
    return combine(p.groups, Vector<1>{{total}}, [&](const Vector<1>& a, const Vector<1>& b) {
      return Vector<1>{{merge(a[0], b[0])}};
    })[0];
  };
  // A minimum is the maximum of the values with their order reversed, by flipping these bits.
  const auto choose = [&](auto lowest, u32 flipped_bits) {
    using T = decltype(lowest);
    const u32 flip = p.op == ReduceOp::min || p.op == ReduceOp::argmin ? flipped_bits : 0;
    Best<T> best{lowest};
    CT_ROLLED for (u32 i = lane.member; i < count; i += lane.members) {
      best.consider(bit_cast<T>(bits_of(term(i)) ^ flip), i);
    }
    best = group_best(p.groups, best);
    if (p.indices && lane.leads()) {
      device::store(p.indices + result, p.x_indices
                                            ? device::load(p.x_indices + first + best.index * inner)
                                            : i32(begin + best.index));
    }
    return bit_cast<float>(bit_cast<u32>(best.value) ^ flip);
  };

  const bool is_sum = p.op == ReduceOp::sum, are_integers = is_integer(p.x.dtype);
  float value = 0.0f;
  if (is_sum && p.x.dtype == DType::float32) {  // the usual case, whose loop is unrolled
    const float* x = static_cast<const float*>(p.x.data) + first;
    for (u32 i = lane.member; i < count; i += lane.members) value += device::load(x + i * inner);
    value = group_sum(p.groups, value) * p.scale;
  } else if (!is_sum && p.op != ReduceOp::product) {
    value = are_integers ? choose(i32(maths::kSignBit), ~0u)
                         : choose(-maths::infinity<float>(), maths::kSignBit);
  } else if (are_integers) {
    value = fold(bit_cast<float>(u32{!is_sum}), [&](float a, float b) {
      return bit_cast<float>(is_sum ? bits_of(a) + bits_of(b) : bits_of(a) * bits_of(b));
    });
  } else {
    value = fold(float(!is_sum), [&](float a, float b) { return is_sum ? a + b : a * b; });
    if (is_sum) value *= p.scale;
  }
  if (p.values && lane.leads()) device::store(p.values + result, value);
}

}  // namespace ct::kernels

CT_ENTRY(ct_reduce, 256, ReduceParameters)
