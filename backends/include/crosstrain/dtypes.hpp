// Each dtype's size, and its conversions to and from a register. A register has 32 bits: an int32
// for the integer types, and otherwise a float32, in which truth is 1 or 0. `F` is float or a
// vector of floats, and stored bits stand in the low end of a word.
#pragma once

#include "crosstrain/kernels.hpp"
#include "crosstrain/maths.hpp"

namespace ct {

CT_INLINE int size_of(DType dtype) {
  if (dtype == DType::uint8 || dtype == DType::boolean) return 1;
  return dtype == DType::bfloat16 || dtype == DType::float16 ? 2 : 4;
}

CT_INLINE bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::uint8; }

// The same array, from element `index` on. An absent array stays absent.
CT_INLINE Array operator+(const Array& array, i64 index) {
  const u64 address = reinterpret_cast<u64>(array.data);
  return {reinterpret_cast<void*>(address ? address + index * size_of(array.dtype) : 0),
          array.dtype};
}

template <class F>
CT_INLINE F from_bfloat16(BitsOf<F> stored) {
  return bit_cast<F>(stored << 16);
}

// To the nearest, with ties to even.
template <class F>
CT_INLINE BitsOf<F> to_bfloat16(F x) {
  const BitsOf<F> bits = bits_of(x);
  return (x != x ? bits | 0x00400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

// Neither way passes through a subnormal float32, which some processors flush to zero.
template <class F>
CT_INLINE F from_float16(BitsOf<F> stored) {
  const IntOf<F> magnitude = bit_cast<IntOf<F>>(stored & 0x7fffu);
  const IntOf<F> rebiased = (magnitude << 13) + (112 << 23);
  const F normal = bit_cast<F>(magnitude >= 0x7c00 ? rebiased + (112 << 23) : rebiased);
  const F size = magnitude < 0x400 ? Lanes<F>::from_int(magnitude) * 0x1p-24f : normal;
  return bit_cast<F>(bits_of(size) | (stored & 0x8000u) << 16);
}

template <class F>
CT_INLINE BitsOf<F> to_float16(F x) {
  const F size = maths::abs(x);
  const BitsOf<F> bits = bits_of(size), zero{};
  BitsOf<F> stored = (bits - (112u << 23) + 0xfffu + (bits >> 13 & 1u)) >> 13;
  // Beside a half, floats are as far apart as float16's subnormals, so the sum rounds to one.
  stored = size < 0x1p-14f ? bits_of(size + 0.5f) - 0x3f000000u : stored;
  stored = size >= 65520.0f ? zero + 0x7c00u : stored;
  return (x != x ? zero + 0x7e00u : stored) | (bits_of(x) >> 16 & 0x8000u);
}

template <class F>
CT_INLINE F to_register(DType dtype, BitsOf<F> stored) {
  if (dtype == DType::bfloat16) return from_bfloat16<F>(stored);
  if (dtype == DType::float16) return from_float16<F>(stored);
  if (dtype == DType::boolean) return stored != 0u ? splat<F>(1.0f) : F{};
  return bit_cast<F>(stored);
}

template <class F>
CT_INLINE BitsOf<F> from_register(DType dtype, F x) {
  if (dtype == DType::bfloat16) return to_bfloat16(x);
  if (dtype == DType::float16) return to_float16(x);
  if (dtype == DType::boolean) return x != 0.0f ? BitsOf<F>{} + 1u : BitsOf<F>{};
  return dtype == DType::uint8 ? bits_of(x) & 0xffu : bits_of(x);
}

// A word whose unsigned order is that of the register's value, with NaN last.
CT_INLINE u32 sort_key(DType dtype, float x) {
  const u32 bits = bits_of(x), magnitude = bits & ~maths::kSignBit;
  if (is_integer(dtype)) return bits ^ maths::kSignBit;
  if (magnitude > 0x7f800000u) return ~0u;
  return bits & maths::kSignBit ? maths::kSignBit - magnitude : maths::kSignBit + magnitude;
}

}  // namespace ct
