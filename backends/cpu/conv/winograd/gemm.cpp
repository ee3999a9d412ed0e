#include "cpu/conv/winograd/gemm.hpp"

#include <array>

namespace ct::cpu::winograd {
namespace {

constexpr int most_rows(int vectors) { return std::min(16, kVectorRegisters * 3 / 4 / vectors); }

// The sums start from zero and meet what they add to only at the end, which rounds less.
template <int kRows, int kVectors>
struct RegisterTile {
  Vec sums[kRows][kVectors];

  CT_INLINE RegisterTile() { CT_FOR_TILE(r, v) sums[r][v] = Vec{}; }

  template <class Element>
  CT_INLINE void add(const float* row, Element element) {
    Vec columns[kVectors];
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) columns[v] = load(row + v * kLanes);
    CT_FOR_TILE(r, v) sums[r][v] = multiply_add(broadcast(element(r)), columns[v], sums[r][v]);
  }

  CT_INLINE void write(float* target, i64 stride, bool accumulates) {
    if (accumulates) {
      CT_FOR_TILE(r, v) sums[r][v] += load(target + r * stride + v * kLanes);
    }
    CT_FOR_TILE(r, v) store(target + r * stride + v * kLanes, sums[r][v]);
  }
};

template <int kRows, int kVectors>
struct ApplyWeights {
  static void run(i64 first, TileRows inputs, const float* weights, TileRows results, i64 k_count,
                  bool accumulates) {
    // A pointer for every third row, with the rows between at one or two strides, fits x86.
    constexpr int kPointers = divide_up(kRows, 3);
    const float* rows[kPointers];
    CT_UNROLL
    for (int i = 0; i < kPointers; ++i) rows[i] = inputs.data + (first + 3 * i) * inputs.stride;
    RegisterTile<kRows, kVectors> tile;
    const float* const end = weights + k_count * kVectors * kLanes;
    // Between them the register tiles fetch the next weights, which follow these in memory.
    const float* ahead = end + first / kRows * k_count * kCacheLineFloats;
    do {
      if (kVectors == kPanelVectors) __builtin_prefetch(ahead, 0, 2);
      ahead += kCacheLineFloats;
      CT_UNROLL
      for (int i = 0; i < kPointers; ++i) asm("" : "+r"(rows[i]));
      tile.add(weights, [&](int r) CT_LAMBDA { return rows[r / 3][r % 3 * inputs.stride]; });
      CT_UNROLL
      for (int i = 0; i < kPointers; ++i) ++rows[i];
      weights += kVectors * kLanes;
    } while (weights != end);
    tile.write(results.data + first * results.stride, results.stride, accumulates);
  }
};

template <int kRows, int kVectors>
struct Correlate {
  static void run(i64 first, TileRows inputs, TileRows gradients, float* sums, i64 tiles,
                  bool accumulates) {
    RegisterTile<kRows, kVectors> tile;
    inputs.data += first;
    // It fetches the next sums, which follow these in memory.
    const float* ahead = sums + (first + kRows) * kVectors * kLanes;
    do {
      if (kVectors == kPanelVectors) __builtin_prefetch(ahead, 0, 2);
      ahead += kCacheLineFloats;
      tile.add(gradients.data, [&](int r) CT_LAMBDA { return inputs.data[r]; });
      inputs.data += inputs.stride;
      gradients.data += gradients.stride;
    } while (--tiles > 0);
    tile.write(sums + first * kVectors * kLanes, kVectors * kLanes, accumulates);
  }
};

template <template <int, int> class Kernel, int kVectors, int... kRow>
constexpr auto by_rows(std::integer_sequence<int, kRow...>) {
  return std::array{Kernel<kRow + 1, kVectors>::run...};
}

// Covers the rows with register tiles, of which the last two share theirs evenly.
template <template <int, int> class Kernel, class... Arguments>
CT_INLINE void cover(i64 rows, i64 vectors, Arguments... arguments) {
  with_vectors(vectors, [&](auto constant) CT_LAMBDA {
    constexpr int kMost = most_rows(constant);
    static constexpr auto kByRows =
        by_rows<Kernel, constant>(std::make_integer_sequence<int, kMost>{});
    for (i64 first = 0; first < rows;) {
      const i64 left = rows - first;
      const i64 count = left <= kMost ? left : std::min<i64>(kMost, (left + 1) / 2);
      kByRows[count - 1](first, arguments...);
      first += count;
    }
  });
}

}  // namespace

void apply_weights(TileRows inputs, const float* weights, TileRows results, i64 tiles, i64 k_count,
                   i64 vectors, bool accumulates) {
  cover<ApplyWeights>(tiles, vectors, inputs, weights, results, k_count, accumulates);
}

void correlate_tiles(TileRows inputs, TileRows gradients, float* sums, i64 tiles, i64 channels,
                     i64 vectors, bool accumulates) {
  cover<Correlate>(channels, vectors, inputs, gradients, sums, tiles, accumulates);
}

}  // namespace ct::cpu::winograd
