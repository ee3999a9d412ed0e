#include "cpu/conv/direct/microkernel.hpp"

#include <array>

namespace ct::cpu {
namespace {

__attribute__((noinline)) void finish_slowly(const Product& product, i64 first, int rows,
                                             int vectors, const Vec* sums) {
  const Epilogue epilogue = product.epilogue;
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) {
      const i64 index = product.c_rows[first + r] + v * kLanes;
      const i64 count = product.columns - v * kLanes;
      store(product.c + index, finish(epilogue, *sums++, index, 0, count), count);
    }
  }
}

template <int kRows, int kVectors>
CT_INLINE void finish_tile(const Product& product, i64 first, Vec (&sums)[kRows][kVectors]) {
  const Epilogue& epilogue = product.epilogue;
  const i64 last = product.columns - (kVectors - 1) * kLanes;
  if (!is_piecewise_linear(epilogue) || (last < kLanes && epilogue.forward_output)) {
    Vec spilled[kRows * kVectors];
    CT_FOR_TILE(r, v) spilled[r * kVectors + v] = sums[r][v];
    return finish_slowly(product, first, kRows, kVectors, spilled);
  }
  const i64* rows = product.c_rows + first;
  if (const float* addend = epilogue.addend) {
    if (last < kLanes) {
      CT_FOR_TILE(r, v)
      sums[r][v] += load(addend + rows[r] + v * kLanes, v + 1 < kVectors ? kLanes : last);
    } else {
      CT_FOR_TILE(r, v) sums[r][v] += load(addend + rows[r] + v * kLanes);
    }
  }
  if (epilogue.activation == Activation::relu) {
    CT_FOR_TILE(r, v) sums[r][v] = activate(Activation::relu, sums[r][v]);
  }
  if (const float* outputs = epilogue.forward_output) {
    CT_FOR_TILE(r, v) {
      sums[r][v] =
          activation_backward(Activation::relu, sums[r][v], load(outputs + rows[r] + v * kLanes));
    }
  }
  float* c = product.c;
  if (last < kLanes) {
    CT_FOR_TILE(r, v) store(c + rows[r] + v * kLanes, sums[r][v], v + 1 < kVectors ? kLanes : last);
  } else {
    CT_FOR_TILE(r, v) store(c + rows[r] + v * kLanes, sums[r][v]);
  }
}

template <int kRows, int kVectors, bool kLanewise>
void multiply_tiles(const Product& product, i64 first, i64 end) {
  for (; first < end; first += kRows) {
    product.prefetcher->fetch_portion();
    Vec sums[kRows][kVectors];
    if (const float* start = product.start) {
      CT_FOR_TILE(r, v) sums[r][v] = load(start + (first + r) * product.start_stride + v * kLanes);
    } else {
      CT_FOR_TILE(r, v) sums[r][v] = Vec{};
    }
    const float* rows[kRows];
    CT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows[r] = product.a + product.a_rows[first + r];
      asm("" : "+r"(rows[r]));  // or the compiler adds the three parts anew in each step
    }
    const float* b = product.b;
    const i64* const last = product.a_steps + product.k_count;
    for (const i64* step = product.a_steps; step != last; ++step, b += kVectors * kLanes) {
      Vec columns[kVectors];
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) columns[v] = load(b + v * kLanes);
      CT_FOR_TILE(r, v) {
        const Vec a = kLanewise ? load(rows[r] + *step) : broadcast(rows[r][*step]);
        sums[r][v] = multiply_add(a, columns[v], sums[r][v]);
      }
    }
    finish_tile(product, first, sums);
  }
}

using Tiles = void (*)(const Product&, i64, i64);
using TilesByRows = std::array<Tiles, most_rows(1)>;

template <int kVectors, bool kLanewise, int... kRow>
constexpr TilesByRows tiles_by_rows(std::integer_sequence<int, kRow...>) {
  return {multiply_tiles<kRow + 1, kVectors, kLanewise>...};
}

// Tiles differ by one row at most, so that none is left too short to hide the latency of its sums.
template <int kVectors, bool kLanewise = false>
void multiply_panel(const Product& product) {
  constexpr int kMost = most_rows(kVectors);
  static constexpr TilesByRows kTiles =
      tiles_by_rows<kVectors, kLanewise>(std::make_integer_sequence<int, kMost>{});
  const u32 tiles = divide_up(product.rows, kMost);
  const u32 rows = static_cast<u32>(product.rows) / tiles;
  const i64 in_taller = (product.rows - rows * tiles) * (rows + 1);
  if (in_taller > 0) kTiles[rows](product, 0, in_taller);
  kTiles[rows - 1](product, in_taller, product.rows);
}

}  // namespace

void multiply(const Product& product) {
  with_vectors(divide_up(product.columns, kLanes),
               [&](auto vectors) { multiply_panel<vectors>(product); });
}

void multiply_lanewise(const Product& product) { multiply_panel<1, true>(product); }

}  // namespace ct::cpu
