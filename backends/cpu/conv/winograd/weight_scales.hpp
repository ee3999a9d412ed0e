// How strongly the weights pass on each source channel and each tap. With these, the range guard
// judges a cell by what it adds to the results.
#pragma once

#include "cpu/conv/panels.hpp"

namespace ct::cpu::winograd {

class WeightScales {
 public:
  // `cells` is the most that a run reads of one row.
  WeightScales(const ConvArgs& conv, bool is_backward, i64 cells, Builder& builder);

  // Takes in a piece of the weights: `sources` rows of a panel's width for each tap, `stride`
  // apart.
  void record(i64 piece, i64 sources, const float* taps, i64 stride) const;

  // Adds the stage that makes the scales, once all pieces are recorded.
  void add_stage(Builder& builder) const;

  // Each channel's largest weight, in a unit that makes it at least 1. Repeated for each cell.
  const float* channels() const { return channels_.data(); }
  // 1, or less for a tap that some filter weighs far below its strongest. Taps count as they
  // lie in a window.
  float tap(i64 number) const { return summary_.data()[number]; }
  float weakest_tap() const { return summary_.data()[taps_]; }
  // No transform overflows on scaled magnitudes up to this. Negative if the weights' own may.
  float limit() const { return summary_.data()[taps_ + 1]; }

 private:
  // A record is the largest weight of each of its sources, and then of each tap's filters.
  i64 record_floats() const { return round_up(kLanes + taps_ * kPanelColumns, kCacheLineFloats); }
  float* record_of(i64 piece) const { return records_.data() + piece * record_floats(); }
  void settle_channels() const;
  void settle_taps() const;

  i64 taps_;
  i64 channel_count_;
  i64 k_count_;
  i64 cells_;
  std::vector<Panel> panels_;
  i64 pieces_;
  SharedScratch records_;
  SharedScratch channels_;
  SharedScratch summary_;
};

}  // namespace ct::cpu::winograd
