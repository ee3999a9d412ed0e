// The per-element arithmetic of every backend. `F` is float or a vector of floats.
#pragma once

#include "crosstrain/dtypes.hpp"
#include "crosstrain/maths.hpp"
#include "crosstrain/periodic.hpp"
#include "crosstrain/random.hpp"

namespace ct {

template <class F, class Mask>
CT_INLINE F truth(Mask mask) {
  return mask ? splat<F>(1.0f) : F{};
}

template <class F>
CT_INLINE F activate(Activation activation, F x) {
  if (activation == Activation::relu) return x < 0.0f ? F{} : x;  // this way round keeps a NaN
  if (activation == Activation::relu6) return maths::clamp(x, 0.0f, 6.0f);
  if (activation == Activation::sigmoid) return maths::sigmoid(x);
  if (activation == Activation::tanh) return maths::tanh(x);
  return x;
}

// The chain rule's product, in which zero annuls even an infinity or a NaN. So a value that has no
// effect, such as one that `where` drops, cannot spoil a gradient.
template <class F>
CT_INLINE F multiply_no_nan(F a, F b) {
  return ((a == 0.0f) | (b == 0.0f)) ? F{} : a * b;
}

// The gradient before an activation, from the gradient after it and the activation's output.
template <class F>
CT_INLINE F activation_backward(Activation activation, F gradient, F output) {
  if (activation == Activation::relu) return output <= 0.0f ? F{} : gradient;
  if (activation == Activation::relu6)
    return ((output <= 0.0f) | (output >= 6.0f)) ? F{} : gradient;
  if (activation == Activation::sigmoid) return multiply_no_nan(gradient, output * (1.0f - output));
  if (activation == Activation::tanh) return multiply_no_nan(gradient, 1.0f - output * output);
  return gradient;
}

// GELU is x Φ(x). Its approximate form has a logistic curve for Φ, here of this argument.
template <class F>
CT_INLINE F gelu_logit(F x) {
  return x * (x * x * 0.0713548163f + 1.59576912f);
}
template <class F>
CT_INLINE F normal_distribution(F x) {
  return maths::erf(x * 0.707106781f) * 0.5f + 0.5f;
}
template <class F>
CT_INLINE F gelu_slope(F x) {
  x = maths::clamp(x, -20.0f, 20.0f);
  return normal_distribution(x) + x * maths::exp(x * x * -0.5f) * 0.398942280f;
}
template <class F>
CT_INLINE F approximate_gelu_slope(F x) {
  x = maths::clamp(x, -20.0f, 20.0f);
  const F share = maths::sigmoid(gelu_logit(x));
  return share + x * share * (1.0f - share) * (x * x * 0.214064449f + 1.59576912f);
}

// Whether `candidate`, seen later, replaces `best` in a maximum: the first of equals stays, and so
// does the first NaN.
template <class F>
CT_INLINE auto displaces(F candidate, F best) {
  return (candidate > best) | ((candidate != candidate) & (best == best));
}

// Python's a // b on int32, which wraps around. A divisor of zero gives zero, as in NumPy.
struct FloorQuotient {
  CT_INLINE float operator()(i32 a, i32 b) const {
    if (b == -1) return bit_cast<float>(0u - u32(a));
    const i32 quotient = a / b;
    return bit_cast<float>(quotient - (quotient * b != a && (a < 0) != (b < 0)));
  }
};
template <class F>
CT_INLINE F floor_quotient(IntOf<F> a, IntOf<F> b) {
  return Lanes<F>::patch(b != 0, F{}, FloorQuotient{}, a, b);
}

// A shift by 32 or more, or by a negative count, moves every bit out.
template <class F>
CT_INLINE F shifted_left(BitsOf<F> a, BitsOf<F> count) {
  return count < 32u ? bit_cast<F>(a << (count & 31u)) : F{};
}
template <class F>
CT_INLINE F shifted_right(IntOf<F> a, BitsOf<F> count) {
  return bit_cast<F>(a >> bit_cast<IntOf<F>>(count < 32u ? count : BitsOf<F>{} + 31u));
}

// ElementFormula<op>::apply(a, b, c), for each op in element_ops.def.
template <ElementOp kOp>
struct ElementFormula;
#define CT_ELEMENT_OP(name, operands, cycles, ...)                              \
  template <>                                                                   \
  struct ElementFormula<ElementOp::name> {                                      \
    static constexpr int kOperands = operands;                                  \
    template <class F>                                                          \
    static CT_INLINE F apply(F a, [[maybe_unused]] F b, [[maybe_unused]] F c) { \
      return __VA_ARGS__;                                                       \
    }                                                                           \
  };
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP

// 1 - beta^steps, by squaring. Working on the complement avoids cancellation while beta^steps is
// near 1.
CT_INLINE float one_minus_power(float beta, u64 steps) {
  float result = 0.0f;
  for (float square = 1.0f - beta; steps != 0; steps >>= 1) {
    if (steps & 1) result += square - result * square;
    square += square - square * square;
  }
  return result;
}

// The part of an update that is the same for every element.
struct StepSizes {
  float rate;
  float decay;
};

CT_INLINE StepSizes step_sizes(const UpdateRule& rule) {
  const float rate = *rule.learning_rate;
  if (rule.optimizer != Optimizer::adam) return {rate, rate * rule.weight_decay};
  const u64 step = u64{*rule.steps_done} + 1;
  const float correction =
      Lanes<float>::sqrt(one_minus_power(rule.beta2, step)) / one_minus_power(rule.beta1, step);
  return {rate * correction, rate * rule.weight_decay};
}

// Left to itself, a compiler fuses other products in each copy of a formula. An update would then
// round differently with the path that a kernel took.
template <class F>
CT_INLINE F add_multiple(F sum, F x, float factor) {
  return Lanes<F>::multiply_add(x, splat<F>(factor), sum);
}

// What the first half of an update leaves for the second. Only Adam has a root.
template <class F>
struct HalfUpdate {
  F direction;
  F root;
};

// Keras 3's SGD and Adam. `first` is unused by plain SGD, and `second` by all but Adam.
template <class F>
CT_INLINE HalfUpdate<F> update_moments(Optimizer optimizer, const UpdateRule& rule, StepSizes sizes,
                                       F gradient, F& first, F& second) {
  if (optimizer == Optimizer::sgd) return {gradient, F{}};
  if (optimizer == Optimizer::adam) {
    const F excess = Lanes<F>::multiply_add(gradient, gradient, -second);
    first = add_multiple(first, gradient - first, rule.one_minus_beta1);
    second = add_multiple(second, excess, rule.one_minus_beta2);
    return {first, Lanes<F>::sqrt(second)};
  }
  const F descent = gradient * -sizes.rate;
  first = add_multiple(descent, first, rule.beta1);
  return {optimizer == Optimizer::nesterov ? add_multiple(descent, first, rule.beta1) : first, F{}};
}

template <class F>
CT_INLINE F updated_value(Optimizer optimizer, const UpdateRule& rule, StepSizes sizes,
                          HalfUpdate<F> half, F value) {
  if (sizes.decay != 0) value = add_multiple(value, value, -sizes.decay);
  if (optimizer == Optimizer::sgd) return add_multiple(value, half.direction, -sizes.rate);
  if (optimizer != Optimizer::adam) return value + half.direction;
  return add_multiple(value, half.direction / (half.root + rule.epsilon), -sizes.rate);
}

template <class F>
CT_INLINE void apply_update(Optimizer optimizer, const UpdateRule& rule, StepSizes sizes,
                            F gradient, F& value, F& first, F& second) {
  const HalfUpdate<F> half = update_moments(optimizer, rule, sizes, gradient, first, second);
  value = updated_value(optimizer, rule, sizes, half, value);
}

}  // namespace ct
