// A run is the one or four neighbouring floats that a thread moves with one instruction.
#pragma once

#include "crosstrain/formulas.hpp"
#include "kernels/parameters.hpp"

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
struct Run {
  float lane[kWidth];

  CT_INLINE float& operator[](int i) { return lane[i]; }
  CT_INLINE float operator[](int i) const { return lane[i]; }
  CT_INLINE void operator+=(const Run& other) { CT_EACH(i, kWidth) lane[i] += other[i]; }
};

template <int kWidth>
CT_INLINE Run<kWidth> filled(float value) {
  Run<kWidth> run;
  CT_EACH(i, kWidth) run[i] = value;
  return run;
}

// The type that a run has in memory.
template <int kWidth>
struct Packed {
  using Type = float;
};
template <>
struct Packed<4> {
  using Type = device::Float4;
};

CT_INLINE float pack(const Run<1>& run) { return run[0]; }
CT_INLINE device::Float4 pack(const Run<4>& run) { return {{run[0], run[1], run[2], run[3]}}; }
CT_INLINE Run<1> unpack(float one) { return {{one}}; }
CT_INLINE Run<4> unpack(const device::Float4& four) {
  return {{four.lane[0], four.lane[1], four.lane[2], four.lane[3]}};
}

template <int kWidth>
CT_INLINE Run<kWidth> load_run(const float* address, device::Site site = device::here()) {
  return unpack(
      device::load(reinterpret_cast<const typename Packed<kWidth>::Type*>(address), site));
}
template <int kWidth>
CT_INLINE void store_run(float* address, const Run<kWidth>& run,
                         device::Site site = device::here()) {
  device::store(reinterpret_cast<typename Packed<kWidth>::Type*>(address), pack(run), site);
}
template <int kWidth>
CT_INLINE Run<kWidth> load_shared_run(const float* address, device::Site site = device::here()) {
  return unpack(
      device::load_shared(reinterpret_cast<const typename Packed<kWidth>::Type*>(address), site));
}
template <int kWidth>
CT_INLINE void store_shared_run(float* address, const Run<kWidth>& run,
                                device::Site site = device::here()) {
  device::store_shared(reinterpret_cast<typename Packed<kWidth>::Type*>(address), pack(run), site);
}

struct Cell {
  i32 image;
  i32 y;
  i32 x;
  i32 run;
};

CT_INLINE Cell cell_at(const Cells& cells, u32 index) {
  const Division run = divide(index, cells.runs);
  const Division x = divide(run.quotient, cells.width);
  const Division y = divide(x.quotient, cells.height);
  return {i32(y.quotient), i32(y.remainder), i32(x.remainder), i32(run.remainder)};
}

}  // namespace ct::kernels

// Defines an entry point that runs `body` on runs of four floats where it may, and else of one.
#define CT_EITHER_WIDTH(entry, Parameters, body)         \
  CT_INLINE void entry(const Parameters& p, u32 block) { \
    if (p.wide) return body<4>(p, block);                \
    body<1>(p, block);                                   \
  }
