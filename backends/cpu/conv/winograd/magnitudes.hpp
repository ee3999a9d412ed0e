// Magnitudes, to within a hundredth, at two instructions a vector. A NaN is the largest of all.
#pragma once

#include "cpu/rows.hpp"

namespace ct::cpu::winograd {

CT_INLINE Vec magnitude(Vec x) { return bit_cast<Vec>(bit_cast<BitsVec>(x) & 0x7fff0000u); }

// Floats without a sign are ordered as their upper halves are, and even SSE2 has a 16-bit maximum.
CT_INLINE Vec larger(Vec a, Vec b) {
  using Halves = short __attribute__((vector_size(sizeof(Vec))));
  const Halves left = bit_cast<Halves>(a), right = bit_cast<Halves>(b);
  return bit_cast<Vec>(left > right ? left : right);
}

CT_INLINE float larger(float a, float b) { return bit_cast<u32>(a) > bit_cast<u32>(b) ? a : b; }

CT_INLINE float largest_lane(Vec x) {
  return fold_lanes(x, [](Vec a, Vec b) CT_LAMBDA { return larger(a, b); })[0];
}

// A bit for each lane where a comparison holds.
CT_INLINE u32 true_lanes(IntVec mask) { return nonzero_lanes(bit_cast<Vec>(mask)); }

}  // namespace ct::cpu::winograd
