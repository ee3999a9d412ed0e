// Runs a register program one instruction at a time over blocks of a few hundred elements.
//
// Each input and each instruction's result is a value with a place of its own. For an array whose
// part of the block is flat, that place is the array itself, so nothing is copied. A value that is
// the same for every element is computed once.
#include <memory>
#include <vector>

#include "cpu/array.hpp"
#include "cpu/elementwise/layout.hpp"
#include "cpu/elementwise/operations.hpp"

namespace ct::cpu::elementwise {
namespace {

constexpr int kMaxValues = kMaxInputs + kMaxInstructions + 1;
constexpr int kZero = kMaxValues - 1;  // the value in a register that was never set
constexpr i64 kBufferFloats = kBlockFloats + kCacheLineFloats;
// A buffer for each register and each input, and then a vector for each value.
constexpr i64 kScalarsStart = (kRegisters + kMaxInputs) * kBufferFloats;
constexpr i64 kScratchFloats = kScalarsStart + kMaxValues * kLanes;

struct Step {
  Operation run;  // null for a constant or the position
  u32 immediate;
  int operands[3];
  int value;
};

bool uses_position(const ElementwiseArgs& e) {
  return std::any_of(e.program, e.program + e.instruction_count,
                     [](const Instruction& step) { return step.op == ElementOp::position; });
}

class Interpreter {
 public:
  explicit Interpreter(const ElementwiseArgs& arguments)
      : e_(arguments), layout_(arguments, uses_position(arguments)) {
    int in_register[kRegisters];
    std::fill_n(in_register, kRegisters, kZero);
    int last_use[kMaxValues] = {};
    is_scalar_[kZero] = true;
    for (int input = 0; input < e_.input_count; ++input) {
      in_register[e_.inputs[input].slot] = input;
      is_scalar_[input] = layout_.is_scalar(input);
      buffer_[input] = kRegisters + input;
      element_cycles_ += layout_.move_cycles(input);
    }
    for (int number = 0; number < e_.instruction_count; ++number) {
      const Instruction& instruction = e_.program[number];
      const OperationFacts facts = facts_of(instruction.op);
      const int value = kMaxInputs + number;
      Step step{facts.run, instruction.immediate, {kZero, kZero, kZero}, value};
      const u8 registers[] = {instruction.a, instruction.b, instruction.c};
      is_scalar_[value] = instruction.op != ElementOp::position;
      for (int i = 0; i < facts.operands; ++i) {
        step.operands[i] = in_register[registers[i]];
        last_use[step.operands[i]] = value;
        is_scalar_[value] &= is_scalar_[step.operands[i]];
      }
      in_register[instruction.target] = value;
      buffer_[value] = instruction.target;
      (is_scalar_[value] ? scalar_steps_ : steps_).push_back(step);
      if (!is_scalar_[value]) element_cycles_ += static_cast<double>(facts.cycles) / kLanes;
    }
    for (int output = 0; output < e_.output_count; ++output) {
      stored_[output] = in_register[e_.outputs[output].slot];
      last_use[stored_[output]] = kMaxValues;
      element_cycles_ += layout_.move_cycles(kFirstOutput + output);
    }
    for (int input = 0; input < e_.input_count; ++input) {
      for (int output = 0; output < e_.output_count; ++output) {
        is_overwritten_early_[input] |=
            e_.inputs[input].array.data == e_.outputs[output].array.data &&
            stored_[output] < last_use[input];
      }
    }
  }

  const Layout& layout() const { return layout_; }
  i64 cycles() const { return static_cast<i64>(element_cycles_ * layout_.elements()); }

  void run(const Share& share, float* scratch) const {
    Place places[kMaxValues];
    compute_scalars(places, scratch + kScalarsStart);
    for (const Step& step : steps_) places[step.value] = buffer_place(step.value, scratch);
    Buffered buffered[kMaxInputs] = {};
    BlockWalk walk(layout_, share);
    do {
      const Block& block = walk.block();
      place_inputs(block, places, buffered, scratch);
      place_outputs(block, places, scratch);
      const i64 vectors = divide_up(block.size(), kLanes);
      for (const Step& step : steps_) {
        if (step.run) {
          perform(step, places, vectors);
        } else {
          layout_.write_positions(block, places[step.value].data);
        }
      }
      write_outputs(block, places, scratch);
    } while (walk.advance());
  }

 private:
  // What an input's buffer holds. A broadcast input is often the same from block to block.
  struct Buffered {
    const void* source;
    i64 rows;
    i64 columns;
  };

  Place buffer_place(int value, float* scratch) const {
    return {scratch + buffer_[value] * kBufferFloats, kLanes};
  }

