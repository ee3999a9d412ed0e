// cuda/arithmetic.hpp explains each name.
#pragma once

#include "crosstrain/dtypes.hpp"

namespace ct::device {

inline float widen_float16(u32 stored) { return from_float16<float>(stored & 0xffffu); }

inline u32 pack_pair(DType dtype, float low, float high) {
  return from_register(dtype, low) | from_register(dtype, high) << 16;
}

inline float exp2(float x) { return x < -126.0f ? 0.0f : __builtin_exp2f(x); }

}  // namespace ct::device
