// Loops over a run of consecutive floats, for kernels to compose.
#pragma once

#include "cpu/builder.hpp"
#include "cpu/vector.hpp"
#include "crosstrain/formulas.hpp"

#define CT_LAMBDA __attribute__((always_inline))

namespace ct::cpu {

// Calls body(index, count) for each vector of [0, size). The count is a constant in all but the
// last.
template <class Body>
CT_INLINE void for_each_vector(i64 size, Body body) {
  i64 index = 0;
  for (; index + kLanes <= size; index += kLanes) body(index, i64{kLanes});
  if (index < size) body(index, size - index);
}

CT_INLINE Vec keep_first(Vec x, i64 count) {
  return count >= kLanes ? x : lane_numbers() < static_cast<i32>(count) ? x : Vec{};
}

// Lane by lane, the sum of term(index, count) over the vectors of [0, size). Blocks are summed
// apart, so that rounding errors grow slowly.
template <class Term>
CT_INLINE Vec sum_vectors(i64 size, Term term) {
  constexpr i64 kBlock = 64 * kLanes;
  Vec total{};
  for (i64 start = 0; start < size; start += kBlock) {
    Vec sum{};
    for_each_vector(std::min(kBlock, size - start),
                    [&](i64 i, i64 count) CT_LAMBDA { sum += term(start + i, count); });
    total += sum;
  }
  return total;
}

// In every lane.
CT_INLINE Vec sum_across(Vec x) {
  return fold_lanes(x, [](Vec a, Vec b) { return a + b; });
}

// Passes over NaNs.
CT_INLINE Vec larger(Vec candidate, Vec best) { return candidate > best ? candidate : best; }

// The largest that is not NaN, in every lane.
CT_INLINE Vec largest_of(const float* values, i64 size) {
  const float lowest = -maths::infinity<float>();
  Vec best = broadcast(lowest);
  for_each_vector(size, [&](i64 i, i64 count)
                            CT_LAMBDA { best = larger(load_or(values + i, count, lowest), best); });
  return fold_lanes(best, larger);
}

// The index of the first NaN, or else of the first value equal to `wanted`, which must be there.
inline i64 find_first(const float* values, i64 size, Vec wanted) {
  constexpr float kNowhere = kLanes;
  const Vec lanes = Lanes<Vec>::from_int(lane_numbers());
  const auto first_lane = [&](IntVec matches) {
    return fold_lanes(matches ? lanes : broadcast(kNowhere),
                      [](Vec a, Vec b) { return a < b ? a : b; })[0];
  };
  i64 found = -1;
  for (i64 i = 0; i < size; i += kLanes) {
    const Vec x = load(values + i, size - i);
    if (const float lane = first_lane(x != x); lane != kNowhere) return i + static_cast<i64>(lane);
    if (found >= 0) continue;
    if (const float lane = first_lane(x == wanted); lane != kNowhere) {
      found = i + static_cast<i64>(lane);
    }
  }
  return found;
}

// Bit for bit.
CT_INLINE void copy_run(float* target, const float* source, i64 size) {
  for_each_vector(
      size, [&](i64 i, i64 count) CT_LAMBDA { store(target + i, load(source + i, count), count); });
}

CT_INLINE void fill_run(float* target, Vec value, i64 size) {
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA { store(target + i, value, count); });
}

// Several threads may do this at once.
inline void raise_fault(i32* fault) { __atomic_store_n(fault, 1, __ATOMIC_RELAXED); }

}  // namespace ct::cpu
