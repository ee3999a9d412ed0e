// gradient (units, inputs) = errors (units, samples) · samples (samples, inputs), a panel at a time
// and without the errors that are zero. It goes straight into the optimizer.
#include "cpu/gemm/sparse_update.hpp"
#include "cpu/gemm/turned/products.hpp"

namespace ct::cpu::gemm {
namespace {

constexpr i64 kPanelFloats = kMostTurnedSamples * kUpdateVectors * kLanes;

}  // namespace

i64 turned_update_floats(const Region& region) {
  return kPanelFloats + round_up(region.columns.size(), kLanes) * (kMostTurnedSamples + 2);
}

void update_turned(const GemmArgs& g, const Region& region, const TurnedWeights& weights,
                   StepSizes sizes, float* scratch) {
  const i64 units = region.columns.size(), pitch = round_up(g.k, kLanes);
  float* values = scratch + kPanelFloats;
  u64* masks = reinterpret_cast<u64*>(values + round_up(units, kLanes) * pitch);
  // Other threads made most of the errors, and their lines come sooner if asked for together.
  for (i64 step = 0; step < g.k; ++step) {
    prefetch_run(g.b + step * g.b_strides.row + region.columns.begin, units);
  }
  pack_lines(Strip::of_b(g).from(region.columns.begin, 0), units, g.k, values, pitch, masks);
  const Strip samples = Strip::of_a(g);
  // Backwards, so that each product starts where the other has left the most in the cache.
  for (const auto* panel = weights.panel_holding(region.rows.end - 1);; --panel) {
    const Range inputs = panel->inputs;
    const bool is_finite = pack_panel(samples.from(inputs.begin, 0), inputs.size(), g.k, scratch);
    const Terms terms{values, pitch, masks, is_finite ? 0 : every_step(g.k), units, scratch};
    update_lines(terms, panel->width / kLanes, g.update, sizes, weights.arrays(),
                 panel->offset + region.columns.begin * panel->width, panel->width);
    if (inputs.begin == region.rows.begin) return;
  }
}

}  // namespace ct::cpu::gemm
