// One step of an LSTM or a GRU, as Keras defines them. `F` is float or a vector of floats.
#pragma once

#include "crosstrain/formulas.hpp"

namespace ct {

CT_INLINE int gates_of(RecurrentCell cell) { return cell == RecurrentCell::lstm ? 4 : 3; }

// The state is an LSTM's c, and a GRU's h before it is rounded.
template <class F>
struct CellStep {
  F inputs[4];
  F gates[4];
  F hidden;
  F state;

  // From the inputs' and the recurrent terms of each gate. `gates` becomes what `retreat` needs:
  // (input, forget, candidate, output), or (update, reset, candidate, its recurrent term).
  CT_INLINE void advance(RecurrentCell cell, F before) {
    gates[0] = maths::sigmoid(inputs[0] + gates[0]);
    gates[1] = maths::sigmoid(inputs[1] + gates[1]);
    if (cell == RecurrentCell::lstm) {
      gates[2] = maths::tanh(inputs[2] + gates[2]);
      gates[3] = maths::sigmoid(inputs[3] + gates[3]);
      state = gates[1] * before + gates[0] * gates[2];
      hidden = gates[3] * maths::tanh(state);
    } else {
      gates[3] = gates[2];
      gates[2] = maths::tanh(inputs[2] + gates[1] * gates[3]);
      state = hidden = gates[0] * before + (1.0f - gates[0]) * gates[2];
    }
  }

  // `hidden` and `state` go from the gradients after the step to those before it, but for the
  // recurrent GEMM's share. `inputs` and `gates` become the gradients at each gate's two terms.
  CT_INLINE void retreat(RecurrentCell cell, F before, F after) {
    const auto through_sigmoid = [](F g, F y) {
      return activation_backward(Activation::sigmoid, g, y);
    };
    const auto through_tanh = [](F g, F y) { return activation_backward(Activation::tanh, g, y); };
    if (cell == RecurrentCell::lstm) {
      const F squashed = maths::tanh(after);
      state += through_tanh(hidden * gates[3], squashed);
      inputs[0] = through_sigmoid(state * gates[2], gates[0]);
      inputs[1] = through_sigmoid(state * before, gates[1]);
      inputs[2] = through_tanh(state * gates[0], gates[2]);
      inputs[3] = through_sigmoid(hidden * squashed, gates[3]);
      state *= gates[1];
    } else {
      state += hidden;
      inputs[0] = through_sigmoid(state * (before - gates[2]), gates[0]);
      inputs[2] = through_tanh(state * (1.0f - gates[0]), gates[2]);
      inputs[1] = through_sigmoid(inputs[2] * gates[3], gates[1]);
      state *= gates[0];
      gates[2] = inputs[2] * gates[1];
      gates[0] = inputs[0];
      gates[1] = inputs[1];
    }
    hidden = F{};
  }
};

}  // namespace ct
