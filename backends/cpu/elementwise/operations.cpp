#include "cpu/elementwise/operations.hpp"

#include "cpu/rows.hpp"

namespace ct::cpu::elementwise {
namespace {

constexpr int cycles_of(ElementOp op) {
  switch (op) {
    case ElementOp::divide:
    case ElementOp::zero_or_divide:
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
    case ElementOp::log2:
    case ElementOp::log10:
    case ElementOp::mod:
    case ElementOp::power:
    case ElementOp::uniform:
      return 28;
    default:
      return 2;
  }
}

// A costly op is one long chain of dependent instructions, so several vectors go through abreast.
constexpr int kAbreast = 4;

struct Abreast {
  BitsVec at[kAbreast];

  static CT_INLINE Abreast take(Place& place) {
    Abreast taken;
    CT_UNROLL
    for (int i = 0; i < kAbreast; ++i, place.data += place.step) {
      taken.at[i] = bit_cast<BitsVec>(load(place.data));
    }
    return taken;
  }
};

CT_INLINE void operator+=(Abreast& x, const Abreast& y) {
  CT_UNROLL
  for (int i = 0; i < kAbreast; ++i) x.at[i] += y.at[i];
}

CT_INLINE void operator+=(Abreast& x, BitsVec key) {
  CT_UNROLL
  for (int i = 0; i < kAbreast; ++i) x.at[i] += key;
}

CT_INLINE Abreast operator^(Abreast x, const Abreast& y) {
  CT_UNROLL
  for (int i = 0; i < kAbreast; ++i) x.at[i] ^= y.at[i];
  return x;
}

template <int kRotation>
CT_INLINE Abreast rotate_left(Abreast x) {
  CT_UNROLL
  for (int i = 0; i < kAbreast; ++i) x.at[i] = rotate_lanes_left<kRotation>(x.at[i]);
  return x;
}

template <ElementOp kOp>
void run(const Place& first, const Place& second, const Place& third, float* target, i64 vectors) {
  Place a = first, b = second, c = third;
  const auto next = [&]() CT_LAMBDA {
    const Vec result = ElementFormula<kOp>::apply(load(a.data), load(b.data), load(c.data));
    a.data += a.step;
    b.data += b.step;
    c.data += c.step;
    return result;
  };
  if constexpr (kOp == ElementOp::uniform) {
    const BitsVec seed = bit_cast<BitsVec>(load(a.data));
    const bool has_one_seed = a.step == 0;
    for (; has_one_seed && vectors >= kAbreast; vectors -= kAbreast, target += kAbreast * kLanes) {
      const Abreast bits = threefry(seed, Abreast::take(b), Abreast::take(c));
      CT_UNROLL
      for (int i = 0; i < kAbreast; ++i) store(target + i * kLanes, as_uniform<Vec>(bits.at[i]));
    }
  } else {
    // No store comes between these, so the compiler is free to interleave their long chains.
    for (; vectors >= kAbreast; vectors -= kAbreast, target += kAbreast * kLanes) {
      Vec results[kAbreast];
      CT_UNROLL
      for (int i = 0; i < kAbreast; ++i) results[i] = next();
      CT_UNROLL
      for (int i = 0; i < kAbreast; ++i) store(target + i * kLanes, results[i]);
    }
  }
  for (; vectors > 0; --vectors, target += kLanes) store(target, next());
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
