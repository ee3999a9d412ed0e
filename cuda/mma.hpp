// A fragment is one wave's part in c (16, 16) += a (16, kK) · bᵀ (16, kK): 16-bit operands in
// words, and float32 sums. This one is NVIDIA's, for tensor cores. `Instructions` supplies mma.sync
// and ldmatrix: fragment.hpp the real ones, and the simulator its own.
//
// Every fragment offers the names below. `at(line, k)` gives an element's address in shared memory.
#pragma once

#include "crosstrain/kernels.hpp"

namespace ct::device {

template <class Instructions>
struct MmaFragment : Instructions {
  using Element = u16;
  static constexpr int kK = 16, kLeftWords = 4, kRightWords = 4, kSums = 8, kRowsPerLane = 2;

  // A lane's sum e is at (row(slot(e)), column(e)). From an even e on, `adjacent()` are neighbours.
  static CT_INLINE int rows_per_lane() { return 2; }
  static CT_INLINE int slot(int e) { return e / 2 % 2; }
  static CT_INLINE int row(int slot) { return lane() / 4 + 8 * slot; }
  static CT_INLINE int column(int e) { return e / 4 * 8 + lane() % 4 * 2 + e % 2; }
  static CT_INLINE int adjacent() { return 2; }
  // The lanes that share a row differ in these bits.
  static CT_INLINE int row_lanes() { return 3; }

  // With `k_major`, k runs along memory, and otherwise the lines do.
  template <class At>
  static CT_INLINE void load_left(u32* words, At at, bool k_major) {
    load(words, at, k_major, lane() & 8, lane() / 16 * 8);
  }
  template <class At>
  static CT_INLINE void load_right(u32* words, At at, bool k_major) {
    load(words, at, k_major, lane() / 16 * 8, lane() & 8);
  }

  // From any memory: `read(words, count, line, k)` fetches `count` words.
  template <class Read>
  static CT_INLINE void read_left(u32* words, Read read) {
    CT_UNROLL for (int i = 0; i < 4; ++i) read(words + i, 1, row(i % 2), column(i / 2 * 4));
  }

  // Chains two GEMMs in registers. The left operand is the columns from `k` on of sums that lie
  // side by side, and `load_chained` loads the right one, whose lines run along memory.
  static CT_INLINE void left_of(DType dtype, u32* words, const float* sums, int /*k*/) {
    CT_UNROLL for (int i = 0; i < 4; ++i) words[i] = pack_pair(dtype, sums[2 * i], sums[2 * i + 1]);
  }
  template <class At>
  static CT_INLINE void load_chained(u32* words, At at) {
    load_right(words, at, false);
  }

  static CT_INLINE void multiply_add(DType dtype, float* sums, const u32* a, const u32* b) {
    CT_UNROLL for (int half = 0; half < 2; ++half) {
      if constexpr (Instructions::kHasK16) {
        Instructions::mma_m16n8k16(dtype, sums + 4 * half, a, b + 2 * half);
      } else {
        Instructions::mma_m16n8k8(sums + 4 * half, a, b[2 * half]);
        Instructions::mma_m16n8k8(sums + 4 * half, a + 2, b[2 * half + 1]);
      }
    }
  }

 private:
  static CT_INLINE int lane() { return u32(thread_index()) % 32; }

  // Each eight lanes name the rows of one 8 × 8 piece.
  template <class At>
  static CT_INLINE void load(u32* words, At at, bool k_major, int line, int k) {
    const int own = lane() % 8;
    if (k_major) return Instructions::template ldmatrix_x4<false>(words, at(line + own, k));
    Instructions::template ldmatrix_x4<true>(words, at(line, k + own));
  }
};

}  // namespace ct::device
