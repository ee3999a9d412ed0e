// The vendors' matrix instructions, lane by lane, by the layouts in NVIDIA's PTX manual and in
// AMD's matrix instruction calculator. They share nothing with the fragments that use them.
#pragma once

#include <cstring>

#include "arithmetic.hpp"
#include "sim/wave.hpp"

namespace ct::sim {

inline int own_lane() { return running.thread % device::kWaveSize; }

// Offers `count` elements of a from value 0 on, and as many of b from value 16 on.
inline const Offer* exchange_operands(DType dtype, const u32* a, int a_count, const u32* b,
                                      int b_count, Site site = here()) {
  const auto element = [&](const u32* words, int e) {
    return to_register<float>(dtype, words[e / 2] >> (e % 2 * 16) & 0xffffu);
  };
  Offer own{};
  for (int e = 0; e < a_count; ++e) own.values[e] = element(a, e);
  for (int e = 0; e < b_count; ++e) own.values[16 + e] = element(b, e);
  return exchange(own, site);
}

template <bool kIsAmpere>
struct MmaInstructions {
  static constexpr bool kHasK16 = kIsAmpere;
  static bool copies_async() { return kIsAmpere; }

  template <bool kTransposed>
  static void ldmatrix_x4(u32* words, const u16* row) {
    const device::Float4 loaded = device::load_shared(reinterpret_cast<const device::Float4*>(row));
    Offer own;
    std::memcpy(own.values, &loaded, sizeof loaded);
    const Offer* rows = exchange(own, here());
    const int g = own_lane() / 4, t = own_lane() % 4;
    for (int piece = 0; piece < 4; ++piece) {
      const auto at = [&](int row, int column) {
        u16 elements[8];
        std::memcpy(elements, rows[8 * piece + row].values, sizeof elements);
        return u32{elements[column]};
      };
      words[piece] = kTransposed ? at(2 * t, g) | at(2 * t + 1, g) << 16
                                 : at(g, 2 * t) | at(g, 2 * t + 1) << 16;
    }
  }

  static void mma_m16n8k16(DType dtype, float* c, const u32* a, const u32* b) {
    mma(16, c, exchange_operands(dtype, a, 8, b, 4));
  }
  static void mma_m16n8k8(float* c, const u32* a, u32 b) {
    mma(8, c, exchange_operands(DType::float16, a, 4, &b, 2));
  }

 private:
  static void mma(int terms, float* c, const Offer* lanes) {
    for (int e = 0; e < 4; ++e) {
      const int row = own_lane() / 4 + e / 2 * 8, column = own_lane() % 4 * 2 + e % 2;
      for (int k = 0; k < terms; ++k) {
        const int t = k % 8 / 2;
        c[e] += lanes[row % 8 * 4 + t].values[k % 2 + row / 8 * 2 + k / 8 * 4] *
                lanes[column * 4 + t].values[16 + k % 2 + k / 8 * 2];
      }
    }
  }
};

// Adds one instruction's terms. Lane 16g + j holds `count` elements of row j of a and of column j
// of b, and of each sum e, that of column j in `row(e)`.
template <class Row>
void add_terms(float* c, int sums, const Offer* lanes, int groups, int count, Row row) {
  for (int e = 0; e < sums; ++e) {
    for (int g = 0; g < groups; ++g) {
      const float* a = lanes[16 * g + row(e)].values;
      const float* b = lanes[16 * g + own_lane() % 16].values + 16;
      for (int i = 0; i < count; ++i) c[e] += a[i] * b[i];
    }
  }
}

struct Gfx11Instructions {
  static constexpr int kK = 16, kWords = 8, kSums = 8;
  static void multiply_add(DType dtype, float* c, const u32* a, const u32* b) {
    const Offer* lanes = exchange_operands(dtype, a, 16, b, 16);
    if (std::memcmp(lanes + own_lane(), lanes + (own_lane() ^ 16), sizeof(Offer)) != 0) {
      refuse("WMMA on gfx11 needs the same operands in both halves of a wave", here());
    }
    add_terms(c, kSums, lanes, 1, 16, [](int e) { return 2 * e + own_lane() / 16; });
  }
};

struct Gfx12Instructions {
  static constexpr int kK = 16, kWords = 4, kSums = 8;
  static void multiply_add(DType dtype, float* c, const u32* a, const u32* b) {
    add_terms(c, kSums, exchange_operands(dtype, a, 8, b, 8), 2, 8,
              [](int e) { return own_lane() / 16 * 8 + e; });
  }
};

struct MfmaInstructions {
  static constexpr int kK = 32, kWords = 4, kSums = 4;
  static void multiply_add(DType dtype, float* c, const u32* a, const u32* b) {
    const int count = matrix_cores == MatrixCores::gfx908 && dtype == DType::bfloat16 ? 2 : 4;
    for (int i = 0; i < kWords; i += count / 2) {
      add_terms(c, kSums, exchange_operands(dtype, a + i, count, b + i, count), 4, count,
                [](int e) { return own_lane() / 16 * 4 + e; });
    }
  }
};

}  // namespace ct::sim
