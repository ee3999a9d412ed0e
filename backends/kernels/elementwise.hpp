// Interprets a register program. A thread runs it on kWidth elements at once, which spreads the
// cost of decoding. Hardware registers can't be indexed, and an indexed array would land in slow
// scratch memory, so each thread keeps the program's registers in its own column of shared memory.
#pragma once

#include "kernels/array.hpp"

namespace ct::kernels {

template <int kSlots, int kThreads, int kWidth>
class Interpreter {
 public:
  // When wide, a thread's elements are neighbours. Otherwise those of neighbouring threads are.
  CT_INLINE Interpreter(const ElementwiseParameters& p, u32 block)
      : p_(p),
        first_(block * kWidth * kThreads + device::thread_index() * (p.wide ? kWidth : 1)),
        spacing_(p.wide ? 1 : kThreads) {}

  CT_INLINE void run() const {
    if (first_ >= p_.count) return;
    PackedInstruction next = p_.steps[0];
    CT_ROLLED for (int first = 0; first < p_.input_count; first += kLoadsAtOnce) {
      Vector<kWidth> vectors[kLoadsAtOnce] = {};
      CT_EACH(i, kLoadsAtOnce) {
        if (first + i < p_.input_count) vectors[i] = read(p_.inputs[first + i]);
      }
      CT_EACH(i, kLoadsAtOnce) {
        if (first + i >= p_.input_count) continue;
        const Operand& input = p_.inputs[first + i];
        const bool is_broadcast = wide() && input.strides[0] == 0;
        store_shared_vector(slot(input.slot),
                            is_broadcast ? filled<kWidth>(vectors[i][0]) : vectors[i]);
      }
    }
    // Narrow inputs are unpacked afterwards, so that one copy of that code serves them all.
    CT_ROLLED for (int i = 0; p_.narrow_inputs >> i; ++i) {
      const Operand& input = p_.inputs[i];
      if (!(p_.narrow_inputs >> i & 1)) continue;
      store_shared_vector(slot(input.slot),
                          widened(input, load_shared_vector<kWidth>(slot(input.slot))));
    }
    CT_ROLLED for (int i = 0; i < p_.step_count; ++i) {
      const PackedInstruction step = next;
      next = p_.steps[i + 1];
      store_shared_vector(slot(field(step, kTargetField)), execute(step));
    }
    CT_ROLLED for (int i = 0; i < p_.output_count; ++i) {
      write(p_.outputs[i], load_shared_vector<kWidth>(slot(p_.outputs[i].slot)));
    }
  }

 private:
  // One wait covers them all.
  static constexpr int kLoadsAtOnce = kWidth == 1 ? kMaxInputs : 4;

  static CT_INLINE int field(const PackedInstruction& step, int which) {
    return step.code >> which * kInstructionFieldBits & ((1 << kInstructionFieldBits) - 1);
  }

  struct alignas(16) Registers {
    float floats[kSlots * kWidth * kThreads];
  };

  CT_INLINE bool wide() const { return kWidth > 1 && p_.wide; }

  CT_INLINE float* slot(int number) const { return column_ + number * kWidth * kThreads; }

  CT_INLINE u32 element(int lane) const { return first_ + lane * spacing_; }

  CT_INLINE i64 offset_of(const Operand& operand, u32 index) const {
    i64 offset = 0;
    CT_ROLLED for (int axis = 0; axis < p_.rank - 1; ++axis) {
      const Division place = divide(index, p_.shape[axis]);
      offset += place.remainder * operand.strides[axis];
      index = place.quotient;
    }
    return offset + index * operand.strides[p_.rank - 1];
  }

  // A broadcast value comes in lane 0 alone, since copying it would wait for the load.
  CT_INLINE Vector<kWidth> read(const Operand& operand) const {
    if (wide()) {
      const i64 first = offset_of(operand, first_);
      if (operand.strides[0] == 0) return {{load_packed<1>(operand.array, first)[0]}};
      return load_packed<kWidth>(operand.array, first);
    }
    Vector<kWidth> vector{};
    CT_EACH(i, kWidth) {
      if (element(i) >= p_.count) continue;
      vector[i] = load_packed<1>(operand.array, offset_of(operand, element(i)))[0];
    }
    return vector;
  }

  CT_INLINE Vector<kWidth> widened(const Operand& operand, Vector<kWidth> words) const {
    if (wide() && operand.strides[0] != 0) return unpacked(operand.array.dtype, words);
    CT_EACH(i, kWidth) words[i] = to_register<float>(operand.array.dtype, bits_of(words[i]));
    return words;
  }

  CT_INLINE void write(const Operand& operand, const Vector<kWidth>& vector) const {
    if (wide()) return store_array(operand.array, offset_of(operand, first_), vector);
    CT_EACH(i, kWidth) {
      if (element(i) >= p_.count) continue;
      store_array(operand.array, offset_of(operand, element(i)), Vector<1>{{vector[i]}});
    }
  }

  CT_INLINE Vector<kWidth> execute(const PackedInstruction& step) const {
    Vector<kWidth> in[3] = {}, out{};
    CT_EACH(i, 3) {
      if (i < field(step, kCountField))
        in[i] = load_shared_vector<kWidth>(slot(field(step, kOperandFields + i)));
    }
    switch (ElementOp(step.code >> kOpField * kInstructionFieldBits)) {
      case ElementOp::constant:
        return filled<kWidth>(bit_cast<float>(step.immediate));
      case ElementOp::position:
        CT_EACH(i, kWidth) out[i] = bit_cast<float>(p_.first_position + element(i));
        break;
#define CT_ELEMENT_OP(name, ...)                                                   \
  case ElementOp::name:                                                            \
    CT_EACH(i, kWidth)                                                             \
    out[i] = ElementFormula<ElementOp::name>::apply(in[0][i], in[1][i], in[2][i]); \
    break;
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
    }
    return out;
  }

  const ElementwiseParameters& p_;
  const u32 first_;
  const u32 spacing_;
  float* const column_ = device::shared<Registers>().floats + kWidth * device::thread_index();
};

CT_INLINE void ct_elementwise(const ElementwiseParameters& p, u32 block) {
  Interpreter<kFewRegisters, kElementwiseThreads, 4>(p, block).run();
}

CT_INLINE void ct_elementwise_long(const ElementwiseParameters& p, u32 block) {
  Interpreter<kRegisters, kLongElementwiseThreads, 4>(p, block).run();
}

// With threads to spare, what counts is how long one of them takes.
CT_INLINE void ct_elementwise_small(const ElementwiseParameters& p, u32 block) {
  Interpreter<kRegisters, kElementwiseThreads, 1>(p, block).run();
}

}  // namespace ct::kernels

CT_ENTRY(ct_elementwise, 128, ElementwiseParameters)
CT_ENTRY(ct_elementwise_long, 64, ElementwiseParameters)
CT_ENTRY(ct_elementwise_small, 128, ElementwiseParameters)
