// Skips the zeros of one factor. After a ReLU, and in the gradient that passes back through it,
// half of all values or more are zero.
//
// Every sum takes its other terms in the order that tiles do, so the results have the same bits.
#pragma once

#include "cpu/gemm/destination.hpp"
#include "cpu/gemm/plan.hpp"

namespace ct::cpu::gemm {

// A part of a single matrix's product.
struct Region {
  Range rows;
  Range columns;
  Range steps;
};

// Zero where no share of zeros would repay skipping them.
i64 sparse_scratch_floats(const GemmArgs& arguments, const Plan& plan, const Region& region);

// Looks at a sample of each factor. Returns false, having done nothing, if tiles would be faster.
// A region that holds row 0 includes the column sums.
bool multiply_sparse(const GemmArgs& arguments, const Plan& plan, const Region& region,
                     const Destination& results, const Destination& column_sums, float* scratch);

}  // namespace ct::cpu::gemm
