// A layer's two products on its turned weights. Every sum takes its terms in the order that tiles
// do, so the results have the same bits.
#pragma once

#include "cpu/gemm/sparse_update.hpp"
#include "cpu/gemm/turned/weights.hpp"

namespace ct::cpu::gemm {

// A unit's terms fit a word of bits.
constexpr i64 kMostTurnedSamples = 64;

// The samples' values for one panel take at most 24 KiB.
constexpr i64 most_turned_vectors(i64 samples) {
  return std::min<i64>(kUpdateVectors, 6144 / (samples * kLanes));
}

i64 turned_forward_floats(const Region& region);
void multiply_turned(const GemmArgs& forward, const Plan& plan, const Region& region,
                     const TurnedWeights& weights, const Destination& results, float* scratch);

i64 turned_update_floats(const Region& region);
void update_turned(const GemmArgs& update, const Region& region, const TurnedWeights& weights,
                   StepSizes sizes, float* scratch);

}  // namespace ct::cpu::gemm
