#include "cpu/conv/winograd/methods.hpp"

#include "cpu/conv/winograd/magnitudes.hpp"
#include "cpu/conv/winograd/matrices.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::winograd {
namespace {

// The points come from a search, among short binary fractions, for the least growth of rounding
// errors. With six points it is a quarter of that of the usual 0, ±1, ±2.
constexpr Matrices six_points(int outputs, int taps) {
  return toom_cook(outputs, taps, {0, 0.6875, -0.6875, 1.4375, -1.4375});
}
constexpr Matrices kOneOfOne = plain(1);
constexpr Matrices kTwoOfThree = toom_cook(2, 3, {0, 1, -1});
constexpr Matrices kFourOfThree = six_points(4, 3);
constexpr Matrices kTwoOfFive = six_points(2, 5);
constexpr Matrices kFourOfFive = toom_cook(4, 5, {0, 1, -1, 0.5625, -0.5625, 1.75, -1.75});

// At stride 2, the outer two of three taps form a correlation of stride 1, beside the middle tap.
constexpr Matrices kFourOfTwo = toom_cook(4, 2, {0.5, -0.5, 1.25, -1.25});
constexpr Matrices kStrided = with_phase(with_phase({}, kFourOfTwo, {0, 2}, {0, 2}, {0, 1}),
                                         plain(4), {1, 2}, {1, 1}, {0, 1});
// Its data gradient, for tiles that start on a cell that the outer taps, or the middle one, reach.
constexpr Matrices kFromOuter = with_phase(with_phase({}, kFourOfTwo, {0, 1}, {0, 2}, {0, 2}),
                                           plain(4), {1, 1}, {1, 1}, {1, 2});
constexpr Matrices kFromMiddle = with_phase(with_phase({}, kFourOfTwo, {0, 1}, {0, 2}, {1, 2}),
                                            plain(4), {0, 1}, {1, 1}, {0, 2});

template <int... kIndex, class Body>
CT_INLINE void for_each_constant(std::integer_sequence<int, kIndex...>, Body body) {
  (body(std::integral_constant<int, kIndex>{}), ...);
}
template <int kCount, class Body>
CT_INLINE void for_each_constant(Body body) {
  for_each_constant(std::make_integer_sequence<int, kCount>{}, body);
}

// The term that a row's sum starts from: one that needs no multiplication, if there is any.
constexpr int first_term(const Matrix& matrix, int row) {
  int first = 0;
  for (int i = 0; i < matrix.columns; ++i) {
    if (matrix.at[row][i] == 1) return i;
    if (matrix.at[row][i] != 0) first = i;
  }
  return first;
}

// One of a method's matrices, or its transpose, as straight code on vectors.
template <const Matrices& kMatrices, Matrix Matrices::* kWhich, bool kTransposed>
struct Transform {
  static constexpr Factored kFactored = factor(kMatrices.*kWhich);
  static constexpr Matrix kCore = kTransposed ? kFactored.core.transposed() : kFactored.core;
  static constexpr int kInputs = kCore.columns;
  static constexpr int kOutputs = kCore.rows;

  static CT_INLINE void mix_pairs(Vec* points) {
    for_each_constant<kFactored.core.rows>([&](auto i) CT_LAMBDA {
      if constexpr (kFactored.starts_pair[i]) {
        const Vec sum = points[i] + points[i + 1];
        points[i + 1] = points[i] - points[i + 1];
        points[i] = sum;
      }
    });
  }

  template <int kRow>
  static CT_INLINE Vec row_sum(const Vec* inputs) {
    constexpr int kFirst = first_term(kCore, kRow);
    Vec sum = inputs[kFirst] * kCore.at[kRow][kFirst];
    for_each_constant<kInputs>([&](auto i) CT_LAMBDA {
      constexpr float kFactor = kCore.at[kRow][i];
      if constexpr (kFactor != 0 && i != kFirst) sum += inputs[i] * kFactor;
    });
    return sum;
  }

