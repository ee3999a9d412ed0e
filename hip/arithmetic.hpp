// Arithmetic that an AMD GPU does in one instruction; cuda/arithmetic.hpp explains each name.
#pragma once

#include "crosstrain/dtypes.hpp"

namespace ct::device {

CT_INLINE float widen_float16(u32 stored) { return bit_cast<_Float16>(u16(stored)); }

CT_INLINE u32 pack_pair(DType dtype, float low, float high) {
  if (dtype == DType::bfloat16) return to_bfloat16(low) | to_bfloat16(high) << 16;
  return bit_cast<u16>(_Float16(low)) | u32{bit_cast<u16>(_Float16(high))} << 16;
}

// Without a maths library, older compilers have only the instruction behind this builtin.
CT_INLINE float exp2(float x) {
#if __has_builtin(__builtin_amdgcn_exp2f)
  return __builtin_amdgcn_exp2f(x);
#else
  return __builtin_exp2f(x);
#endif
}

}  // namespace ct::device
