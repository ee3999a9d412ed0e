// Counter-based random numbers: the same bits on every backend, in any order of evaluation.
#pragma once

#include "crosstrain/scalar.hpp"

namespace ct {

template <int kRotation, class Bits>
CT_INLINE Bits rotate_left(Bits x) {
  return (x << kRotation) | (x >> (32 - kRotation));
}

template <int kRotation, class Bits>
CT_INLINE void threefry_round(Bits& x0, Bits& x1) {
  x0 += x1;
  x1 = rotate_left<kRotation>(x1) ^ x0;
}

template <int kGroup, class Bits, class Key>
CT_INLINE void threefry_group(Bits& x0, Bits& x1, Key key0, Key key1) {
  constexpr bool kOdd = kGroup % 2 == 1;
  threefry_round<kOdd ? 13 : 17>(x0, x1);
  threefry_round<kOdd ? 15 : 29>(x0, x1);
  threefry_round<kOdd ? 26 : 16>(x0, x1);
  threefry_round<kOdd ? 6 : 24>(x0, x1);
  x0 += key0;
  x1 += key1 + u32{kGroup};
}

// The first word of Threefry-2x32-20 (Salmon et al., 2011) with the key (seed, 0). It needs no
// multiplication, which is slow or missing in several vector instruction sets.
template <class Key, class Bits>
CT_INLINE Bits threefry(Key seed, Bits x0, Bits x1) {
  const Key zero{};
  const Key parity = seed ^ 0x1bd11bdau;
  x0 += seed;
  threefry_group<1>(x0, x1, zero, parity);
  threefry_group<2>(x0, x1, parity, seed);
  threefry_group<3>(x0, x1, seed, zero);
  threefry_group<4>(x0, x1, zero, parity);
  threefry_group<5>(x0, x1, parity, seed);
  return x0;
}

// In [0, 1), from the top 24 bits.
template <class F>
CT_INLINE F as_uniform(BitsOf<F> bits) {
  return Lanes<F>::from_int(bit_cast<IntOf<F>>(bits >> 8)) * 0x1p-24f;
}

template <class F>
CT_INLINE F uniform(BitsOf<F> seed, BitsOf<F> position, BitsOf<F> draw) {
  return as_uniform<F>(threefry(seed, position, draw));
}

}  // namespace ct
