// Moves the elements of an Array of any dtype to and from registers; see dtypes.hpp.
#pragma once

#include "cpu/rows.hpp"

namespace ct::cpu {

inline bool is_narrow(const Array& array) { return size_of(array.dtype) < 4; }
inline float* words_of(const Array& array) { return static_cast<float*>(array.data); }

// `count` elements, `stride` apart, into consecutive registers; and back.
void load_registers(const Array& source, i64 stride, i64 count, float* registers);
void store_registers(const Array& target, i64 stride, i64 count, const float* registers);

// Consecutive elements. Integers become floats if the target holds floats.
void convert_run(const Array& target, const Array& source, i64 count);

// Up to a vector of elements, with zeros in the other lanes.
template <bool kNarrow>
CT_INLINE Vec load(const Array& array, i64 index, i64 count) {
  if (!kNarrow) return load(words_of(array) + index, count);
  float registers[kLanes] = {};
  load_registers(array + index, 1, std::min<i64>(count, kLanes), registers);
  return load(registers);
}

}  // namespace ct::cpu
