#include "cpu/gemm/sparse_chunk.hpp"

#include <array>

#include "cpu/gemm/runs.hpp"

namespace ct::cpu::gemm {
namespace {

CT_INLINE BitsVec nan_unless_finite(Vec x) { return bit_cast<BitsVec>(x * 0.0f); }

// target[i][run] = source[run][i], with zeros to the end of the last vector.
void transpose_runs(const Runs source, float* target, i64 pitch) {
  for (i64 run = 0; run < source.count; run += kLanes) {
    for (i64 next = run + kLanes; next < std::min(run + 2 * kLanes, source.count); ++next) {
      prefetch_run(source[next], std::min<i64>(source.length, 8 * kCacheLineFloats));
    }
    const i64 rows = std::min<i64>(kLanes, source.count - run);
    const float* from[kLanes];
    for (i64 i = 0; i < rows; ++i) from[i] = source[run + i];
    transpose_rows([&](int row) CT_LAMBDA { return from[row]; }, rows, source.length, target + run,
                   pitch, kLanes);
  }
}

template <int kVectors>
void multiply(const Chunk& given) {
  constexpr i64 kWidth = kVectors * kLanes;
  const Chunk chunk = given;
  const float* values = chunk.values;
  for (i64 line = 0, offset = 0; line < chunk.lines; ++line, offset += kWidth) {
    Vec sums[kVectors] = {};
    const auto for_each_sum = [&](auto body) CT_LAMBDA {
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) body(sums[v], v * kLanes);
    };
    if (chunk.start) {
      for_each_sum([&](Vec& sum, int i) CT_LAMBDA { sum = load(chunk.start + offset + i); });
    }
    for (u64 mask = chunk.masks[line] | chunk.unskipped; mask;) {
      add_next_term(mask, values, chunk.panel, sums);
    }
    if (chunk.earlier) {
      for_each_sum([&](Vec& sum, int i) CT_LAMBDA { sum += load(chunk.earlier + offset + i); });
    }
    for_each_sum([&](Vec& sum, int i) CT_LAMBDA { store(chunk.sums + offset + i, sum); });
    values += chunk.pitch;
  }
}

// Runs this short are copied faster by a loop that knows their length.
template <int kVectors>
BitsVec copy_panel(const Runs source, float* panel) {
  BitsVec found{};
  const i64 last_count = source.length - (kVectors - 1) * kLanes;
  for (i64 run = 0; run < source.count; ++run, panel += kVectors * kLanes) {
    if (run + kRunsAhead < source.count) prefetch_run(source[run + kRunsAhead], kVectors * kLanes);
    const float* from = source[run];
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec x = load(from + v * kLanes, v < kVectors - 1 ? kLanes : last_count);
      store(panel + v * kLanes, x);
      found |= nan_unless_finite(x);
    }
  }
  return found;
}

template <int... kVector>
constexpr auto copiers_of(std::integer_sequence<int, kVector...>) {
  return std::array{copy_panel<kVector + 1>...};
}

template <int... kVector>
constexpr auto kernels_of(std::integer_sequence<int, kVector...>) {
  return std::array{multiply<kVector + 1>...};
}

}  // namespace

void pack_lines(Strip source, i64 lines, i64 steps, float* values, i64 pitch, u64* masks) {
  if (source.steps.is_contiguous()) {
    copy_runs({source.first, source.items, lines, steps}, values, pitch);
  } else {
    transpose_runs({source.first, source.steps, steps, lines}, values, pitch);
  }
  for (i64 line = 0; line < lines; ++line, values += pitch) {
    u64 mask = 0;
    for (i64 i = 0; i < steps; i += kLanes) mask |= u64{nonzero_lanes(load(values + i))} << i;
    masks[line] = mask;
  }
}

bool pack_panel(Strip source, i64 items, i64 steps, float* panel) {
  const i64 width = round_up(items, kLanes);
  BitsVec found{};
  if (source.items.is_contiguous()) {
    static constexpr auto kCopiers = copiers_of(std::make_integer_sequence<int, kPanelVectors>{});
    found = kCopiers[width / kLanes - 1]({source.first, source.steps, steps, items}, panel);
  } else {
    transpose_runs({source.first, source.items, items, steps}, panel, width);
    _Pragma("GCC unroll 4") for (i64 i = 0; i < steps * width; i += kLanes) found |=
        nan_unless_finite(load(panel + i));
  }
  return !has_nonzero(bit_cast<Vec>(found));
}

void multiply_chunk(const Chunk& chunk, i64 vectors) {
  static constexpr auto kKernels = kernels_of(std::make_integer_sequence<int, kPanelVectors>{});
  kKernels[vectors - 1](chunk);
}

}  // namespace ct::cpu::gemm
