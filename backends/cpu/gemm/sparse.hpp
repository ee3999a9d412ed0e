// Skips the zeros of one operand. After a ReLU, and in the gradient that passes back through it,
// half of all values or more are zero.
//
// Every sum takes its other terms in the order that tiles do, so the results have the same bits.
#pragma once

#include "cpu/gemm/destination.hpp"
#include "cpu/gemm/plan.hpp"

namespace ct::cpu::gemm {

// A part of a single matrix's GEMM.
struct Region {
  Range rows;
  Range columns;
  Range steps;
};

// Zero where no share of zeros would repay skipping them.
i64 sparse_scratch_floats(const GemmArgs& arguments, const Plan& plan, const Region& region);

// Looks at a sample of each operand. If tiles would be faster, it does nothing and returns false.
bool multiply_sparse(const GemmArgs& arguments, const Plan& plan, const Region& region,
                     const Destination& results, float* scratch);

// Sums b's columns as a tile would.
void sum_columns(const GemmArgs& arguments, const Plan& plan, const Region& region,
                 const Destination& destination);

}  // namespace ct::cpu::gemm
