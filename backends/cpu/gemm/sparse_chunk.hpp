// The innermost sparse GEMM: a few steps of k, for many lines of the sparse operand against one
// panel of the other. A line's sums stay in registers, and each of its terms that is not zero
// reads a row of the panel from the first-level cache.
#pragma once

#include <algorithm>

#include "cpu/gemm/strip.hpp"
#include "cpu/vector.hpp"

namespace ct::cpu::gemm {

constexpr int kPanelVectors = 12;
// A panel takes at most 24 KiB, and a line's steps fit a word of bits.
constexpr int kChunkSteps = std::min(64, 512 / kLanes);

// A source is contiguous along its items or its steps.

// As (lines, pitch), with a bit in `masks` for each value that is not zero.
void pack_lines(Strip source, i64 lines, i64 steps, float* values, i64 pitch, u64* masks);

// As (steps, items rounded up to whole vectors). Returns whether all its values are finite.
bool pack_panel(Strip source, i64 items, i64 steps, float* panel);

constexpr u64 every_step(i64 steps) { return ~u64{0} >> (64 - steps); }

struct Terms {
  const float* values;
  i64 pitch;
  const u64* masks;
  u64 unskipped;  // steps that every line takes, since zero times infinity is not zero
  i64 lines;
  const float* panel;
};

// Takes the first step out of a line's mask, and adds its term.
template <int kVectors>
CT_INLINE void add_next_term(u64& mask, const float* values, const float* panel,
                             Vec (&sums)[kVectors]) {
  const u64 step = u32(__builtin_ctzll(mask));
  mask &= mask - 1;
  const Vec x = broadcast(values[step]);
  const float* row = panel + step * kVectors * kLanes;
  asm("" : "+r"(row));  // Intel's processors take an indexed multiply-add in two parts
  CT_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = multiply_add(x, load(row + v * kLanes), sums[v]);
}

struct Chunk : Terms {
  // Each is (lines, the panel's width). The first two are optional.
  const float* start;    // the sums go on from these
  const float* earlier;  // and these are added at the end
  float* sums;
};

void multiply_chunk(const Chunk& chunk, i64 vectors);

}  // namespace ct::cpu::gemm
