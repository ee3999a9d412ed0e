// A copy whose source and target are contiguous along different axes. A block turns one square in
// shared memory, so that it both reads and writes whole lines.
#pragma once

#include "kernels/vector.hpp"

namespace ct::kernels {

// The spare column puts a column's elements in different banks.
struct Square {
  float values[kTransposeSide][kTransposeSide + 1];
};

CT_INLINE void ct_transpose(const TransposeParameters& p, u32 block) {
  constexpr int kRowStep = kBlockThreads / kTransposeSide, kPasses = kTransposeSide / kRowStep;
  const float* source = static_cast<const float*>(p.source.array.data);
  float* target = static_cast<float*>(p.target.array.data);
  int left[2];  // of each of the square's axes, from its corner
  CT_EACH(axis, kMaxRank) {
    const Division place = divide(block, p.blocks[axis]);
    const u32 first = place.remainder * (axis < 2 ? kTransposeSide : 1);
    if (axis < 2) left[axis % 2] = p.extents[axis % 2] - first;
    source += first * p.source.strides[axis];
    target += first * p.target.strides[axis];
    block = place.quotient;
  }

  auto& square = device::shared<Square>().values;
  const u32 thread = device::thread_index();
  const int across = thread % kTransposeSide, first_row = thread / kTransposeSide;
  float held[kPasses] = {};
  CT_EACH(pass, kPasses) {
    const int row = first_row + pass * kRowStep;
    if (across < left[0] && row < left[1]) {
      held[pass] = device::load(source + row * p.source.strides[1] + across);
    }
  }
  CT_EACH(pass, kPasses)
  device::store_shared(&square[first_row + pass * kRowStep][across], held[pass]);
  device::barrier();
  CT_EACH(pass, kPasses) {
    const int row = first_row + pass * kRowStep;
    if (across < left[1] && row < left[0]) {
      device::store(target + row * p.target.strides[0] + across,
                    device::load_shared(&square[across][row]));
    }
  }
}

}  // namespace ct::kernels

CT_ENTRY(ct_transpose, 256, TransposeParameters)
