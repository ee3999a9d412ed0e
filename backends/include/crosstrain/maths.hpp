// The maths functions of every backend, from arithmetic and bit operations alone. `F` is float or a
// vector of floats. Every function passes NaN on. The stated bounds are on the error against
// float64, and tests/kernels/test_maths.py holds each backend to them.
#pragma once

#include "crosstrain/scalar.hpp"

namespace ct::maths {

constexpr u32 kSignBit = 0x80000000u;
// Adding this leaves the nearest integer in the low bits of a float smaller than 2^22.
constexpr float kRoundingShift = 12582912.0f;
constexpr i32 kRoundingShiftBits = 0x4b400000;
// ln 2 in two parts; the first is short, so that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375f;
constexpr float kLn2Low = -2.12194440e-4f;

template <class F>
CT_INLINE F infinity() {
  return splat<F>(bit_cast<float>(0x7f800000u));
}
template <class F>
CT_INLINE F not_a_number() {
  return splat<F>(bit_cast<float>(0x7fc00000u));
}
template <class F>
CT_INLINE F abs(F x) {
  return bit_cast<F>(bits_of(x) & ~kSignBit);
}
template <class F>
CT_INLINE F with_sign_of(F magnitude, F x) {
  return bit_cast<F>(bits_of(magnitude) | (bits_of(x) & kSignBit));
}
template <class F>
CT_INLINE F maximum(F a, F b) {
  return ((a > b) | (a != a)) ? a : b;
}
template <class F>
CT_INLINE F minimum(F a, F b) {
  return ((a < b) | (a != a)) ? a : b;
}
template <class F>
CT_INLINE F clamp(F x, float low, float high) {
  x = x < low ? splat<F>(low) : x;
  return x > high ? splat<F>(high) : x;
}

// c0 + c1 x + c2 x² + ...
template <class F>
CT_INLINE F polynomial(F, float c0) {
  return splat<F>(c0);
}
template <class F, class... Rest>
CT_INLINE F polynomial(F x, float c0, float c1, Rest... rest) {
  return polynomial(x, c1, rest...) * x + c0;
}

// Exact; halves go to the even neighbour.
template <class F>
CT_INLINE F round(F x) {
  constexpr float kFirstWithoutFraction = 8388608.0f;
  const F rounded = (abs(x) + kFirstWithoutFraction) - kFirstWithoutFraction;
  return abs(x) < kFirstWithoutFraction ? with_sign_of(rounded, x) : x;
}
template <class F>
CT_INLINE F floor(F x) {
  const F nearest = round(x);
  return nearest > x ? nearest - 1.0f : nearest;
}

// Toward zero, saturating; NaN gives 0. Processors disagree outside the range, so it is defined
// here.
template <class F>
CT_INLINE IntOf<F> to_int(F x) {
  return Lanes<F>::truncate(x == x ? clamp(x, -2147483648.0f, 2147483520.0f) : F{});
}

// e^r - 1 for |r| <= ln(2)/2, by its Taylor series.
template <class F>
CT_INLINE F expm1_near_zero(F r) {
  return r + r * r * polynomial(r, 1.f / 2, 1.f / 6, 1.f / 24, 1.f / 120, 1.f / 720, 1.f / 5040);
}

// 2^n e^r, for |r| <= ln(2)/2. `shifted` is n + kRoundingShift.
template <class F>
CT_INLINE F scaled_exp(F shifted, F r) {
  // 2^n in two factors, since n = 128 and n < -126 have no float of their own.
  const IntOf<F> exponent = bit_cast<IntOf<F>>(bits_of(shifted) - u32{kRoundingShiftBits});
  const IntOf<F> half = exponent >> 1;
  const F first = bit_cast<F>((bit_cast<BitsOf<F>>(half) + 127u) << 23);
  const F second = bit_cast<F>((bit_cast<BitsOf<F>>(exponent - half) + 127u) << 23);
  return (expm1_near_zero(r) + 1.0f) * first * second;
}

// Relative error below 2e-7, where the result is a normal number.
template <class F>
CT_INLINE F exp(F x) {
  x = clamp(x, -104.0f, 89.0f);
  const F shifted = x * 1.44269504f + kRoundingShift;
  const F n = shifted - kRoundingShift;
  return scaled_exp(shifted, (x - n * kLn2High) - n * kLn2Low);
}

// Relative error below 5e-7.
template <class F>
CT_INLINE F expm1(F x) {
  return abs(x) < 0.3465f ? with_sign_of(expm1_near_zero(x), x) : exp(x) - 1.0f;
}

// A positive x as 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
template <class F>
struct Binade {
  F n, f;
};
template <class F>
CT_INLINE Binade<F> binade(F x) {
  constexpr u32 kRootHalf = 0x3f3504f3u;
  const auto subnormal = x < 1.17549435e-38f;
  const BitsOf<F> moved = bits_of(subnormal ? x * 8388608.0f : x) - kRootHalf;
  return {Lanes<F>::from_int(bit_cast<IntOf<F>>(moved) >> 23) - (subnormal ? splat<F>(23.0f) : F{}),
          bit_cast<F>((moved & 0x007fffffu) + kRootHalf) - 1.0f};
}

// `result` if x is positive and finite, and otherwise what any logarithm of x is.
template <class F>
CT_INLINE F with_log_limits(F x, F result) {
  result = x == infinity<F>() ? x : result;
  result = x == 0.0f ? -infinity<F>() : result;
  return x >= 0.0f ? result : not_a_number<F>();
}

// Relative error below 2e-7.
template <class F>
CT_INLINE F log(F x) {
  const auto [n, f] = binade(x);
  // log(1 + f) = 2 atanh(s), and 2s = f - sf keeps the leading term exact.
  const F s = f / (f + 2.0f);
  const F tail = s * s * polynomial(s * s, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
  return with_log_limits(x, n * kLn2High + (f - (s * (f - tail) - n * kLn2Low)));
}

// The number high + low. `high` has 12 significant bits, so the product of two is exact, with or
// without a fused multiply-add.
template <class F>
struct Split {
  F high, low;
};
template <class F>
CT_INLINE Split<F> split(F x) {
  const F high = bit_cast<F>(bits_of(x) & 0xfffff000u);
  return {high, x - high};
}

// The logarithm of a positive, finite x, to about 29 bits.
template <class F>
CT_INLINE Split<F> precise_log(F x) {
  const auto [n, f] = binade(x);
  const F inverse = 1.0f / (f + 2.0f), s = f * inverse, s_high = split(s).high;
  const Split<F> parts = split(f);
  const F s_low = (((f - 2.0f * s_high) - s_high * parts.high) - s_high * parts.low) * inverse;
  const F t = s_high + s_low;
  const F tail = t * t * t * polynomial(t * t, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11);
  const F rest = (2.0f * s_low + n * kLn2Low) + tail;
  const F high = split(n * kLn2High + (2.0f * s_high + rest)).high;
  return {high, ((n * kLn2High - high) + 2.0f * s_high) + rest};
}

// log(x) (high + low), where `high` has 12 bits. Relative error below 7e-8, so a power of the base
// gives a whole number.
template <class F>
CT_INLINE F scaled_log(F x, float high, float low) {
  const Split<F> natural = precise_log(x);
  return with_log_limits(x,
                         natural.high * high + (natural.low * (high + low) + natural.high * low));
}
template <class F>
CT_INLINE F log2(F x) {
  return scaled_log(x, 0x1.714p+0f, 0x1.47652cp-12f);
}
template <class F>
CT_INLINE F log10(F x) {
  return scaled_log(x, 0x1.bcap-2f, 0x1.7b1526p-14f);
}

// Relative error below 4e-7. The quotient undoes the rounding of 1 + x.
template <class F>
CT_INLINE F log1p(F x) {
  const F u = x + 1.0f;
  return ((u == 1.0f) | (u == infinity<F>())) ? x : log(u) * (x / (u - 1.0f));
}

// Relative error below 5e-7.
template <class F>
CT_INLINE F tanh(F x) {
  // e^2x - 1 = 2^n (e^r - 1) + (2^n - 1). In this range it costs half of what expm1 does.
  const F doubled = (abs(x) > 10.0f ? splat<F>(10.0f) : abs(x)) * 2.0f;
  const F shifted = doubled * 1.44269504f + kRoundingShift;
  const F n = shifted - kRoundingShift;
  const F power = bit_cast<F>((bits_of(shifted) + 127u) << 23);
  const F e = expm1_near_zero((doubled - n * kLn2High) - n * kLn2Low) * power + (power - 1.0f);
  return with_sign_of(e / (e + 2.0f), x);
}

// Relative error below 4e-7, where the result is a normal number.
template <class F>
CT_INLINE F sigmoid(F x) {
  const F e = exp(-abs(x));
  return (x < 0.0f ? e : splat<F>(1.0f)) / (e + 1.0f);
}

// Relative error below 3e-7. Least-squares fits: of erf(x)/x up to 1, of erfc(x) e^(x²) beyond.
template <class F>
CT_INLINE F erf(F x) {
  const F a = clamp(abs(x), 0.0f, 4.0f);
  const F near = a * polynomial(a * a, 1.12837917f, -0.376126269f, 0.112835973f, -0.0268543242f,
                                0.00518930358f, -0.00080187822f, 7.88225508e-05f);
  const F scaled = polynomial(1.0f / (a * 0.5f + 1.0f), 0.00185731163f, 0.259397549f, 0.397853418f,
                              -0.0662783902f, 0.638246624f, -0.231340116f);
  return with_sign_of(a < 1.0f ? near : 1.0f - scaled * exp(-a * a), x);
}

// C's pow. Relative error below 4e-7, where the result is a normal number.
template <class F>
CT_INLINE F pow(F x, F y) {
  // The exponential would magnify the rounding of y log x up to 88 times.
  const Split<F> logarithm = precise_log(abs(x)), parts = split(y);
  const F rough = y * with_log_limits(abs(x), logarithm.high + logarithm.low);
  const F bounded = clamp(rough, -104.0f, 89.0f);
  const F high = rough == bounded ? parts.high * logarithm.high : bounded;
  const F low = rough == bounded ? parts.low * logarithm.high + y * logarithm.low : F{};
  const F shifted = bounded * 1.44269504f + kRoundingShift;
  const F n = shifted - kRoundingShift;
  F result = scaled_exp(shifted, (high - n * kLn2High) + (low - n * kLn2Low));
  result = ((x == 1.0f) | ((x == -1.0f) & (y == y))) ? splat<F>(1.0f) : result;
  const auto odd = (round(y) == y) & (round(y * 0.5f) != y * 0.5f);
  result = odd ? with_sign_of(result, x) : result;
  result = ((x < 0.0f) & (x > -infinity<F>()) & (round(y) != y)) ? not_a_number<F>() : result;
  return y == 0.0f ? splat<F>(1.0f) : result;
}

}  // namespace ct::maths
