// Copies a 16-bit operand so that matrix cores can read it in chunks: dense, aligned, and padded
// with zeros. A thread writes one chunk.
#pragma once

#include "kernels/vector.hpp"

namespace ct::kernels {

CT_INLINE void ct_pad(const PadParameters& p, u32 block) {
  const u32 index = block * kBlockThreads + device::thread_index();
  if (index >= p.chunks) return;
  Division place = divide(index, p.padded[0]);
  const int first = 8 * place.remainder;
  i64 offset = first * p.strides[0];
  int count = p.extents[0] - first;
  CT_UNROLL for (int axis = 1; axis < 4; ++axis) {
    place = divide(place.quotient, p.padded[axis]);
    offset += place.remainder * p.strides[axis];
    count = i32(place.remainder) < p.extents[axis] ? count : 0;
  }
  u32 words[4] = {};
  CT_EACH(i, 8) {
    if (i < count)
      words[i / 2] |= u32{device::load(p.source + offset + i * p.strides[0])} << i % 2 * 16;
  }
  Vector<4> chunk;
  CT_EACH(i, 4) chunk[i] = bit_cast<float>(words[i]);
  store_vector(reinterpret_cast<float*>(p.target + i64{8} * index), chunk);
}

}  // namespace ct::kernels

CT_ENTRY(ct_pad, 256, PadParameters)