  template <class Read, class Write>
  static CT_INLINE void apply(Read read, Write write) {
    Vec inputs[kInputs], outputs[kOutputs];
    for_each_constant<kInputs>([&](auto i) CT_LAMBDA { inputs[i] = read(i); });
    if constexpr (kTransposed) mix_pairs(inputs);
    for_each_constant<kOutputs>([&](auto i) CT_LAMBDA { outputs[i] = row_sum<i>(inputs); });
    if constexpr (!kTransposed) mix_pairs(outputs);
    for_each_constant<kOutputs>([&](auto i) CT_LAMBDA { write(i, outputs[i]); });
  }
};

template <class T>
void spread_down(const float* const* shared_rows, i64 size, float* to, i64 to_stride) {
  const float* rows[T::kInputs];
  for_each_constant<T::kInputs>([&](auto i) CT_LAMBDA { rows[i] = shared_rows[i]; });
  for_each_vector(size, [&](i64 at, i64 count) CT_LAMBDA {
    T::apply([&](int i) CT_LAMBDA { return load(rows[i] + at, count); },
             [&](int i, Vec x) CT_LAMBDA { store(to + i * to_stride + at, x); });
  });
}

template <class T>
float spread_down_to_peak(const float* const* shared_rows, i64 size, float* to, i64 to_stride,
                          const float* scales) {
  const float* rows[T::kInputs];
  for_each_constant<T::kInputs>([&](auto i) CT_LAMBDA { rows[i] = shared_rows[i]; });
  Vec peak{};
  for_each_vector(size, [&](i64 at, i64 count) CT_LAMBDA {
    Vec largest{};
    T::apply(
        [&](int i) CT_LAMBDA {
          const Vec x = in_register(load(rows[i] + at, count));
          largest = i == 0 ? magnitude(x) : larger(largest, magnitude(x));
          return x;
        },
        [&](int i, Vec x) CT_LAMBDA { store(to + i * to_stride + at, x); });
    peak = larger(peak, largest * load(scales + at));
  });
  return largest_lane(peak);
}

template <class T, bool kAdds = false>
void sweep_across(const Sweep& shared) {
  const Sweep sweep = shared;
  for (i64 run = 0; run < sweep.runs; ++run) {
    const float* from = sweep.from + run * sweep.from_strides.run;
    float* to = sweep.to + run * sweep.to_strides.run;
    for (i64 tile = 0; tile < sweep.tiles; ++tile) {
      i64 at = sweep.vectors * kLanes;
      do {
        at -= kLanes;
        const float* source = from + at;
        float* target = to + at;
        asm("" : "+r"(source), "+r"(target));  // or each operand gets a pointer, and they spill
        T::apply([&](int i) CT_LAMBDA { return load(source + i * sweep.from_strides.operand); },
                 [&](int i, Vec x) CT_LAMBDA {
                   float* cell = target + i * sweep.to_strides.operand;
                   store(cell, kAdds ? load(cell) + x : x);
                 });
      } while (at > 0);
      from += sweep.from_strides.tile;
      to += sweep.to_strides.tile;
    }
  }
}

template <class T>
void collect_down(const float* from, i64 from_stride, i64 size, float* to, i64 to_stride, i64 rows,
                  const Epilogue& shared) {
  const Epilogue epilogue = shared;
  for_each_vector(size, [&](i64 at, i64 count) CT_LAMBDA {
    const Vec bias = epilogue.bias ? load(epilogue.bias + at) : Vec{};
    T::apply([&](int i) CT_LAMBDA { return load(from + i * from_stride + at); },
             [&](int i, Vec x) CT_LAMBDA {
               if (i >= rows) return;
               const i64 index = i * to_stride + at;
               x += bias;
               if (epilogue.addend) x += load(epilogue.addend + index, count);
               if (epilogue.activation == Activation::relu) x = activate(Activation::relu, x);
               if (epilogue.forward_output)
                 x = activation_backward(Activation::relu, x,
                                         load(epilogue.forward_output + index, count));
               store(to + index, x, count);
             });
  });
}

template <class T>
constexpr Spread make_spread(int step) {
  return {T::kInputs, step, spread_down<T>, spread_down_to_peak<T>, sweep_across<T>};
}

template <const Matrices& kMatrices, int kStep>
constexpr Method make_method() {
  using Inputs = Transform<kMatrices, &Matrices::data, false>;
  using Gradients = Transform<kMatrices, &Matrices::results, false>;
  using Outputs = Transform<kMatrices, &Matrices::results, true>;
  return {kMatrices.weights,
          make_spread<Inputs>(kStep),
          make_spread<Gradients>(Gradients::kInputs),
          {collect_down<Outputs>, sweep_across<Outputs>},
          sweep_across<Transform<kMatrices, &Matrices::data, true>, true>};
}

template <const Matrices& kMatrices, int kStep = kMatrices.results.columns>
constexpr Method kMethod = make_method<kMatrices, kStep>();

template <int kVectors>
CT_INLINE void combine_vectors(const Matrix& matrix, const float* from, i64 from_stride, float* to,
                               i64 to_stride) {
  for (int row = 0; row < matrix.rows; ++row) {
    Vec sums[kVectors] = {};
    for (int column = 0; column < matrix.columns; ++column) {
      const Vec factor = broadcast(matrix.at[row][column]);
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = multiply_add(factor, load(from + column * from_stride + v * kLanes), sums[v]);
      }
    }
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) store(to + row * to_stride + v * kLanes, sums[v]);
  }
}

}  // namespace

std::vector<AxisMethod> methods_for(const WindowAxis& axis, bool is_backward) {
  if (axis.dilation != 1 && axis.size != 1) return {};
  if (axis.stride == 2 && axis.size == 3) {
    if (!is_backward) return {{&kMethod<kStrided, 8>, -axis.padding, false}};
    if (axis.padding % 2 == 0) return {{&kMethod<kFromOuter, 4>, axis.padding / 2 - 1, false}};
    return {{&kMethod<kFromMiddle, 4>, (axis.padding - 1) / 2, false}};
  }
  if (axis.stride != 1) return {};
  const i64 origin = is_backward ? axis.padding - (axis.size - 1) : -axis.padding;
  const auto way = [&](const Method& method, bool is_coarse = false) {
    return AxisMethod{&method, origin, is_coarse};
  };
  if (axis.size == 1) return {way(kMethod<kOneOfOne>)};
  if (axis.size == 3) return {way(kMethod<kTwoOfThree>), way(kMethod<kFourOfThree>)};
  if (axis.size == 5) return {way(kMethod<kTwoOfFive>), way(kMethod<kFourOfFive>, true)};
  return {};
}

void combine(const Matrix& matrix, const float* from, i64 from_stride, float* to, i64 to_stride,
             i64 count) {
  constexpr int kTogether = 8;
  i64 at = 0;
  for (; at + kTogether * kLanes <= count; at += kTogether * kLanes) {
    combine_vectors<kTogether>(matrix, from + at, from_stride, to + at, to_stride);
  }
  for (; at < count; at += kLanes) {
    combine_vectors<1>(matrix, from + at, from_stride, to + at, to_stride);
  }
}

}  // namespace ct::cpu::winograd
