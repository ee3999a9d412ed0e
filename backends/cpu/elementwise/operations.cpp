#include "cpu/elementwise/operations.hpp"

#include "cpu/vector.hpp"
#include "crosstrain/formulas.hpp"

namespace ct::cpu::elementwise {
namespace {

template <ElementOp kOp>
void run(const Place& first, const Place& second, const Place& third, float* target, i64 vectors) {
  Place a = first, b = second, c = third;
  for (const float* end = target + vectors * kLanes; target != end; target += kLanes) {
    store(target, ElementFormula<kOp>::apply(load(a.data), load(b.data), load(c.data)));
    a.data += a.step;
    b.data += b.step;
    c.data += c.step;
  }
}

int cycles_of(ElementOp op) {
  switch (op) {
    case ElementOp::divide:
    case ElementOp::sqrt:
      return 5;
    case ElementOp::exp:
    case ElementOp::expm1:
    case ElementOp::log:
    case ElementOp::log1p:
    case ElementOp::sin:
    case ElementOp::cos:
    case ElementOp::sigmoid:
    case ElementOp::tanh:
      return 16;
    case ElementOp::erf:
    case ElementOp::power:
    case ElementOp::uniform:
      return 28;
    default:
      return 2;
  }
}

}  // namespace

OperationFacts facts_of(ElementOp op) {
  switch (op) {
#define CT_ELEMENT_OP(name, operands, ...) \
  case ElementOp::name:                    \
    return {run<ElementOp::name>, operands, cycles_of(op)};
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
    default:
      return {};
  }
}

}  // namespace ct::cpu::elementwise
