// How an operand lies in shared memory for fragments to load, and how threads bring it there.
#pragma once

#include "fragment.hpp"
#include "kernels/array.hpp"

namespace ct::kernels {

using Chunk = device::Float4;  // the 16 bytes that a thread moves at once

// Rows of kWidth elements. A chunk of padding after each row, and more after each eight, keeps
// every fragment's loads free of bank conflicts, whichever way it reads the tile.
template <class Element, int kWidth>
struct SharedTile {
  static constexpr int kChunk = sizeof(Chunk) / sizeof(Element), kChunks = kWidth / kChunk;
  static constexpr int kPitch = kWidth + kChunk, kSkew = sizeof(Element) == 2 ? 32 : 8;
  template <int kRows>
  static constexpr int kElements = kRows * kPitch + kRows / 8 * kSkew;

  // Offsets add, as long as one of the two rows is a multiple of 8.
  static CT_INLINE int offset(int row, int column) {
    return row * kPitch + (row >> 3) * kSkew + column;
  }

  // A thread's first chunk. Eight threads store together, so in a narrow tile they take two rows
  // that lie half the banks apart.
  static CT_INLINE int row_of(u32 thread) {
    return kChunks > 4 ? thread / kChunks : thread / 32 * 8 + thread / 8 % 4 + (thread & 4);
  }
  static CT_INLINE int column_of(u32 thread) { return thread % kChunks * kChunk; }
};

}  // namespace ct::kernels
