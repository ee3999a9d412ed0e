// The fragment for AMD's matrix cores: WMMA on gfx11 and gfx12, and MFMA on gfx9. cuda/mma.hpp
// explains the names. `Instructions` supplies the multiplication, with these sizes:
//
//            kK  words  kSums  a lane's k   a lane's columns
//   gfx11    16    8      8    all          8g + e
//   gfx12    16    4      8    8g + e       8g + e
//   MFMA     32    4      4    8g + e       4g + e
//
// Lane 16g + j holds line j of each operand. The hardware gives a lane one column of the result, so
// the operands are swapped, which makes that a row. Any order of k serves, if both operands share
// it.
#pragma once

#include "crosstrain/kernels.hpp"

namespace ct::device {

template <class Instructions>
struct AmdFragment : Instructions {
  using Element = u16;
  using Instructions::kK, Instructions::kSums, Instructions::kWords;
  static constexpr int kLeftWords = kWords, kRightWords = kWords, kRowsPerLane = 1, kStages = 1;

  static CT_INLINE bool copies_async() { return false; }
  static CT_INLINE void copy_async(u16*, const u16*, int) {}
  static CT_INLINE void wait_for_copies() {}

  static CT_INLINE int rows_per_lane() { return 1; }
  static CT_INLINE int slot(int) { return 0; }
  static CT_INLINE int row(int) { return u32(thread_index()) % 16; }
  static CT_INLINE int column(int e) { return group() * kSums + e; }
  static CT_INLINE int adjacent() { return 4; }
  static CT_INLINE int row_lanes() { return kWaveSize - 16; }

  template <class At>
  static CT_INLINE void load_left(u32* words, At at, bool k_major) {
    load(words, at, k_major, row(0));
  }
  // gfx11 interleaves the two half-waves' results, and this order of lines undoes that.
  template <class At>
  static CT_INLINE void load_right(u32* words, At at, bool k_major) {
    load(words, at, k_major, kHoldsAllK ? row(0) / 2 + row(0) % 2 * 8 : row(0));
  }

  template <class Read>
  static CT_INLINE void read_left(u32* words, Read read) {
    CT_UNROLL for (int i = 0; i < kWords; i += 4) read(words + i, 4, row(0), first_k() + 2 * i);
  }

  static CT_INLINE void left_of(DType dtype, u32* words, const float* sums, int /*k*/) {
    CT_UNROLL for (int i = 0; i < 4; ++i) {
      const u32 own = words[i] = pack_pair(dtype, sums[2 * i], sums[2 * i + 1]);
      if constexpr (kHoldsAllK) {
        const u32 other = bits_of(shuffle_xor(bit_cast<float>(own), 16, kWaveSize));
        words[i] = group() ? other : own;
        words[4 + i] = group() ? own : other;
      }
    }
  }
  template <class At>
  static CT_INLINE void load_chained(u32* words, At at) {
    if constexpr (kSums == 8) return load_right(words, at, false);
    gather(words, [&](int e) { return at(row(0), e / 4 * 16 + column(e % 4)); });
  }

  static CT_INLINE void multiply_add(DType dtype, float* sums, const u32* a, const u32* b) {
    Instructions::multiply_add(dtype, sums, b, a);
  }

 private:
  // Both halves of a wave then hold the same operand, as gfx11 demands.
  static constexpr bool kHoldsAllK = kWords == 8;

  static CT_INLINE int group() { return u32(thread_index()) % kWaveSize / 16; }
  static CT_INLINE int first_k() { return kHoldsAllK ? 0 : 8 * group(); }

  template <class At>
  static CT_INLINE void load(u32* words, At at, bool k_major, int line) {
    if (!k_major) return gather(words, [&](int e) { return at(line, first_k() + e); });
    CT_UNROLL for (int i = 0; i < kWords; i += 4) {
      const Float4 four = load_shared(reinterpret_cast<const Float4*>(at(line, first_k() + 2 * i)));
      CT_UNROLL for (int j = 0; j < 4; ++j) words[i + j] = bits_of(four.lane[j]);
    }
  }

  // There is no transposing load, so it takes the elements one by one.
  template <class Address>
  static CT_INLINE void gather(u32* words, Address address) {
    CT_UNROLL for (int i = 0; i < kWords; ++i) {
      const u32 low = load_shared(address(2 * i));
      words[i] = low | u32{load_shared(address(2 * i + 1))} << 16;
    }
  }
};

}  // namespace ct::device
