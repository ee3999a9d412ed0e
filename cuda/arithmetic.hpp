// Arithmetic that an NVIDIA GPU does in one instruction. hip/ and backends/sim/ offer the same
// names.
#pragma once

#include "crosstrain/dtypes.hpp"

namespace ct::device {

CT_INLINE float widen_float16(u32 stored) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(stored)));
  return x;
}

// Two values rounded to a 16-bit dtype, the first in the low half.
CT_INLINE u32 pack_pair(DType dtype, float low, float high) {
  u32 word;
#if __CUDA_ARCH__ >= 800
  if (dtype == DType::bfloat16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
#else
  if (dtype == DType::bfloat16) return to_bfloat16(low) | to_bfloat16(high) << 16;
  asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

// To about two units in the last place. A subnormal result is zero.
CT_INLINE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace ct::device
