// A sparse GEMM whose lines go straight into an optimizer.
#pragma once

#include "cpu/gemm/sparse_chunk.hpp"
#include "cpu/optimizer.hpp"

namespace ct::cpu::gemm {

// More sums would leave the optimizer too few registers.
constexpr int kUpdateVectors = 10;

// The terms have at least one line. Each line's sums are the gradient of whole vectors of
// trained[index + line · stride].
void update_lines(const Terms& terms, i64 vectors, const UpdateRule& rule, StepSizes sizes,
                  const Trained& trained, i64 index, i64 stride);

}  // namespace ct::cpu::gemm
