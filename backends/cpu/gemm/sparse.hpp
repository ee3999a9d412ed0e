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

// Whose zeros.
enum class Skipped { none, of_a, of_b };

// Looks at a sample of each factor, and does nothing if tiles would be faster.
Skipped multiply_sparse(const GemmArgs& arguments, const Plan& plan, const Region& region,
                        const Destination& results, float* scratch);

// Sums b's columns as a tile would.
void sum_columns(const GemmArgs& arguments, const Plan& plan, const Region& region,
                 const Destination& destination);

}  // namespace ct::cpu::gemm
