// The GEMM microkernel: a few rows by a few vectors of c, summed in registers.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/vector.hpp"
#include "crosstrain/formulas.hpp"

namespace ct::cpu::gemm {

constexpr int kMaxVectors = kVectorRegisters / 8;
constexpr int kMaxWidth = kMaxVectors * kLanes;
// More rows than this would need more address registers than x86 has.
constexpr int kMaxHeight = 8;

// A quarter of the registers is left for the operands.
constexpr int most_rows(int vectors) {
  return std::min(kMaxHeight, kVectorRegisters * 3 / 4 / vectors);
}

// Elements of a are broadcast, so it may have any strides. A row of b is read as vectors. Where the
// width is not a whole number of them, the last one moves back and overlaps its neighbour, so no
// lane is ever masked.
struct Tile {
  const float* a;
  i64 a_rows[kMaxHeight];  // offsets
  i64 a_step;
  const float* b;
  i64 b_step;
  i64 k_count;
  i64 last_vector;  // its first column
  float* b_copy;    // optional: receives b as (K, the tile's vectors), at almost no cost

  // Runs of kMaxWidth floats that will be needed soon. They are asked for one by one between the
  // multiplications, because a burst of requests would stall the core.
  const float* const* upcoming;
  i64 upcoming_count;

  const float* earlier;  // optional: sums over an earlier stretch of k
  i64 earlier_stride;

  // Optional, in this order. `addend` and `relu_output` are laid out like c.
  const float* bias;
  const float* addend;
  bool relu;
  const float* relu_output;
  const StepSizes* descent;  // the sums are a gradient, and c takes a step of plain SGD

  float* c;
  i64 c_stride;
};

using Microkernel = void (*)(const Tile&);
using Microkernels = std::array<std::array<Microkernel, kMaxHeight>, kMaxVectors>;
extern const Microkernels kMicrokernels[2];

inline void run_microkernel(const Tile& tile, i64 height, i64 vectors) {
  kMicrokernels[tile.b_copy || tile.upcoming_count > 0][vectors - 1][height - 1](tile);
}

}  // namespace ct::cpu::gemm
