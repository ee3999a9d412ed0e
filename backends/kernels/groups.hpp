// A reduction group: threads that reduce together, by shuffles within a wave (a warp) and through
// shared memory beyond it. ReductionGroups in parameters.hpp says how they lie in a block.
#pragma once

#include "kernels/vector.hpp"

namespace ct::kernels {

struct Lane {
  u32 line;
  u32 column;
  u32 member;
  u32 members;
  bool active;  // the cell exists
  bool needed;  // active, or others wait for this thread in `combine`

  CT_INLINE bool leads() const { return active && member == 0; }
};

CT_INLINE bool spans_waves(const ReductionGroups& groups) {
  return groups.group_bits > 0 &&
         (1 << (groups.column_bits + groups.group_bits)) > device::kWaveSize;
}

CT_INLINE Lane lane_of(const ReductionGroups& groups, u32 block) {
  const u32 thread = device::thread_index();
  const Division place = divide(block, groups.column_blocks);
  const int line_shift = groups.column_bits + groups.group_bits;
  const u32 first_line = place.quotient << (kBlockBits - line_shift);
  const u32 first_line_of_wave = first_line + ((thread - thread % device::kWaveSize) >> line_shift);
  Lane lane;
  lane.line = first_line + (thread >> line_shift);
  lane.column =
      (place.remainder << groups.column_bits) + (thread & ((1 << groups.column_bits) - 1));
  lane.members = 1 << groups.group_bits;
  lane.member = (thread >> groups.column_bits) & (lane.members - 1);
  lane.active = lane.line < groups.lines && lane.column < groups.columns;
  lane.needed = spans_waves(groups) || first_line_of_wave < groups.lines;
  return lane;
}

template <int kWidth>
CT_INLINE Vector<kWidth> shuffled(Vector<kWidth> vector, int mask) {
  CT_EACH(i, kWidth) vector[i] = device::shuffle_xor(vector[i], mask, device::kWaveSize);
  return vector;
}

struct Exchange {
  float words[4][kBlockThreads];
};

// Merges the vectors of a reduction group in a fixed order, and gives every member the result.
// `merge` must be commutative. Every needed thread must call this.
template <int kWidth, class Merge>
CT_INLINE Vector<kWidth> combine(const ReductionGroups& groups, Vector<kWidth> vector,
                                 Merge merge) {
  const int first = 1 << groups.column_bits, end = first << groups.group_bits;
  CT_ROLLED for (int mask = first; mask < lesser(end, device::kWaveSize); mask *= 2) {
    vector = merge(vector, shuffled(vector, mask));
  }
  if (!spans_waves(groups)) return vector;

  auto& words = device::shared<Exchange>().words;
  const int thread = device::thread_index(), step = greater(first, device::kWaveSize);
  const int lowest = thread & ~(end - step);
  CT_EACH(i, kWidth) device::store_shared(&words[i][thread], vector[i]);
  device::barrier();
  CT_EACH(i, kWidth) vector[i] = device::load_shared(&words[i][lowest]);
  CT_ROLLED for (int distance = step; distance < end; distance += step) {
    Vector<kWidth> other;
    CT_EACH(i, kWidth) other[i] = device::load_shared(&words[i][lowest + distance]);
    vector = merge(vector, other);
  }
  device::barrier();
  return vector;
}

template <int kWidth>
CT_INLINE Vector<kWidth> group_sum(const ReductionGroups& groups, const Vector<kWidth>& vector) {
  return combine(groups, vector, [](Vector<kWidth> a, const Vector<kWidth>& b) {
    a += b;
    return a;
  });
}

CT_INLINE Vector<8> group_sum(const ReductionGroups& groups, const Vector<8>& vector) {
  const Vector<4> low = group_sum(groups, half_of(vector, 0));
  return joined(low, group_sum(groups, half_of(vector, 1)));
}

CT_INLINE float group_sum(const ReductionGroups& groups, float value) {
  return group_sum(groups, Vector<1>{{value}})[0];
}

// The largest value so far and where it stands. The earliest wins among equals and among NaNs.
template <class T>
struct Best {
  T value;
  u32 index = ~0u;

  CT_INLINE void consider(T candidate, u32 at) {
    if (displaces(candidate, value) || (!displaces(value, candidate) && at < index)) {
      value = candidate;
      index = at;
    }
  }
};

template <class T>
CT_INLINE Best<T> group_best(const ReductionGroups& groups, Best<T> best) {
  const auto packed = [](Best<T> x) {
    return Vector<2>{{bit_cast<float>(x.value), bit_cast<float>(x.index)}};
  };
  const Vector<2> pair = combine(groups, packed(best), [&](const Vector<2>& a, const Vector<2>& b) {
    Best<T> merged{bit_cast<T>(a[0]), bits_of(a[1])};
    merged.consider(bit_cast<T>(b[0]), bits_of(b[1]));
    return packed(merged);
  });
  return {bit_cast<T>(pair[0]), bits_of(pair[1])};
}

}  // namespace ct::kernels
