// The matrix product, a strip of one row at a time.
#include "cpu/epilogue.hpp"
#include "cpu/optimizer.hpp"

namespace ct::cpu {
namespace {

constexpr int kVectors = 4;
constexpr int kWidth = kVectors * kLanes;

void multiply_strip(const GemmArgs& g, i64 strip, float* panel) {
  const i64 strips = divide_up(g.n, kWidth);
  const i64 outer = strip / strips / g.inner, inner = strip / strips % g.inner;
  const i64 column = strip % strips * kWidth, columns = std::min<i64>(kWidth, g.n - column);
  const auto start = [&](const MatrixStrides& s) { return outer * s.outer + inner * s.inner; };
  const float* b = g.b + start(g.b_strides) + column * g.b_strides.column;
  for (i64 p = 0; p < g.k; ++p) {
    for (i64 j = 0; j < kWidth; ++j) {
      panel[p * kWidth + j] = j < columns ? b[p * g.b_strides.row + j * g.b_strides.column] : 0;
    }
  }
  const bool updates = g.update.optimizer != Optimizer::none;
  const StepSizes sizes = updates ? step_sizes(g.update) : StepSizes{};
  for (i64 row = 0; row < g.m + (g.column_sums != nullptr); ++row) {
    const bool is_sums = row == g.m;
    const float* a = g.a + start(g.a_strides) + row * g.a_strides.row;
    Vec sums[kVectors] = {};
    for (i64 p = 0; p < g.k; ++p) {
      const Vec x = broadcast(is_sums ? 1.0f : a[p * g.a_strides.column]);
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] += x * load(panel + p * kWidth + v * kLanes);
    }
    float values[kWidth];
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) store(values + v * kLanes, sums[v]);
    const i64 index = is_sums ? column : start(g.c_strides) + row * g.c_strides.row + column;
    const Trained target = is_sums
                               ? Trained{g.column_sums, g.bias_first_moment, g.bias_second_moment}
                               : Trained{g.c, g.first_moment, g.second_moment};
    if (updates) {
      update_block(g.update, sizes, values, 0, target, index, 0, 1, columns);
    } else {
      finish_block(g.epilogue, values, 0, target.value, index, 0, column, 1, columns);
    }
  }
}

}  // namespace

void prepare_gemm(const GemmArgs& g, Builder& builder) {
  const i64 strips = g.outer * g.inner * divide_up(g.n, kWidth);
  builder.split(
      strips, 1, strips * g.m * g.k * 4,
      [g](Range part, float* panel) {
        for (i64 strip = part.begin; strip < part.end; ++strip) multiply_strip(g, strip, panel);
      },
      g.k * kWidth);
}

}  // namespace ct::cpu
