// AMD's matrix core instructions. wmma_mfma.hpp explains the fragment that they serve.
#pragma once

#include "arithmetic.hpp"
#include "wmma_mfma.hpp"

// gfx1250 has WMMA instructions of other shapes, so it takes the plain path.
#if defined(__GFX11__) || (defined(__GFX12__) && !defined(__gfx1250__)) || defined(__gfx908__) || \
    defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define CT_MATRIX_FLOAT16 1
#define CT_MATRIX_BFLOAT16 1

namespace ct::device {

template <class T, int kCount>
using Registers = T __attribute__((ext_vector_type(kCount)));

template <class T, int kCount, class Word>
CT_INLINE Registers<T, kCount> registers_of(const Word* words) {
  constexpr int kWords = kCount * sizeof(T) / 4;
  if constexpr (kWords == 1) {
    return bit_cast<Registers<T, kCount>>(words[0]);
  } else {
    Registers<Word, kWords> all;
    CT_UNROLL for (int i = 0; i < kWords; ++i) all[i] = words[i];
    return bit_cast<Registers<T, kCount>>(all);
  }
}

struct MatrixInstructions {
#if defined(__GFX11__)
  static constexpr int kK = 16, kWords = 8, kSums = 8;
#elif defined(__GFX12__)
  static constexpr int kK = 16, kWords = 4, kSums = 8;
#else
  static constexpr int kK = 32, kWords = 4, kSums = 4;
#endif

  static CT_INLINE void multiply_add(DType dtype, float* sums, const u32* a, const u32* b) {
    auto c = registers_of<float, kSums>(sums);
    // Takes `count` elements of each operand at a time.
#define CT_MULTIPLY(builtin, Type, count, ...)                                     \
  CT_UNROLL for (int i = 0; i < kWords; i += count / 2) {                          \
    c = __builtin_amdgcn_##builtin(registers_of<Type, count>(a + i),               \
                                   registers_of<Type, count>(b + i), __VA_ARGS__); \
  }
    if (dtype == DType::bfloat16) {
#if defined(__GFX11__)
      CT_MULTIPLY(wmma_f32_16x16x16_bf16_w32, short, 16, c)
#elif defined(__GFX12__)
      CT_MULTIPLY(wmma_f32_16x16x16_bf16_w32_gfx12, short, 8, c)
#elif defined(__gfx908__)
      CT_MULTIPLY(mfma_f32_16x16x8bf16, short, 2, c, 0, 0, 0)
#else
      CT_MULTIPLY(mfma_f32_16x16x16bf16_1k, short, 4, c, 0, 0, 0)
#endif
    } else {
#if defined(__GFX11__)
      CT_MULTIPLY(wmma_f32_16x16x16_f16_w32, _Float16, 16, c)
#elif defined(__GFX12__)
      CT_MULTIPLY(wmma_f32_16x16x16_f16_w32_gfx12, _Float16, 8, c)
#else
      CT_MULTIPLY(mfma_f32_16x16x16f16, _Float16, 4, c, 0, 0, 0)
#endif
    }
#undef CT_MULTIPLY
    CT_UNROLL for (int e = 0; e < kSums; ++e) sums[e] = c[e];
  }
};

using Fragment = AmdFragment<MatrixInstructions>;

}  // namespace ct::device

#else
#define CT_MATRIX_FLOAT16 0
#define CT_MATRIX_BFLOAT16 0
#endif
