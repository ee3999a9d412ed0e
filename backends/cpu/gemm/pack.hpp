// Copies operands into the order in which tiles read them.
#pragma once

#include "cpu/gemm/plan.hpp"
#include "cpu/gemm/strip.hpp"

namespace ct::cpu::gemm {

// A packed a holds each band as (k, its height). The extra line keeps bands off each other's sets.
inline i64 packed_band_floats(const Plan& plan, i64 k) {
  return round_up(plan.bands.largest() * k, kCacheLineFloats) + kCacheLineFloats;
}

// For an a whose rows are adjacent, and bands of at least four rows.
void pack_a(const GemmArgs& arguments, const Plan& plan, Range bands, float* packed);

// A copied strip of a is (K, the rows of this many bands), so that it takes whole lines.
constexpr i64 kBandsPerStrip = 4;
inline i64 strip_stride(const Plan& plan) {
  return round_up(kBandsPerStrip * plan.bands.largest(), kLanes);
}

// For an a whose rows are adjacent.
void copy_strip(const Plan& plan, const Strip& a, i64 rows, i64 k_count, float* strip);

// A packed block of b holds each panel as (K, its vectors · kLanes).
inline i64 packed_panel_floats(const Plan& plan) {
  return round_up(plan.panels.largest() * kLanes * plan.block_k, kCacheLineFloats) +
         kCacheLineFloats;
}

// `b` points at the block's first row, in column 0.
void pack_b(const GemmArgs& arguments, const Plan& plan, const float* b, i64 k_count, Range panels,
            float* packed);

// As (columns, K), for a narrow GEMM, so there are at most kMaxNarrowColumns.
void pack_columns(const float* b, MatrixStrides strides, i64 k_count, i64 columns, float* packed);

}  // namespace ct::cpu::gemm
