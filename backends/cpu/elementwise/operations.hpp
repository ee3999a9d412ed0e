// Each elementwise op as a loop over a block.
#pragma once

#include "crosstrain/kernels.hpp"

namespace ct::cpu::elementwise {

// Where a value's vectors are: `step` floats apart, or 0 if one vector stands for them all.
struct Place {
  float* data;
  i64 step;
};

// The target may be an operand.
using Operation = void (*)(const Place& a, const Place& b, const Place& c, float* target,
                           i64 vectors);

struct OperationFacts {
  Operation run;
  int operands;
  int cycles;  // roughly, for each vector
};

// Not for `constant` and `position`, which compute nothing.
OperationFacts facts_of(ElementOp op);

}  // namespace ct::cpu::elementwise
