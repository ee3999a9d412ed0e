#include "cpu/elementwise/operations.hpp"

#include "cpu/rows.hpp"

namespace ct::cpu::elementwise {
namespace {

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
#define CT_ELEMENT_OP(name, operands, cycles, ...) \
  case ElementOp::name:                            \
    return {run<ElementOp::name>, operands, cycles};
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
    default:
      return {};
  }
}

}  // namespace ct::cpu::elementwise
