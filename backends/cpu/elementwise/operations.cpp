#include "cpu/elementwise/operations.hpp"

#include "cpu/rows.hpp"

namespace ct::cpu::elementwise {
namespace {

constexpr int cycles_of(ElementOp op) {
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

template <ElementOp kOp>
void run(const Place& first, const Place& second, const Place& third, float* target, i64 vectors) {
  Place a = first, b = second, c = third;
  const auto next = [&]() CT_LAMBDA {
    store(target, ElementFormula<kOp>::apply(load(a.data), load(b.data), load(c.data)));
    target += kLanes;
    a.data += a.step;
    b.data += b.step;
    c.data += c.step;
  };
  if constexpr (cycles_of(kOp) <= 2) {
    for (; vectors >= 4; vectors -= 4) {
      CT_UNROLL
      for (int i = 0; i < 4; ++i) next();
    }
  }
  for (; vectors > 0; --vectors) next();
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
