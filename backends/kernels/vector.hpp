// A vector is the neighbouring floats that a thread moves with one instruction.
#pragma once

#include "crosstrain/formulas.hpp"
#include "kernels/entry.hpp"

// Repeats a statement for constant values of `index`, which keeps small arrays in registers.
#define CT_EACH(index, count) CT_UNROLL for (int index = 0; index < (count); ++index)

namespace ct::kernels {

template <class T>
CT_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
CT_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

struct Division {
  u32 quotient;
  u32 remainder;
};

CT_INLINE Division divide(u32 number, const Divisor& by) {
  const u32 quotient = (device::multiply_high(number, by.multiplier) + number) >> by.shift;
  return {quotient, number - quotient * by.value};
}

template <int kWidth>
struct Vector {
  float lane[kWidth];

  CT_INLINE float& operator[](int i) { return lane[i]; }
  CT_INLINE float operator[](int i) const { return lane[i]; }
  CT_INLINE void operator+=(const Vector& other) { CT_EACH(i, kWidth) lane[i] += other[i]; }
};

template <int kWidth>
CT_INLINE Vector<kWidth> filled(float value) {
  Vector<kWidth> vector;
  CT_EACH(i, kWidth) vector[i] = value;
  return vector;
}

CT_INLINE Vector<8> joined(const Vector<4>& low, const Vector<4>& high) {
  return {{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]}};
}
CT_INLINE Vector<4> half_of(const Vector<8>& vector, int i) {
  return {{vector[4 * i], vector[4 * i + 1], vector[4 * i + 2], vector[4 * i + 3]}};
}

// The type that a vector has in memory.
template <int kWidth>
struct Packed {
  using Type = float;
};
template <>
struct Packed<4> {
  using Type = device::Float4;
};

CT_INLINE float pack(const Vector<1>& vector) { return vector[0]; }
CT_INLINE device::Float4 pack(const Vector<4>& vector) {
  return {{vector[0], vector[1], vector[2], vector[3]}};
}
CT_INLINE Vector<1> unpack(float one) { return {{one}}; }
CT_INLINE Vector<4> unpack(const device::Float4& four) {
  return {{four.lane[0], four.lane[1], four.lane[2], four.lane[3]}};
}

template <int kWidth>
CT_INLINE Vector<kWidth> load_vector(const float* address, device::Site site = device::here()) {
  if constexpr (kWidth == 8) {
    return joined(load_vector<4>(address, site), load_vector<4>(address + 4, site));
  } else {
    return unpack(
        device::load(reinterpret_cast<const typename Packed<kWidth>::Type*>(address), site));
  }
}
template <int kWidth>
CT_INLINE void store_vector(float* address, const Vector<kWidth>& vector,
                            device::Site site = device::here()) {
  if constexpr (kWidth == 8) {
    CT_EACH(i, 2) store_vector(address + 4 * i, half_of(vector, i), site);
  } else {
    device::store(reinterpret_cast<typename Packed<kWidth>::Type*>(address), pack(vector), site);
  }
}
template <int kWidth>
CT_INLINE Vector<kWidth> load_shared_vector(const float* address,
                                            device::Site site = device::here()) {
  return unpack(
      device::load_shared(reinterpret_cast<const typename Packed<kWidth>::Type*>(address), site));
}
template <int kWidth>
CT_INLINE void store_shared_vector(float* address, const Vector<kWidth>& vector,
                                   device::Site site = device::here()) {
  device::store_shared(reinterpret_cast<typename Packed<kWidth>::Type*>(address), pack(vector),
                       site);
}

struct Cell {
  i32 image;
  i32 y;
  i32 x;
  i32 vector;
};

CT_INLINE Cell cell_at(const Cells& cells, u32 index) {
  const Division vector = divide(index, cells.vectors);
  const Division x = divide(vector.quotient, cells.width);
  const Division y = divide(x.quotient, cells.height);
  return {i32(y.quotient), i32(y.remainder), i32(x.remainder), i32(vector.remainder)};
}

}  // namespace ct::kernels

// Defines an entry point that runs `body` on vectors of four floats where it may, and else of one.
#define CT_EITHER_WIDTH(entry, Parameters, body)         \
  CT_INLINE void entry(const Parameters& p, u32 block) { \
    if (p.wide) return body<4>(p, block);                \
    body<1>(p, block);                                   \
  }
