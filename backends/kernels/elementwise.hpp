// Interprets a register program. A thread runs it on four elements at once, which spreads the cost
// of decoding. Hardware registers can't be indexed, and an indexed array would land in slow scratch
// memory, so each thread keeps the program's registers in its own column of shared memory.
#pragma once

#include "kernels/runs.hpp"

namespace ct::kernels {

template <int kSlots, int kThreads>
class Interpreter {
 public:
  // When wide, a thread's elements are neighbours. Otherwise those of neighbouring threads are.
  CT_INLINE Interpreter(const ElementwiseParameters& p, u32 block)
      : p_(p),
        first_(block * 4 * kThreads + device::thread_index() * (p.wide ? 4 : 1)),
        spacing_(p.wide ? 1 : kThreads) {}

  CT_INLINE void run() const {
    if (first_ >= p_.count) return;
    // In pairs, so that one wait covers two loads.
    CT_ROLLED for (int i = 0; i < p_.input_count; i += 2) {
      const Run<4> one = read(p_.inputs[i]);
      if (i + 1 < p_.input_count)
        store_shared_run(slot(p_.inputs[i + 1].slot), read(p_.inputs[i + 1]));
      store_shared_run(slot(p_.inputs[i].slot), one);
    }
    CT_ROLLED for (int i = 0; i < p_.step_count; ++i) {
      store_shared_run(slot(p_.steps[i].target), execute(p_.steps[i]));
    }
    CT_ROLLED for (int i = 0; i < p_.output_count; ++i) {
      write(p_.outputs[i], load_shared_run<4>(slot(p_.outputs[i].slot)));
    }
  }

 private:
  struct alignas(16) Registers {
    float floats[kSlots * 4 * kThreads];
  };

  CT_INLINE float* slot(int number) const { return column_ + number * 4 * kThreads; }

  CT_INLINE u32 element(int lane) const { return first_ + lane * spacing_; }

  CT_INLINE float* address(const Operand& operand, u32 index) const {
    i64 offset = 0;
    CT_ROLLED for (int axis = 0; axis < p_.rank - 1; ++axis) {
      const Division place = divide(index, p_.shape[axis]);
      offset += place.remainder * operand.strides[axis];
      index = place.quotient;
    }
    return static_cast<float*>(operand.data) + offset + index * operand.strides[p_.rank - 1];
  }

  CT_INLINE Run<4> read(const Operand& operand) const {
    if (p_.wide) {
      const float* first = address(operand, first_);
      return operand.strides[0] == 0 ? filled<4>(device::load(first)) : load_run<4>(first);
    }
    Run<4> run{};
    CT_EACH(i, 4) {
      if (element(i) < p_.count) run[i] = device::load(address(operand, element(i)));
    }
    return run;
  }

  CT_INLINE void write(const Operand& operand, const Run<4>& run) const {
    if (p_.wide) return store_run(address(operand, first_), run);
    CT_EACH(i, 4) {
      if (element(i) < p_.count) device::store(address(operand, element(i)), run[i]);
    }
  }

  CT_INLINE Run<4> execute(const Step& step) const {
    Run<4> in[3] = {}, out{};
    CT_EACH(i, 3) {
      if (i < step.operand_count) in[i] = load_shared_run<4>(slot(step.operands[i]));
    }
    switch (step.op) {
      case ElementOp::constant:
        return filled<4>(bit_cast<float>(step.immediate));
      case ElementOp::position:
        CT_EACH(i, 4) out[i] = bit_cast<float>(p_.first_position + element(i));
        break;
#define CT_ELEMENT_OP(name, ...)                                                                 \
  case ElementOp::name:                                                                          \
    CT_EACH(i, 4) out[i] = ElementFormula<ElementOp::name>::apply(in[0][i], in[1][i], in[2][i]); \
    break;
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
    }
    return out;
  }

  const ElementwiseParameters& p_;
  const u32 first_;
  const u32 spacing_;
  float* const column_ = device::shared<Registers>().floats + 4 * device::thread_index();
};

CT_INLINE void ct_elementwise(const ElementwiseParameters& p, u32 block) {
  Interpreter<kFewRegisters, kElementwiseThreads>(p, block).run();
}

CT_INLINE void ct_elementwise_long(const ElementwiseParameters& p, u32 block) {
  Interpreter<kRegisters, kLongElementwiseThreads>(p, block).run();
}

}  // namespace ct::kernels
