#include "cpu/gemm/turned/weights.hpp"

#include <set>

#include "cpu/gemm/turned/products.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

bool suits_shape(i64 inputs, i64 units, i64 samples) {
  // This bounds the copy's memory: with Adam's moments, to about 18 MiB.
  constexpr i64 kMostWeights = 3 << 19;
  constexpr i64 kLeastUnits = 16;
  return samples <= kMostTurnedSamples && inputs >= kUpdateVectors * kLanes &&
         units >= kLeastUnits && inputs * units <= kMostWeights;
}

}  // namespace

bool TurnedWeights::suits_forward(const GemmArgs& g, const Plan& plan) {
  const bool reads_whole_matrix =
      g.outer * g.inner == 1 && g.b_strides.row == g.n && g.b_strides.column == 1 && !g.column_sums;
  const bool has_samples = g.a_strides.column == 1 && g.a_picks.axis != MatrixAxis::column;
  // Vectors will run along the samples.
  const auto fills_lanes = [&](const Piece& piece) {
    const i64 samples = plan.bands.span(piece.bands).size();
    return 4 * round_up(samples, kLanes) <= 5 * samples;
  };
  return reads_whole_matrix && has_samples && g.update.optimizer == Optimizer::none &&
         suits_shape(g.k, g.n, g.m) && !plan.is_one_row &&
         std::all_of(plan.pieces.begin(), plan.pieces.end(), fills_lanes);
}

bool TurnedWeights::suits_update(const GemmArgs& g, const Plan& plan) {
  const bool has_samples =
      g.a_strides.row == 1 && g.a_picks.axis != MatrixAxis::row && g.b_strides.column == 1;
  const bool is_one_sum = g.k <= plan.block_depth && plan.slices == 1 && plan.tiled_columns == g.n;
  const bool has_whole_panels = g.m >= kUpdateVectors * kLanes * plan.threads;
  return g.update.optimizer != Optimizer::none && suits_shape(g.m, g.n, g.k) && has_samples &&
         is_one_sum && has_whole_panels;
}

void TurnedWeights::require_shape(i64 inputs, i64 units) {
  if (inputs_ != 0 && (inputs != inputs_ || units != units_)) is_consistent_ = false;
  inputs_ = inputs;
  units_ = units;
}

void TurnedWeights::add_forward(const GemmArgs& g) {
  require_shape(g.k, g.n);
  has_forward_ = true;
}

void TurnedWeights::add_update(const GemmArgs& g, const Plan& plan) {
  require_shape(g.m, g.n);
  if (optimizer_ != Optimizer::none) is_consistent_ = false;
  optimizer_ = g.update.optimizer;
  originals_ = {g.c, optimizer_ == Optimizer::sgd ? nullptr : g.first_moment,
                optimizer_ == Optimizer::adam ? g.second_moment : nullptr};
  std::set<i64> ends;
  for (const Piece& piece : plan.pieces) ends.insert(plan.bands.begin(piece.bands.end));
  i64 begin = 0;
  for (const i64 end : ends) {
    if (end == begin) continue;
    const EvenCuts cuts(divide_up(end - begin, kLanes), most_turned_vectors(g.k));
    for (i64 panel = 0; panel < cuts.count(); ++panel) {
      const i64 width = cuts.size(panel) * kLanes;
      panels_.push_back({{begin, std::min(begin + width, end)}, width, array_floats_});
      begin = panels_.back().inputs.end;
      array_floats_ += round_up(width * units_, kCacheLineFloats);
    }
  }
  // Arrays that are walked side by side must not start at the same offset in a page.
  constexpr i64 kPageFloats = 1024;
  array_floats_ = round_up(array_floats_, kPageFloats) + 21 * kCacheLineFloats;
}

const TurnedWeights::Panel* TurnedWeights::panel_holding(i64 input) const {
  return &*std::partition_point(panels_.begin(), panels_.end(),
                                [=](const Panel& panel) { return panel.inputs.end <= input; });
}

Trained TurnedWeights::arrays() const {
  return {memory, originals_.first ? memory + array_floats_ : nullptr,
          originals_.second ? memory + 2 * array_floats_ : nullptr};
}

void TurnedWeights::read_unit(i64 unit, Range inputs, float* target) const {
  i64 input = inputs.begin;
  for (const Panel* panel = panel_holding(input); input < inputs.end; ++panel) {
    const i64 end = std::min(panel->inputs.end, inputs.end);
    const float* line = memory + panel->offset + unit * panel->width;
    copy_run(target + (input - inputs.begin), line + (input - panel->inputs.begin), end - input);
    input = end;
  }
}

i64 TurnedWeights::floats() const {
  const i64 arrays = 1 + (originals_.first != nullptr) + (originals_.second != nullptr);
  return is_consistent_ && has_forward_ ? arrays * array_floats_ : 0;
}

void TurnedWeights::declare_originals(Footprint& footprint) const {
  declare_writes(footprint, originals_, {0, inputs_ * units_});
}

// The zeros of the inputs can be skipped only in the originals, and are worth more: they count
// going forward too. With no zeros at all, only Adam has enough work to hide.
bool TurnedWeights::repays() const {
  if (forward_skipped_ != Skipped::none || update_skipped_ == Skipped::of_a) return false;
  return update_skipped_ == Skipped::of_b || optimizer_ == Optimizer::adam;
}

template <class Move>
void TurnedWeights::move_panels(i64 parts, i64 part, Move move) const {
  const Trained copies = arrays();
  const Range share = part_of(panels_.size(), parts, part);
  for (i64 number = share.begin; number < share.end; ++number) {
    const Panel& panel = panels_[number];
    for (float* Trained::* array : {&Trained::value, &Trained::first, &Trained::second}) {
      if (!(copies.*array)) continue;
      move(originals_.*array + panel.inputs.begin * units_, copies.*array + panel.offset,
           panel.inputs.size(), panel.width);
    }
  }
}

void TurnedWeights::fill(i64 parts, i64 part) const {
  move_panels(parts, part, [&](const float* original, float* copy, i64 inputs, i64 width) {
    for (i64 i = 0; i < inputs; i += kLanes) {
      transpose_strip(original + i * units_, units_, std::min<i64>(kLanes, inputs - i), units_,
                      copy + i, width, kLanes);
    }
  });
}

void TurnedWeights::write_back(i64 parts, i64 part) const {
  move_panels(parts, part, [&](float* original, const float* copy, i64 inputs, i64 width) {
    for (i64 unit = 0; unit < units_; unit += kLanes) {
      const i64 units = std::min<i64>(kLanes, units_ - unit);
      transpose_strip(copy + unit * width, width, units, inputs, original + unit, units_, units);
    }
  });
}

}  // namespace ct::cpu::gemm
