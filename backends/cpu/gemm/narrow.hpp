// Products with so few columns that a tile would leave most of its lanes empty. Vectors run along
// whichever axis of a is contiguous instead.
#pragma once

#include "cpu/vector.hpp"
#include "crosstrain/kernels.hpp"

namespace ct::cpu::gemm {

constexpr int kMaxNarrowColumns = kLanes / 4;
constexpr i64 kMaxNarrowSums = 1024;

// One of a's strides is 1. b is given as (columns, depth), and contiguous.
struct NarrowProduct {
  const float* a;
  i64 a_row;
  i64 a_step;
  const float* b;
  i64 rows;
  i64 columns;
  i64 depth;
};

// Writes (rows, columns) sums, which are at most kMaxNarrowSums.
void multiply_narrow(const NarrowProduct& product, float* sums);

}  // namespace ct::cpu::gemm
