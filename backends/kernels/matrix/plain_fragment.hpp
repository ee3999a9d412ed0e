// A fragment of float32 operands, in ordinary multiply-adds; cuda/mma.hpp explains the names.
// Four lanes share a row, and hold four neighbouring columns each.
#pragma once

#include "kernels/matrix/shared_tile.hpp"

namespace ct::kernels {

struct PlainFragment {
  using Element = float;
  static constexpr int kK = 4, kRowsPerLane = 64 / device::kWaveSize, kSums = 4 * kRowsPerLane;
  static constexpr int kLeftWords = kK * kRowsPerLane, kRightWords = kK * 4;

  static CT_INLINE int rows_per_lane() { return kRowsPerLane; }
  static CT_INLINE int slot(int e) { return e / 4; }
  static CT_INLINE int row(int slot) { return lane() / 4 + 8 * slot; }
  static CT_INLINE int column(int e) { return lane() % 4 * 4 + e % 4; }
  static CT_INLINE int row_lanes() { return 3; }

  template <class Read>
  static CT_INLINE void read_left(u32* words, Read read) {
    CT_EACH(slot, kRowsPerLane) read(words + kK * slot, kK, row(slot), 0);
  }
  template <class At>
  static CT_INLINE void load_right(u32* words, At at, bool k_major) {
    CT_EACH(i, 4) {
      const Vector<4> four = load_shared_vector<4>(k_major ? at(column(i), 0) : at(column(0), i));
      CT_EACH(j, 4) words[k_major ? 4 * i + j : 4 * j + i] = bits_of(four[j]);
    }
  }

  static CT_INLINE void left_of(DType, u32* words, const float* sums, int k) {
    CT_EACH(e, kSums) words[e] = bits_of(device::shuffle_xor(sums[e], lane() % 4 ^ k / 4, 4));
  }
  template <class At>
  static CT_INLINE void load_chained(u32* words, At at) {
    load_right(words, at, false);
  }

  static CT_INLINE void multiply_add(DType, float* sums, const u32* a, const u32* b) {
    CT_EACH(k, kK) CT_EACH(e, kSums) {
      sums[e] += bit_cast<float>(a[e / 4 * kK + k]) * bit_cast<float>(b[e % 4 * kK + k]);
    }
  }

 private:
  static CT_INLINE int lane() { return u32(device::thread_index()) % device::kWaveSize; }
};

}  // namespace ct::kernels
