#include "cpu/gemm/narrow.hpp"

#include "cpu/gemm/microkernel.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

// The rows, or vectors of rows, that are summed side by side.
template <int kColumns>
constexpr int kWays = std::min(4, most_rows(kColumns));

template <int kColumns, class Body>
CT_INLINE void for_each_sum(Body body) {
  CT_UNROLL
  for (int way = 0; way < kWays<kColumns>; ++way) {
    CT_UNROLL
    for (int column = 0; column < kColumns; ++column) body(way, column);
  }
}

template <int kColumns>
void along_depth(const NarrowGemm p, float* results) {
  for (i64 first = 0; first < p.rows; first += kWays<kColumns>) {
    // Past the end, the last row is done again.
    const auto row = [&](int way) CT_LAMBDA { return std::min(first + way, p.rows - 1); };
    const float* a[kWays<kColumns>];
    CT_UNROLL
    for (int way = 0; way < kWays<kColumns>; ++way) a[way] = p.a.first + p.a.items.offset(row(way));
    Vec sums[kWays<kColumns>][kColumns];
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA { sums[way][column] = Vec{}; });
    for_each_vector(p.k_count, [&](i64 i, i64 count) CT_LAMBDA {
      for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
        sums[way][column] = multiply_add(
            load(a[way] + i, count), load(p.b + column * p.k_count + i, count), sums[way][column]);
      });
    });
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
      results[row(way) * kColumns + column] = sum_lanes(sums[way][column]);
    });
  }
}

template <int kColumns>
void along_rows(const NarrowGemm p, float* results) {
  constexpr i64 kHeight = kWays<kColumns> * kLanes;
  // Few enough streams through a for the prefetcher to follow.
  constexpr i64 kStepsAtOnce = 16;
  float by_column[kColumns][round_up(kMaxNarrowSums / kColumns, kHeight)];
  const auto add_products = [&](Range steps, i64 first, i64 rows) CT_LAMBDA {
    Vec sums[kWays<kColumns>][kColumns];
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA { sums[way][column] = Vec{}; });
    for (i64 step = steps.begin; step < steps.end; ++step) {
      const float* a = p.a.first + first + step * p.a.steps.stride;
      for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
        const Vec x = load(a + way * kLanes, std::max<i64>(0, rows - way * kLanes));
        sums[way][column] =
            multiply_add(x, broadcast(p.b[column * p.k_count + step]), sums[way][column]);
      });
    }
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
      float* total = by_column[column] + first + way * kLanes;
      store(total, steps.begin == 0 ? sums[way][column] : load(total) + sums[way][column]);
    });
  };
  for (i64 step = 0; step < p.k_count; step += kStepsAtOnce) {
    const Range steps{step, std::min(step + kStepsAtOnce, p.k_count)};
    i64 first = 0;
    for (; first + kHeight <= p.rows; first += kHeight) add_products(steps, first, kHeight);
    if (first < p.rows) add_products(steps, first, p.rows - first);
  }
  for (i64 row = 0; row < p.rows; ++row) {
    CT_UNROLL
    for (int column = 0; column < kColumns; ++column) *results++ = by_column[column][row];
  }
}

template <int kColumns>
void multiply(const NarrowGemm& gemm, float* sums) {
  if constexpr (kColumns > 1) {
    if (gemm.columns < kColumns) return multiply<kColumns - 1>(gemm, sums);
  }
  (gemm.a.steps.is_contiguous() ? along_depth<kColumns> : along_rows<kColumns>)(gemm, sums);
}

}  // namespace

void multiply_narrow(const NarrowGemm& gemm, float* sums) {
  multiply<kMaxNarrowColumns>(gemm, sums);
}

}  // namespace ct::cpu::gemm
