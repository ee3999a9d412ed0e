// Products with so few columns that a tile would leave most of its lanes empty. Vectors run along
// whichever axis of a is contiguous instead.
#pragma once

#include <algorithm>

#include "cpu/gemm/strip.hpp"
#include "cpu/vector.hpp"

namespace ct::cpu::gemm {

constexpr int kMaxNarrowColumns = std::min(4, kLanes / 2);
constexpr i64 kMaxNarrowSums = 1024;

// a is contiguous along its steps or along its rows.
// b is given as (columns, K), and contiguous.
struct NarrowGemm {
  Strip a;
  const float* b;
  i64 rows;
  i64 columns;
  i64 k_count;
};

// Writes (rows, columns) sums, which are at most kMaxNarrowSums.
void multiply_narrow(const NarrowGemm& gemm, float* sums);

}  // namespace ct::cpu::gemm
