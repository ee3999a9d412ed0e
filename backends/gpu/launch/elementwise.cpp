// Simplifies an elementwise call for the interpreter: few axes, few registers, 32-bit positions.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {
namespace {

int operand_count(ElementOp op) {
  switch (op) {
#define CT_ELEMENT_OP(name, operands, ...) \
  case ElementOp::name:                    \
    return operands;
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
    default:
      return 0;
  }
}

class ElementwisePlan {
 public:
  ElementwisePlan(Planner& planner, const ElementwiseArgs& call) : planner_(planner) {
    p_.input_count = call.input_count;
    p_.output_count = call.output_count;
    p_.step_count = call.instruction_count;
    for (int i = 0; i < call.input_count; ++i) {
      operands_.push_back(&(p_.inputs[i] = call.inputs[i]));
      p_.narrow_inputs |= u32{size_of(call.inputs[i].array.dtype) < 4} << i;
    }
    for (int i = 0; i < call.output_count; ++i) {
      operands_.push_back(&(p_.outputs[i] = call.outputs[i]));
    }
    merge_axes(call);
    pack_registers(call);
    if (!try_transpose()) launch(int(shape_.size()) - 1, 0);
  }

 private:
  // Drops axes of one element, joins those that every operand walks as one, and puts the fastest
  // first. The order of the elements, and so `position`, stays as it is.
  void merge_axes(const ElementwiseArgs& call) {
    std::vector<int> axes;
    for (int axis = call.rank - 1; axis >= 0; --axis) {
      if (call.shape[axis] == 1) continue;
      const auto continues = [&](const Operand* operand) {
        return operand->strides[axis] == operand->strides[axes.back()] * shape_.back();
      };
      if (!axes.empty() && std::all_of(operands_.begin(), operands_.end(), continues)) {
        shape_.back() *= call.shape[axis];
      } else {
        axes.push_back(axis);
        shape_.push_back(call.shape[axis]);
      }
    }
    for (Operand* operand : operands_) {
      const Operand given = *operand;
      std::fill_n(operand->strides, kMaxRank, 0);
      for (size_t i = 0; i < axes.size(); ++i) operand->strides[i] = given.strides[axes[i]];
    }
    if (shape_.empty()) shape_.push_back(1);
  }

  void pack_registers(const ElementwiseArgs& call) {
    std::map<i32, i32> slots;
    const auto slot_of = [&](i32 number) {
      return slots.emplace(number, i32(slots.size())).first->second;
    };
    for (Operand* operand : operands_) operand->slot = slot_of(operand->slot);
    for (int i = 0; i < call.instruction_count; ++i) {
      const Instruction& given = call.program[i];
      const i32 operands[] = {given.a, given.b, given.c};
      const auto field = [](i32 value, int which) {
        return u32(value) << which * kInstructionFieldBits;
      };
      const int count = operand_count(given.op);
      u32 code = field(i32(given.op), kOpField) | field(count, kCountField);
      code |= field(slot_of(given.target), kTargetField);
      for (int j = 0; j < count; ++j) code |= field(slot_of(operands[j]), kOperandFields + j);
      p_.steps[i] = {code, given.immediate};
    }
    few_registers_ = planner_.narrow(slots.size(), "registers", kRegisters) <= kFewRegisters;
  }

  // An axis along which the operand is contiguous and fills at least half a square, or -1.
  int contiguous_axis(const Operand& operand) const {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const bool fits = shape_[axis] >= kTransposeSide / 2 && shape_[axis] <= kMaxIndex;
      if (operand.strides[axis] == 1 && fits) return int(axis);
    }
    return -1;
  }

  bool try_transpose() {
    const Operand &source = p_.inputs[0], &target = p_.outputs[0];
    const bool copies = p_.input_count == 1 && p_.output_count == 1 && p_.step_count == 0 &&
                        size_of(source.array.dtype) == 4 && size_of(target.array.dtype) == 4;
    std::vector<int> axes{contiguous_axis(source), contiguous_axis(target)};
    if (!copies || axes[0] < 0 || axes[1] < 0 || axes[0] == axes[1]) return false;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (axis != axes[0] && axis != axes[1]) axes.push_back(axis);
    }
    shape_.resize(kMaxRank, 1);
    TransposeParameters p{0, {i32(shape_[axes[0]]), i32(shape_[axes[1]])}, {}, source, target};
    i64 blocks = 1;
    for (int i = 0; i < kMaxRank; ++i) {
      p.blocks[i] = divisor(ceil_divide(shape_[axes[i]], i < 2 ? kTransposeSide : 1));
      p.source.strides[i] = source.strides[axes[i]];
      p.target.strides[i] = target.strides[axes[i]];
      blocks *= p.blocks[i].value;
    }
    planner_.launch(Entry::ct_transpose, blocks, p);
    return true;
  }

  bool is_wide(i64 fastest_extent) const {
    bool wide = fastest_extent % 4 == 0;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = *operands_[i];
      if (operand.strides[0] == 0 && int(i) < p_.input_count) continue;
      wide &= operand.strides[0] == 1 && aligned(operand.array);
      for (int axis = 1; axis < p_.rank; ++axis) wide &= operand.strides[axis] % 4 == 0;
    }
    return wide;
  }

  void move_along(int axis, i64 steps) {
    for (Operand* operand : operands_) {
      operand->array = operand->array + steps * operand->strides[axis];
    }
  }

  void launch_interpreter() {
    if (p_.count <= planner_.threads_to_fill() / 2 && !planner_.variant.unsplit) {
      planner_.launch(Entry::ct_elementwise_small, ceil_divide(p_.count, kElementwiseThreads), p_);
    } else if (few_registers_) {
      planner_.launch(Entry::ct_elementwise, ceil_divide(p_.count, 4 * kElementwiseThreads), p_);
    } else {
      planner_.launch(Entry::ct_elementwise_long,
                      ceil_divide(p_.count, 4 * kLongElementwiseThreads), p_);
    }
  }

  // Covers the axes up to `slowest`, cutting that one where a launch would hold too many elements.
  void launch(int slowest, i64 first_position) {
    i64 slice = 1;
    for (int axis = 0; axis < slowest; ++axis) slice *= shape_[axis];
    const i64 most = planner_.items_per_launch(4, "values") * 4;
    const i64 step = std::max<i64>(most / slice, 1);
    for (i64 done = 0; done < shape_[slowest]; done += step) {
      const i64 extent = std::min(step, shape_[slowest] - done);
      move_along(slowest, done);
      if (slice > most) {
        launch(slowest - 1, first_position + done * slice);
      } else {
        p_.rank = slowest + 1;
        for (int axis = 0; axis < slowest; ++axis) p_.shape[axis] = divisor(shape_[axis]);
        p_.count = u32(extent * slice);
        p_.first_position = u32(first_position + done * slice);
        p_.wide = is_wide(slowest == 0 ? extent : shape_[0]);
        launch_interpreter();
      }
      move_along(slowest, -done);
    }
  }

  Planner& planner_;
  ElementwiseParameters p_{};
  std::vector<Operand*> operands_;  // the inputs of p_, then its outputs
  std::vector<i64> shape_;
  bool few_registers_ = false;
};

}  // namespace

void plan_elementwise(Planner& planner, const ElementwiseArgs& call) {
  ElementwisePlan{planner, call};
}

}  // namespace ct::gpu
