#include "cpu/gemm/microkernel.hpp"

#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

// A b that is worth copying is seldom in the first-level cache.
constexpr i64 kStepsAhead = 12;

// Errands are copying b and asking for upcoming runs. A kernel without them starts sooner, which
// counts when tiles are shallow.
template <bool kHasErrands, int kHeight, int kVectors>
void multiply(const Tile& tile) {
  const i64 last_vector = kVectors == 1 ? 0 : tile.last_vector;
  const auto column = [=](int v) CT_LAMBDA { return v == kVectors - 1 ? last_vector : v * kLanes; };
  Vec sums[kHeight][kVectors];
  const auto for_each_sum = [&](auto body) CT_LAMBDA {
    CT_UNROLL
    for (int row = 0; row < kHeight; ++row) {
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) body(sums[row][v], row, column(v));
    }
  };
  for_each_sum([](Vec& sum, int, i64) CT_LAMBDA { sum = Vec{}; });

  // A step of descent reads c at the very end, when there is no other work left to hide the wait.
  if (tile.descent) {
    for_each_sum([&](Vec&, int row, i64 column)
                     CT_LAMBDA { __builtin_prefetch(tile.c + row * tile.c_stride + column); });
  }

  const float* a = tile.a;
  const float* b = tile.b;
  i64 a_rows[kHeight];
  CT_UNROLL
  for (int row = 0; row < kHeight; ++row) a_rows[row] = tile.a_rows[row];
  const i64 a_step = tile.a_step, b_step = tile.b_step;
  const auto take_step = [&](auto use_vector) CT_LAMBDA {
    Vec across[kVectors];
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) use_vector(across[v] = load(b + column(v)), column(v));
    CT_UNROLL
    for (int row = 0; row < kHeight; ++row) {
      const Vec x = broadcast(a[a_rows[row]]);
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[row][v] = multiply_add(x, across[v], sums[row][v]);
    }
    a += a_step;
    b += b_step;
  };
  i64 left = tile.k_count;
  if (float* copy = tile.b_copy; kHasErrands && copy) {
    for (const i64 ahead = kStepsAhead * b_step; left > 0; --left, copy += kVectors * kLanes) {
      CT_UNROLL
      for (int i = kVectors * kLanes - 1; i > 0; i -= kCacheLineFloats) {
        __builtin_prefetch(b + ahead + i);
      }
      take_step([&](Vec across, i64 column) CT_LAMBDA { store(copy + column, across); });
    }
  }
  const i64 steps_per_request = std::clamp<i64>(tile.k_count / (3 * kHeight), 1, 8);
  for (i64 requests = kHasErrands ? tile.upcoming_count : 0; left > 0;) {
    i64 steps = left;
    if (requests > 0) {
      prefetch_run(tile.upcoming[--requests], kMaxWidth);
      steps = std::min(left, steps_per_request);
    }
    left -= steps;
    do {
      take_step([](Vec, i64) CT_LAMBDA {});
    } while (--steps > 0);
  }

  const auto combine = [&](const float* source, i64 stride, auto formula) CT_LAMBDA {
    for_each_sum([&](Vec& sum, int row, i64 column)
                     CT_LAMBDA { sum = formula(sum, load(source + row * stride + column)); });
  };
  const auto add = [](Vec sum, Vec x) CT_LAMBDA { return sum + x; };
  float* c = tile.c;
  const i64 stride = tile.c_stride;
  if (tile.earlier) combine(tile.earlier, tile.earlier_stride, add);
  if (tile.bias) combine(tile.bias, 0, add);
  if (tile.addend) combine(tile.addend, stride, add);
  if (tile.relu) {
    for_each_sum([](Vec& sum, int, i64) CT_LAMBDA { sum = activate(Activation::relu, sum); });
  }
  if (tile.relu_output) {
    combine(tile.relu_output, stride, [](Vec sum, Vec output) CT_LAMBDA {
      return activation_backward(Activation::relu, sum, output);
    });
  }
  if (tile.descent) {
    combine(c, stride, [sizes = *tile.descent](Vec sum, Vec value) CT_LAMBDA {
      Vec unused{};
      apply_update(Optimizer::sgd, UpdateRule{}, sizes, sum, value, unused, unused);
      return value;
    });
  }
  // Every load is done by now, so overlapping vectors are safe even where c is also an input.
  for_each_sum([&](Vec& sum, int row, i64 column)
                   CT_LAMBDA { store(c + row * stride + column, sum); });
}

template <bool kHasErrands, int kVectors, int... kRow>
constexpr std::array<Microkernel, kMaxHeight> kernels_of(std::integer_sequence<int, kRow...>) {
  return {multiply<kHasErrands, kRow + 1, kVectors>...};
}

template <bool kHasErrands, int... kVector>
constexpr Microkernels all_kernels(std::integer_sequence<int, kVector...>) {
  return {kernels_of<kHasErrands, kVector + 1>(
      std::make_integer_sequence<int, most_rows(kVector + 1)>{})...};
}

}  // namespace

const Microkernels kMicrokernels[2] = {
    all_kernels<false>(std::make_integer_sequence<int, kMaxVectors>{}),
    all_kernels<true>(std::make_integer_sequence<int, kMaxVectors>{})};

}  // namespace ct::cpu::gemm