  static void perform(const Step& step, const Place* places, i64 vectors) {
    step.run(places[step.operands[0]], places[step.operands[1]], places[step.operands[2]],
             places[step.value].data, vectors);
  }

  bool is_usable_in_place(const Array& array, int operand, const Block& block) const {
    return !is_narrow(array) && layout_.is_flat(operand, block) && block.size() % kLanes == 0;
  }

  void compute_scalars(Place* places, float* memory) const {
    const auto place = [&](int value) {
      places[value] = {memory + value * kLanes, 0};
      return places[value].data;
    };
    store(place(kZero), Vec{});
    for (int input = 0; input < e_.input_count; ++input) {
      if (!is_scalar_[input]) continue;
      const Array& array = e_.inputs[input].array;
      if (is_narrow(array)) {
        load_registers(array, 0, kLanes, place(input));
      } else {
        store(place(input), broadcast_bits(words_of(array)));
      }
    }
    for (const Step& step : scalar_steps_) {
      store(place(step.value), bit_cast<Vec>(BitsVec{} + step.immediate));
      if (step.run) perform(step, places, 1);
    }
  }

  void place_inputs(const Block& block, Place* places, Buffered* buffered, float* scratch) const {
    for (int input = 0; input < e_.input_count; ++input) {
      if (is_scalar_[input]) continue;
      const Array source = e_.inputs[input].array + block.offsets[input];
      if (is_usable_in_place(source, input, block) && !is_overwritten_early_[input]) {
        places[input] = {words_of(source), kLanes};
        continue;
      }
      places[input] = buffer_place(input, scratch);
      Buffered& held = buffered[input];
      if (held.source == source.data && held.rows == block.rows && held.columns == block.columns)
        continue;
      layout_.read(input, source, block, places[input].data);
      held = {source.data, block.rows, block.columns};
    }
  }

  Array target_of(int output, const Block& block) const {
    return e_.outputs[output].array + block.offsets[kFirstOutput + output];
  }

  void place_outputs(const Block& block, Place* places, float* scratch) const {
    for (int output = 0; output < e_.output_count; ++output) {
      const int value = stored_[output];
      if (value < kMaxInputs || is_scalar_[value]) continue;
      // Positions are written a row at a time, and spill past its end.
      const Array target = target_of(output, block);
      const bool is_direct = is_usable_in_place(target, kFirstOutput + output, block) &&
                             e_.program[value - kMaxInputs].op != ElementOp::position;
      places[value] = is_direct ? Place{words_of(target), kLanes} : buffer_place(value, scratch);
    }
  }

  void write_outputs(const Block& block, const Place* places, float* scratch) const {
    for (int output = 0; output < e_.output_count; ++output) {
      const Place& place = places[stored_[output]];
      const Array target = target_of(output, block);
      if (place.step != 0) {
        if (place.data != target.data)
          layout_.write(kFirstOutput + output, target, block, place.data);
      } else if (!is_narrow(target) && layout_.is_flat(kFirstOutput + output, block)) {
        fill_run(words_of(target), load(place.data), block.size());
      } else {
        // The register holds this value, so its buffer is free.
        float* buffer = scratch + e_.outputs[output].slot * kBufferFloats;
        fill_run(buffer, load(place.data), block.size());
        layout_.write(kFirstOutput + output, target, block, buffer);
      }
    }
  }

  ElementwiseArgs e_;
  Layout layout_;
  std::vector<Step> scalar_steps_;
  std::vector<Step> steps_;
  bool is_scalar_[kMaxValues] = {};
  int buffer_[kMaxValues] = {};
  int stored_[kMaxOutputs] = {};
  // An input that is also an output, and is still needed once that has been computed.
  bool is_overwritten_early_[kMaxInputs] = {};
  double element_cycles_ = 0;
};

}  // namespace
}  // namespace ct::cpu::elementwise

void ct::cpu::prepare_elementwise(const ElementwiseArgs& e, Builder& builder) {
  using namespace elementwise;
  const auto interpreter = std::make_shared<const Interpreter>(e);
  const Layout& layout = interpreter->layout();
  const i64 parts = builder.threads_to_follow(interpreter->cycles(), layout.most_parts());
  std::vector<Share> shares;
  for (i64 part = 0; part < parts; ++part) shares.push_back(layout.share(parts, part));
  builder.stage(
      parts,
      [interpreter, shares](i64 part, float* scratch) { interpreter->run(shares[part], scratch); },
      kScratchFloats,
      [&](i64 part, Footprint& footprint) {
        for (int input = 0; input < e.input_count; ++input) {
          footprint.reads(e.inputs[input].array, layout.span(input, shares[part]));
        }
        for (int output = 0; output < e.output_count; ++output) {
          footprint.writes(e.outputs[output].array,
                           layout.span(kFirstOutput + output, shares[part]));
        }
      });
}
