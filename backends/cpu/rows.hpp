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

// In every lane. A NaN wins.
CT_INLINE Vec largest_of(const float* values, i64 size) {
  const auto larger = [](Vec a, Vec b) CT_LAMBDA { return maths::maximum(a, b); };
  const float lowest = -maths::infinity<float>();
  Vec best = broadcast(lowest);
  for_each_vector(size, [&](i64 i, i64 count)
                            CT_LAMBDA { best = larger(load_or(values + i, count, lowest), best); });
  return fold_lanes(best, larger);
}

// The index of the first value that equals `wanted`, or that is NaN if `wanted` is.
inline i64 find_first(const float* values, i64 size, Vec wanted) {
  const bool wants_nan = wanted[0] != wanted[0];
  for (i64 i = 0; i < size; i += kLanes) {
    const Vec x = load(values + i, size - i);
    const int lane = first_true(wants_nan ? x != x : x == wanted);
    if (lane < kLanes) return i + lane;
  }
  return 0;
}

// Bit for bit.
CT_INLINE void copy_run(float* target, const float* source, i64 size) {
  for_each_vector(
      size, [&](i64 i, i64 count) CT_LAMBDA { store(target + i, load(source + i, count), count); });
}

CT_INLINE void fill_run(float* target, Vec value, i64 size) {
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA { store(target + i, value, count); });
}

// Asks for the lines that a run starts in. The address need not be valid.
CT_INLINE void prefetch_run(const float* start, i64 size) {
  _Pragma("GCC unroll 4") for (i64 i = 0; i < size; i += kCacheLineFloats)
      __builtin_prefetch(start + i, 0, 2);
}

// target[column][row] = source(row)[column], for at most kLanes rows. Each row of the target gets
// `stored` floats, which is `rows` or kLanes; those past `rows` are zero.
template <class Source>
CT_INLINE void transpose_rows(Source source, i64 rows, i64 columns, float* target,
                              i64 target_stride, i64 stored) {
  i64 first = 0;
  for (; rows == kLanes && first + kLanes <= columns; first += kLanes) {
    Vec square[kLanes];
    CT_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = load(source(i) + first);
    transpose(square);
    CT_UNROLL
    for (int i = 0; i < kLanes; ++i, target += target_stride) store(target, square[i]);
  }
  for (; first < columns; first += kLanes) {
    const i64 count = std::min<i64>(kLanes, columns - first);
    Vec edge[kLanes];
    CT_UNROLL
    for (int i = 0; i < kLanes; ++i) edge[i] = i < rows ? load(source(i) + first, count) : Vec{};
    transpose(edge);
    CT_UNROLL
    for (int i = 0; i < kLanes; ++i, target += target_stride) {
      if (i < count) store(target, edge[i], stored);
    }
  }
}

// The same, for evenly spaced rows.
void transpose_strip(const float* source, i64 source_stride, i64 rows, i64 columns, float* target,
                     i64 target_stride, i64 stored);

// Several threads may do this at once.
inline void raise_fault(i32* fault) { __atomic_store_n(fault, 1, __ATOMIC_RELAXED); }

}  // namespace ct::cpu
