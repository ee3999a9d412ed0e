// The functions that reduce their argument by a period: sine, cosine and the remainder. They hold
// for floats of any size, and follow the conventions of maths.hpp.
#pragma once

#include "crosstrain/maths.hpp"

namespace ct::maths {

// A finite |x| as mantissa · 2^exponent.
struct Unpacked {
  u32 mantissa;
  i32 exponent;
};
CT_INLINE Unpacked unpack(float x) {
  const u32 bits = bits_of(abs(x)), biased = bits >> 23;
  return biased ? Unpacked{(bits & 0x007fffffu) | 0x00800000u, i32(biased) - 150}
                : Unpacked{bits, -149};
}

// sin(r + quadrant π/2), for |r| <= π/4.
template <class F>
CT_INLINE F sine_in_quadrant(F r, BitsOf<F> quadrant) {
  const F rr = r * r;
  const F sine = r + r * rr * polynomial(rr, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880);
  const F cosine = polynomial(rr, 1.f, -1.f / 2, 1.f / 24, -1.f / 720, 1.f / 40320, -1.f / 3628800);
  const F value = (quadrant & 1u) != 0u ? cosine : sine;
  return bit_cast<F>(bits_of(value) ^ ((quadrant & 2u) << 30));
}

// sin(x + quadrant π/2) for x >= 1, by Payne-Hanek reduction: of the bits of 2/π, those that would
// only add whole turns are skipped, and the next 96 multiply the mantissa.
struct SineOfLarge {
  CT_INLINE float operator()(float x, u32 quadrant) const {
    const Unpacked number = unpack(x);
    // A word of zeros leads the fraction. A table in memory would cost a GPU thread its stack.
    const u32 skipped = number.exponent + 30;
    u64 first = 0x00000000a2f9836e, second = 0x4e441529fc2757d1;
    if (skipped >= 64) first = second, second = 0xf534ddc0db629599;
    if (skipped >= 128) first = second, second = 0x3c439041fe5163ab;
    const u64 third = skipped >= 64 ? 0x3c439041fe5163ab : 0xf534ddc0db629599;
    const u32 shift = skipped % 64;
    const u64 upper = first << shift | second >> 1 >> (63 - shift);
    const u64 lower = (second << shift | third >> 1 >> (63 - shift)) >> 32;
    // x / (π/2) modulo 4, with 62 bits after the point.
    const u64 quarters = upper * number.mantissa + (lower * number.mantissa >> 32);
    const u32 nearest = u32((quarters + (u64{1} << 61)) >> 62);
    const float r = float(bit_cast<i64>(quarters << 2)) * 0x1.921fb6p-64f;
    return x < infinity<float>() ? sine_in_quadrant(r, nearest + quadrant) : not_a_number<float>();
  }
};

// sin(x + quarter_turns π/2). Relative error below 3e-7.
template <class F>
CT_INLINE F shifted_sine(F x, u32 quarter_turns) {
  // sin(-a + qπ/2) = sin(a + (2 - q)π/2)
  const F a = abs(x);
  const BitsOf<F> quadrant = BitsOf<F>{} + quarter_turns;
  const BitsOf<F> start = int_bits_of(x) < 0 ? 2u - quadrant : quadrant;
  const F shifted = a * 0.636619772f + kRoundingShift;
  const F n = shifted - kRoundingShift;
  // Cody-Waite reduction: π/2 in parts of eleven bits, whose products with n are exact.
  const F r = (((a - n * 0x1.92p+0f) - n * 0x1.fb4p-12f) - n * 0x1.444p-24f) - n * 0x1.68c234p-39f;
  return Lanes<F>::patch(a > 8192.0f, sine_in_quadrant(r, bits_of(shifted) + start), SineOfLarge{},
                         a, start);
}

// |a % b| for finite |a| >= |b| > 0, exactly, by long division of their mantissas.
struct RemainderOfLarger {
  CT_INLINE float operator()(float a, float b) const {
    const Unpacked dividend = unpack(a), divisor = unpack(b);
    u32 remainder = dividend.mantissa;
    i32 places = dividend.exponent - divisor.exponent;
    do {
      const i32 step = places < 8 ? places : 8;
      remainder = (remainder << step) % divisor.mantissa;
      places -= step;
    } while (places > 0);
    if (remainder != 0 && (a < 0.0f) != (b < 0.0f)) remainder = divisor.mantissa - remainder;
    const i32 half = divisor.exponent / 2;
    return float(remainder) * bit_cast<float>((half + 127) << 23) *
           bit_cast<float>((divisor.exponent - half + 127) << 23);
  }
};

// Python's a % b, which has the sign of b. It is rounded once.
template <class F>
CT_INLINE F mod(F a, F b) {
  const auto is_defined = (abs(a) < infinity<F>()) & (abs(b) > 0.0f);
  const auto wraps = ((int_bits_of(a) ^ int_bits_of(b)) < 0) & (a != 0.0f);
  const F size = Lanes<F>::patch(is_defined & (abs(a) >= abs(b)), wraps ? abs(b) - abs(a) : abs(a),
                                 RemainderOfLarger{}, a, b);
  return is_defined ? with_sign_of(size, b) : not_a_number<F>();
}

}  // namespace ct::maths
