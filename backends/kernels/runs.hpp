// A run is the one or four neighbouring floats that a thread moves with one instruction.
#pragma once

#include "crosstrain/formulas.hpp"
#include "kernels/parameters.hpp"

// Repeats a statement for constant values of `index`, which keeps small arrays in registers.
#define CT_EACH(index, count) CT_UNROLL for (int index = 0; index < (count); ++index)

namespace ct::kernels {

template <class T>
CT_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
CT_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

struct Division {
  u32 quotient;
  u32 remainder;
};

CT_INLINE Division divide(u32 number, const Divisor& by) {
  const u32 quotient = (device::multiply_high(number, by.multiplier) + number) >> by.shift;
  return {quotient, number - quotient * by.value};
}

template <int kWidth>
struct Run {
  float lane[kWidth];

  CT_INLINE float& operator[](int i) { return lane[i]; }
  CT_INLINE float operator[](int i) const { return lane[i]; }
  CT_INLINE void operator+=(const Run& other) { CT_EACH(i, kWidth) lane[i] += other[i]; }
};

template <int kWidth>
CT_INLINE Run<kWidth> filled(float value) {
  Run<kWidth> run;
  CT_EACH(i, kWidth) run[i] = value;
  return run;
}

// The type that a run has in memory.
template <int kWidth>
struct Packed {
  using Type = float;
};
template <>
struct Packed<4> {
  using Type = device::Float4;
};

CT_INLINE float pack(const Run<1>& run) { return run[0]; }
CT_INLINE device::Float4 pack(const Run<4>& run) { return {{run[0], run[1], run[2], run[3]}}; }
CT_INLINE Run<1> unpack(float one) { return {{one}}; }
CT_INLINE Run<4> unpack(const device::Float4& four) {
  return {{four.lane[0], four.lane[1], four.lane[2], four.lane[3]}};
}

template <int kWidth>
CT_INLINE Run<kWidth> load_run(const float* address, device::Site site = device::here()) {
  return unpack(
      device::load(reinterpret_cast<const typename Packed<kWidth>::Type*>(address), site));
}
template <int kWidth>
CT_INLINE void store_run(float* address, const Run<kWidth>& run,
                         device::Site site = device::here()) {
  device::store(reinterpret_cast<typename Packed<kWidth>::Type*>(address), pack(run), site);
}
template <int kWidth>
CT_INLINE Run<kWidth> load_shared_run(const float* address, device::Site site = device::here()) {
  return unpack(
      device::load_shared(reinterpret_cast<const typename Packed<kWidth>::Type*>(address), site));
}
template <int kWidth>
CT_INLINE void store_shared_run(float* address, const Run<kWidth>& run,
                                device::Site site = device::here()) {
  device::store_shared(reinterpret_cast<typename Packed<kWidth>::Type*>(address), pack(run), site);
}

// Stores a result through its epilogue. Each choice is made once for the whole run.
template <int kWidth>
CT_INLINE void finish(const Epilogue& epilogue, float* output, i64 offset, u32 channel,
                      Run<kWidth> run) {
  Run<kWidth> gates{};
  if (epilogue.gate) gates = load_run<kWidth>(epilogue.gate + offset);
  if (epilogue.bias) run += load_run<kWidth>(epilogue.bias + channel);
  if (epilogue.addend) run += load_run<kWidth>(epilogue.addend + offset);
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
  store_run(output + offset, run);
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
CT_INLINE void train(const UpdateRule& rule, StepSizes sizes, const Trained& array, i64 offset,
                     const Run<kWidth>& gradient) {
  const bool has_first = rule.optimizer != Optimizer::sgd;
  const bool has_second = rule.optimizer == Optimizer::adam;
  Run<kWidth> value = load_run<kWidth>(array.values + offset), first{}, second{};
  if (has_first) first = load_run<kWidth>(array.first_moment + offset);
  if (has_second) second = load_run<kWidth>(array.second_moment + offset);
  CT_EACH(i, kWidth) {
    apply_update(rule.optimizer, rule, sizes, gradient[i], value[i], first[i], second[i]);
  }
  store_run(array.values + offset, value);
  if (has_first) store_run(array.first_moment + offset, first);
  if (has_second) store_run(array.second_moment + offset, second);
}

// Sends a product's results to a Destination: through its optimizer if it has one.
class Writer {
 public:
  CT_INLINE explicit Writer(const Destination& destination) : to_(destination) {
    if (trains()) sizes_ = load_step_sizes(to_.update);
  }

  template <int kWidth>
  CT_INLINE void matrix(i64 offset, u32 column, const Run<kWidth>& run) const {
    if (trains()) return train(to_.update, sizes_, to_.matrix, offset, run);
    finish(to_.epilogue, to_.matrix.values, offset, column, run);
  }

  template <int kWidth>
  CT_INLINE void column_sum(i64 offset, const Run<kWidth>& run) const {
    if (trains()) return train(to_.update, sizes_, to_.column_sums, offset, run);
    store_run(to_.column_sums.values + offset, run);
  }

 private:
  CT_INLINE bool trains() const { return to_.update.optimizer != Optimizer::none; }

  const Destination& to_;
  StepSizes sizes_{};
};

struct Cell {
  i32 image;
  i32 y;
  i32 x;
  i32 run;
};

CT_INLINE Cell cell_at(const Cells& cells, u32 index) {
  const Division run = divide(index, cells.runs);
  const Division x = divide(run.quotient, cells.width);
  const Division y = divide(x.quotient, cells.height);
  return {i32(y.quotient), i32(y.remainder), i32(x.remainder), i32(run.remainder)};
}

}  // namespace ct::kernels

// Defines an entry point that runs `body` on runs of four floats where it may, and else of one.
#define CT_EITHER_WIDTH(entry, Parameters, body)         \
  CT_INLINE void entry(const Parameters& p, u32 block) { \
    if (p.wide) return body<4>(p, block);                \
    body<1>(p, block);                                   \
  }
