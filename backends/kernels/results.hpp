// How results reach memory: through an epilogue, or through an optimizer.
//
// Either needs other runs from memory first. Loading them is a step of its own, so that a thread
// with several results can wait for all their loads at once.
#pragma once

#include "kernels/runs.hpp"

namespace ct::kernels {

// An epilogue's bias, addend and gate, or an optimizer's value and two moments.
template <int kWidth>
struct Companions {
  Run<kWidth> runs[3];
};

template <int kWidth>
CT_INLINE Companions<kWidth> load_companions(const Epilogue& epilogue, i64 offset, u32 channel) {
  Companions<kWidth> loaded{};
  if (epilogue.bias) loaded.runs[0] = load_run<kWidth>(epilogue.bias + channel);
  if (epilogue.addend) loaded.runs[1] = load_run<kWidth>(epilogue.addend + offset);
  if (epilogue.gate) loaded.runs[2] = load_run<kWidth>(epilogue.gate + offset);
  return loaded;
}

// Each choice is made once for the whole run.
template <int kWidth>
CT_INLINE Run<kWidth> finished(const Epilogue& epilogue, const Companions<kWidth>& loaded,
                               Run<kWidth> run) {
  const Run<kWidth>& gates = loaded.runs[2];
  if (epilogue.bias) run += loaded.runs[0];
  if (epilogue.addend) run += loaded.runs[1];
  if (epilogue.activation == Activation::relu) {
    CT_EACH(i, kWidth) run[i] = activate(Activation::relu, run[i]);
  } else if (epilogue.activation != Activation::none) {
    // Turning the lanes keeps one copy of the long formulas, in every kernel with an epilogue.
    CT_ROLLED for (int turn = 0; turn < kWidth; ++turn) {
      const float activated = activate(epilogue.activation, run[0]);
      CT_EACH(i, kWidth - 1) run[i] = run[i + 1];
      run[kWidth - 1] = activated;
    }
  }
  if (epilogue.gate_activation == Activation::relu) {
    CT_EACH(i, kWidth) run[i] = gate(Activation::relu, run[i], gates[i]);
  } else if (epilogue.gate) {
    CT_EACH(i, kWidth) run[i] = gate(epilogue.gate_activation, run[i], gates[i]);
  }
  return run;
}

template <int kWidth>
CT_INLINE void finish(const Epilogue& epilogue, float* output, i64 offset, u32 channel,
                      const Run<kWidth>& run) {
  const auto loaded = load_companions<kWidth>(epilogue, offset, channel);
  store_run(output + offset, finished(epilogue, loaded, run));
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
CT_INLINE Companions<kWidth> load_companions(const UpdateRule& rule, const Trained& array,
                                             i64 offset) {
  Companions<kWidth> loaded{{load_run<kWidth>(array.values + offset)}};
  if (rule.optimizer != Optimizer::sgd) {
    loaded.runs[1] = load_run<kWidth>(array.first_moment + offset);
  }
  if (rule.optimizer == Optimizer::adam) {
    loaded.runs[2] = load_run<kWidth>(array.second_moment + offset);
  }
  return loaded;
}

template <int kWidth>
CT_INLINE void train(const UpdateRule& rule, StepSizes sizes, const Trained& array, i64 offset,
                     Companions<kWidth> loaded, const Run<kWidth>& gradient) {
  Run<kWidth>&value = loaded.runs[0], &first = loaded.runs[1], &second = loaded.runs[2];
  CT_EACH(i, kWidth) {
    apply_update(rule.optimizer, rule, sizes, gradient[i], value[i], first[i], second[i]);
  }
  store_run(array.values + offset, value);
  if (rule.optimizer != Optimizer::sgd) store_run(array.first_moment + offset, first);
  if (rule.optimizer == Optimizer::adam) store_run(array.second_moment + offset, second);
}

template <int kWidth>
CT_INLINE void train(const UpdateRule& rule, StepSizes sizes, const Trained& array, i64 offset,
                     const Run<kWidth>& gradient) {
  train(rule, sizes, array, offset, load_companions<kWidth>(rule, array, offset), gradient);
}

// How much of a Destination a kernel has code for.
enum class Honours { nothing, epilogue, optimizer };

// Sends a product's results to a Destination.
template <Honours kHonours>
class Writer {
 public:
  static constexpr int kResultsAtOnce = kHonours == Honours::optimizer ? device::kResultsAtOnce
                                        : kHonours == Honours::epilogue
                                            ? (device::kResultsAtOnce + 1) / 2
                                            : 1;

  CT_INLINE explicit Writer(const Destination& destination) : to_(destination) {
    if (trains()) sizes_ = load_step_sizes(to_.update);
  }

  template <int kWidth>
  CT_INLINE Companions<kWidth> companions(i64 offset, u32 column) const {
    if (kHonours == Honours::nothing) return {};
    if (trains()) return load_companions<kWidth>(to_.update, to_.matrix, offset);
    return load_companions<kWidth>(to_.epilogue, offset, column);
  }

  template <int kWidth>
  CT_INLINE void matrix(i64 offset, const Companions<kWidth>& loaded,
                        const Run<kWidth>& run) const {
    if (trains()) return train(to_.update, sizes_, to_.matrix, offset, loaded, run);
    store_run(to_.matrix.values + offset,
              kHonours == Honours::nothing ? run : finished(to_.epilogue, loaded, run));
  }

  template <int kWidth>
  CT_INLINE void column_sum(i64 offset, const Run<kWidth>& run) const {
    if (trains()) return train(to_.update, sizes_, to_.column_sums, offset, run);
    store_run(to_.column_sums.values + offset, run);
  }

  CT_INLINE bool wide() const { return to_.wide; }

 private:
  CT_INLINE bool trains() const {
    return kHonours == Honours::optimizer && to_.update.optimizer != Optimizer::none;
  }

  const Destination& to_;
  StepSizes sizes_{};
};

}  // namespace ct::kernels
