#include "cpu/gemm/narrow.hpp"

#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

// The rows, or vectors of rows, that are summed side by side.
constexpr int kWays = 4;

template <int kColumns, class Body>
CT_INLINE void for_each_sum(Body body) {
  CT_UNROLL
  for (int way = 0; way < kWays; ++way) {
    CT_UNROLL
    for (int column = 0; column < kColumns; ++column) body(way, column);
  }
}

template <int kColumns>
void along_depth(const NarrowProduct p, float* results) {
  for (i64 first = 0; first < p.rows; first += kWays) {
    // Past the end, the last row is done again.
    const auto row = [&](int way) CT_LAMBDA { return std::min(first + way, p.rows - 1); };
    Vec sums[kWays][kColumns];
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA { sums[way][column] = Vec{}; });
    for_each_vector(p.depth, [&](i64 i, i64 count) CT_LAMBDA {
      for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
        sums[way][column] =
            multiply_add(load(p.a + row(way) * p.a_row + i, count),
                         load(p.b + column * p.depth + i, count), sums[way][column]);
      });
    });
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
      results[row(way) * kColumns + column] = sum_lanes(sums[way][column]);
    });
  }
}

template <int kColumns>
void along_rows(const NarrowProduct p, float* results) {
  constexpr i64 kHeight = kWays * kLanes;
  for (i64 first = 0; first < p.rows; first += kHeight) {
    const i64 height = std::min(kHeight, p.rows - first);
    Vec sums[kWays][kColumns];
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA { sums[way][column] = Vec{}; });
    const auto add_products = [&](i64 rows) CT_LAMBDA {
      for (i64 step = 0; step < p.depth; ++step) {
        const float* a = p.a + first + step * p.a_step;
        for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
          const Vec x = load(a + way * kLanes, std::max<i64>(0, rows - way * kLanes));
          sums[way][column] =
              multiply_add(x, broadcast(p.b[column * p.depth + step]), sums[way][column]);
        });
      }
    };
    if (height == kHeight) {
      add_products(kHeight);
    } else {
      add_products(height);
    }
    float by_column[kColumns][kHeight];
    for_each_sum<kColumns>([&](int way, int column) CT_LAMBDA {
      store(by_column[column] + way * kLanes, sums[way][column]);
    });
    for (i64 row = 0; row < height; ++row) {
      CT_UNROLL
      for (int column = 0; column < kColumns; ++column) *results++ = by_column[column][row];
    }
  }
}

template <int kColumns>
void multiply(const NarrowProduct& product, float* sums) {
  if constexpr (kColumns > 1) {
    if (product.columns < kColumns) return multiply<kColumns - 1>(product, sums);
  }
  (product.a_step == 1 ? along_depth<kColumns> : along_rows<kColumns>)(product, sums);
}

}  // namespace

void multiply_narrow(const NarrowProduct& product, float* sums) {
  multiply<kMaxNarrowColumns>(product, sums);
}

}  // namespace ct::cpu::gemm
