// Runs the register program on a vector of elements at a time.
#include <cstring>

#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

Vec evaluate(const Instruction& step, const Vec* registers, i64 position) {
  switch (step.op) {
    case ElementOp::constant:
      return bit_cast<Vec>(BitsVec{} + step.immediate);
    case ElementOp::position:
      return bit_cast<Vec>(bit_cast<BitsVec>(lane_numbers()) + static_cast<u32>(position));
#define CT_ELEMENT_OP(name, ...)                                                        \
  case ElementOp::name:                                                                 \
    return ElementFormula<ElementOp::name>::apply(registers[step.a], registers[step.b], \
                                                  registers[step.c]);
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
  }
  return Vec{};
}

void run_part(const ElementwiseArgs& e, Range part) {
  const i64 width = e.shape[e.rank - 1];
  Vec registers[kRegisters] = {};
  for (i64 position = part.begin, count; position < part.end; position += count) {
    i64 index[kMaxRank];
    for (i64 axis = e.rank - 1, rest = position; axis >= 0; rest /= e.shape[axis--]) {
      index[axis] = rest % e.shape[axis];
    }
    count = std::min({i64{kLanes}, width - index[e.rank - 1], part.end - position});
    const auto address = [&](const Operand& operand) {
      float* data = static_cast<float*>(operand.data);
      for (int axis = 0; axis < e.rank; ++axis) data += index[axis] * operand.strides[axis];
      return data;
    };
    for (int i = 0; i < e.input_count; ++i) {
      const float* data = address(e.inputs[i]);
      const i64 stride = e.inputs[i].strides[e.rank - 1];
      for (i64 lane = 0; lane < count; ++lane)
        registers[e.inputs[i].slot][lane] = data[lane * stride];
    }
    for (int i = 0; i < e.instruction_count; ++i) {
      registers[e.program[i].target] = evaluate(e.program[i], registers, position);
    }
    for (int i = 0; i < e.output_count; ++i) {
      float* data = address(e.outputs[i]);
      const i64 stride = e.outputs[i].strides[e.rank - 1];
      for (i64 lane = 0; lane < count; ++lane)
        data[lane * stride] = registers[e.outputs[i].slot][lane];
    }
  }
}

}  // namespace

void prepare_elementwise(const ElementwiseArgs& e, Builder& builder) {
  i64 elements = 1;
  for (int axis = 0; axis < e.rank; ++axis) elements *= e.shape[axis];
  builder.split(elements, kLanes, elements, [e](Range part, float*) { run_part(e, part); });
}

}  // namespace ct::cpu
