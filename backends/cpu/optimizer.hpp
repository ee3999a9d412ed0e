// An optimizer's step on vectors.
#pragma once

#include "cpu/builder.hpp"
#include "cpu/vector.hpp"
#include "crosstrain/formulas.hpp"

namespace ct::cpu {

// A parameter and the moments that its optimizer keeps, which are laid out like it.
struct Trained {
  float* value;
  float* first;
  float* second;
};

// What an update's inner loop is compiled for. Adam keeps the multipliers busy, so even a decay of
// zero would slow it.
template <Optimizer kOptimizer, bool kDecays>
struct Updater {
  UpdateRule rule;
  StepSizes sizes;
  Trained trained;

  // Updates `count` consecutive elements from `index` on, at most a vector's worth.
  CT_INLINE void operator()(Vec gradient, i64 index, i64 count) const {
    end(begin(gradient, index, count), index, count);
  }

  CT_INLINE HalfUpdate<Vec> begin(Vec gradient, i64 index, i64 count) const {
    constexpr bool kHasFirst = kOptimizer != Optimizer::sgd;
    constexpr bool kHasSecond = kOptimizer == Optimizer::adam;
    Vec first = kHasFirst ? in_register(load(trained.first + index, count)) : Vec{};
    Vec second = kHasSecond ? in_register(load(trained.second + index, count)) : Vec{};
    const HalfUpdate<Vec> half = update_moments(kOptimizer, rule, sizes, gradient, first, second);
    if (kHasFirst) store(trained.first + index, first, count);
    if (kHasSecond) store(trained.second + index, second, count);
    return half;
  }

  CT_INLINE void end(HalfUpdate<Vec> half, i64 index, i64 count) const {
    const StepSizes known{sizes.rate, kDecays ? sizes.decay : 0};
    float* value = trained.value + index;
    store(value, updated_value(kOptimizer, rule, known, half, load(value, count)), count);
  }
};

template <class Body>
void with_updater(const UpdateRule& rule, StepSizes sizes, const Trained& trained, Body body) {
  const auto with = [&](auto optimizer) {
    if (sizes.decay == 0) return body(Updater<optimizer, false>{rule, sizes, trained});
    body(Updater<optimizer, true>{rule, sizes, trained});
  };
  switch (rule.optimizer) {
    case Optimizer::adam:
      return with(std::integral_constant<Optimizer, Optimizer::adam>{});
    case Optimizer::momentum:
      return with(std::integral_constant<Optimizer, Optimizer::momentum>{});
    case Optimizer::nesterov:
      return with(std::integral_constant<Optimizer, Optimizer::nesterov>{});
    default:
      return with(std::integral_constant<Optimizer, Optimizer::sgd>{});
  }
}

// Updates trained[index + row · stride + column] from a block of gradients.
void update_block(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                  i64 gradients_stride, const Trained& trained, i64 index, i64 stride, i64 rows,
                  i64 columns);

// As update_block, from gradients that lie as (columns, rows), with both padded to whole vectors.
void update_transposed(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                       const Trained& trained, i64 index, i64 stride, i64 rows, i64 columns);

inline void declare_reads(Footprint& footprint, const UpdateRule& rule) {
  footprint.reads(rule.learning_rate, 1);
  footprint.reads(rule.steps_done, 1);
}

inline void declare_writes(Footprint& footprint, const Trained& trained, Range elements) {
  for (float* array : {trained.value, trained.first, trained.second}) {
    footprint.writes(array, elements);
  }
}

}  // namespace ct::cpu
