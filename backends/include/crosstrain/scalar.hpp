// What the shared formulas need from a number type. It is given here for `float`; the CPU backend
// gives it for its vectors. No system header is included, because AMD code builds without any.
#pragma once

// A GPU's device.hpp defines this first.
#ifndef CT_INLINE
#define CT_INLINE inline __attribute__((always_inline))
#endif

namespace ct {

using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

template <class To, class From>
CT_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// The float nearest to x's square root, from a function that may give either of its neighbours.
template <class Estimate>
CT_INLINE float nearest_root(float x, Estimate estimate) {
  const bool tiny = x < 0x1p-96f;  // whose residuals would underflow
  const float square = tiny ? x * 0x1p32f : x, guess = estimate(square);
  const float below = bit_cast<float>(bit_cast<u32>(guess) - 1);
  const float above = bit_cast<float>(bit_cast<u32>(guess) + 1);
  float root = __builtin_fmaf(-below, guess, square) <= 0 ? below : guess;
  root = __builtin_fmaf(-above, guess, square) > 0 ? above : root;
  return tiny ? root * 0x1p-16f : root;
}

template <class F>
struct Lanes;

template <>
struct Lanes<float> {
  using Int = i32;
  using Bits = u32;
  static CT_INLINE float splat(float x) { return x; }
  static CT_INLINE Int truncate(float x) { return static_cast<Int>(x); }
  static CT_INLINE float from_int(Int x) { return static_cast<float>(x); }
  static CT_INLINE float multiply_add(float a, float b, float c) { return a * b + c; }
  static CT_INLINE float sqrt(float x) {
#if defined(__AMDGCN__) && __clang_major__ < 18  // these emit the bare instruction
    return nearest_root(x, [](float square) { return __builtin_sqrtf(square); });
#else
    return __builtin_sqrtf(x);
#endif
  }
  // `result`, but `rare(operands...)` in the lanes where `mask` holds. `rare` takes scalars.
  template <class Rare, class... Operands>
  static CT_INLINE float patch(bool mask, float result, Rare rare, Operands... operands) {
    return mask ? rare(operands...) : result;
  }
};

template <class F>
using IntOf = typename Lanes<F>::Int;
template <class F>
using BitsOf = typename Lanes<F>::Bits;

template <class F>
CT_INLINE F splat(float x) {
  return Lanes<F>::splat(x);
}
template <class F>
CT_INLINE BitsOf<F> bits_of(F x) {
  return bit_cast<BitsOf<F>>(x);
}
template <class F>
CT_INLINE IntOf<F> int_bits_of(F x) {
  return bit_cast<IntOf<F>>(x);
}

}  // namespace ct
