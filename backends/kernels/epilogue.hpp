// How results reach memory: through an epilogue, or through an optimizer.
//
// Either needs other vectors from memory first. Loading them is a step of its own, so that a thread
// with several results can wait for all their loads at once.
#pragma once

#include "kernels/real.hpp"

namespace ct::kernels {

// An epilogue's bias, addend and forward_output, or an optimizer's value and two moments.
template <int kWidth>
struct EpilogueOperands {
  Vector<kWidth> vectors[3];
};

template <int kWidth>
CT_INLINE EpilogueOperands<kWidth> load_epilogue_operands(const Epilogue& epilogue, DType dtype,
                                                          i64 offset, u32 channel) {
  EpilogueOperands<kWidth> loaded{};
  if (epilogue.bias) loaded.vectors[0] = load_vector<kWidth>(epilogue.bias + channel);
  if (epilogue.addend) loaded.vectors[1] = load_real<kWidth>(epilogue.addend, dtype, offset);
  if (epilogue.forward_output)
    loaded.vectors[2] = load_real<kWidth>(epilogue.forward_output, dtype, offset);
  return loaded;
}

// Each choice is made once for the whole vector.
template <int kWidth>
CT_INLINE Vector<kWidth> finished(const Epilogue& epilogue, const EpilogueOperands<kWidth>& loaded,
                                  Vector<kWidth> vector) {
  const Vector<kWidth>& outputs = loaded.vectors[2];
  if (epilogue.bias) vector += loaded.vectors[0];
  if (epilogue.addend) vector += loaded.vectors[1];
  if (epilogue.activation == Activation::relu) {
    CT_EACH(i, kWidth) vector[i] = activate(Activation::relu, vector[i]);
  } else if (epilogue.activation == Activation::relu6) {
    CT_EACH(i, kWidth) vector[i] = activate(Activation::relu6, vector[i]);
  } else if (epilogue.activation != Activation::none) {
    // Rotating the lanes keeps one copy of the long formulas, in every kernel with an epilogue.
    CT_ROLLED for (int pass = 0; pass < kWidth; ++pass) {
      const float activated = activate(epilogue.activation, vector[0]);
      CT_EACH(i, kWidth - 1) vector[i] = vector[i + 1];
      vector[kWidth - 1] = activated;
    }
  }
  if (epilogue.backward_activation == Activation::relu) {
    CT_EACH(i, kWidth) vector[i] = activation_backward(Activation::relu, vector[i], outputs[i]);
  } else if (epilogue.forward_output) {
    CT_EACH(i, kWidth)
    vector[i] = activation_backward(epilogue.backward_activation, vector[i], outputs[i]);
  }
  return vector;
}

template <int kWidth>
CT_INLINE void finish(const Epilogue& epilogue, Real* output, DType dtype, i64 offset, u32 channel,
                      const Vector<kWidth>& vector) {
  const auto loaded = load_epilogue_operands<kWidth>(epilogue, dtype, offset, channel);
  store_real(output, dtype, offset, finished(epilogue, loaded, vector));
}

// `step_sizes` follows the rule's pointers itself, where the simulator can't see it do so.
CT_INLINE StepSizes load_step_sizes(UpdateRule rule) {
  const float rate = device::load(rule.learning_rate);
  const u32 steps_done = rule.optimizer == Optimizer::adam ? device::load(rule.steps_done) : 0;
  rule.learning_rate = &rate;
  rule.steps_done = &steps_done;
  return step_sizes(rule);
}

template <int kWidth>
CT_INLINE EpilogueOperands<kWidth> load_epilogue_operands(const UpdateRule& rule,
                                                          const Trained& array, i64 offset) {
  EpilogueOperands<kWidth> loaded{{load_vector<kWidth>(array.values + offset)}};
  if (rule.optimizer != Optimizer::sgd) {
    loaded.vectors[1] = load_vector<kWidth>(array.first_moment + offset);
  }
  if (rule.optimizer == Optimizer::adam) {
    loaded.vectors[2] = load_vector<kWidth>(array.second_moment + offset);
  }
  return loaded;
}

template <int kWidth>
CT_INLINE Vector<kWidth> train(const UpdateRule& rule, StepSizes sizes, const Trained& array,
                               i64 offset, EpilogueOperands<kWidth> loaded,
                               const Vector<kWidth>& gradient) {
  Vector<kWidth>&value = loaded.vectors[0], &first = loaded.vectors[1], &second = loaded.vectors[2];
  CT_EACH(i, kWidth) {
    apply_update(rule.optimizer, rule, sizes, gradient[i], value[i], first[i], second[i]);
  }
  store_vector(array.values + offset, value);
  if (rule.optimizer != Optimizer::sgd) store_vector(array.first_moment + offset, first);
  if (rule.optimizer == Optimizer::adam) store_vector(array.second_moment + offset, second);
  return value;
}

template <int kWidth>
CT_INLINE void train(const UpdateRule& rule, StepSizes sizes, const Trained& array, i64 offset,
                     const Vector<kWidth>& gradient) {
  train(rule, sizes, array, offset, load_epilogue_operands<kWidth>(rule, array, offset), gradient);
}

// How much of a Destination a kernel has code for.
enum class Honours { nothing, epilogue, optimizer };

// Sends a GEMM's results to a Destination.
template <Honours kHonours>
class Writer {
 public:
  static constexpr int kResultsAtOnce = kHonours == Honours::optimizer ? device::kResultsAtOnce
                                        : kHonours == Honours::epilogue
                                            ? (device::kResultsAtOnce + 1) / 2
                                            : 1;

  CT_INLINE Writer(const Destination& destination, DType dtype) : to_(destination), dtype_(dtype) {
    if (trains()) sizes_ = load_step_sizes(to_.update);
  }

  template <int kWidth>
  CT_INLINE EpilogueOperands<kWidth> operands(i64 offset, u32 column) const {
    if (kHonours == Honours::nothing) return {};
    if (trains()) return load_epilogue_operands<kWidth>(to_.update, to_.matrix, offset);
    return load_epilogue_operands<kWidth>(to_.epilogue, dtype_, offset, column);
  }

  template <int kWidth>
  CT_INLINE void matrix(i64 offset, const EpilogueOperands<kWidth>& loaded,
                        const Vector<kWidth>& vector) const {
    if (trains()) return void(train(to_.update, sizes_, to_.matrix, offset, loaded, vector));
    store_real(to_.matrix.values, dtype_, offset,
               kHonours == Honours::nothing ? vector : finished(to_.epilogue, loaded, vector));
  }

  template <int kWidth>
  CT_INLINE void finish(i64 offset, u32 column, const Vector<kWidth>& vector) const {
    matrix(offset, operands<kWidth>(offset, column), vector);
  }

  template <int kWidth>
  CT_INLINE void column_sum(i64 offset, const Vector<kWidth>& vector) const {
    if (trains()) return train(to_.update, sizes_, to_.column_sums, offset, vector);
    store_vector(to_.column_sums.values + offset, vector);
  }

  CT_INLINE bool wide() const { return to_.wide; }

 private:
  CT_INLINE bool trains() const {
    return kHonours == Honours::optimizer && to_.update.optimizer != Optimizer::none;
  }

  const Destination& to_;
  const DType dtype_;
  StepSizes sizes_{};
};

}  // namespace ct::kernels
