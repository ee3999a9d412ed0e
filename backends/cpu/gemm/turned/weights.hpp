// A dense layer's weights and moments, transposed for the length of a run.
//
// After a ReLU, each unit's gradient has few terms. To skip the others, vectors must run along the
// inputs, which is across the rows of the weights. In this copy they lie that way, so the optimizer
// takes each sum as it is made.
#pragma once

#include <atomic>

#include "cpu/gemm/sparse.hpp"
#include "cpu/working_copy.hpp"

namespace ct::cpu::gemm {

class TurnedWeights final : public WorkingCopy {
 public:
  // Some rows of the weights, as (units, width). The width is a whole number of vectors.
  struct Panel {
    Range inputs;
    i64 width;
    i64 offset;
  };

  static bool suits_forward(const GemmArgs& forward, const Plan& plan);
  static bool suits_update(const GemmArgs& update, const Plan& plan);

  void add_forward(const GemmArgs& forward);
  // Lays out the copy, so that each of the plan's pieces has whole panels.
  void add_update(const GemmArgs& update, const Plan& plan);

  // What a product on the originals found.
  void note_forward(Skipped skipped) { note(forward_skipped_, skipped); }
  void note_update(Skipped skipped) { note(update_skipped_, skipped); }

  const Panel* panel_holding(i64 input) const;
  // Laid out alike. A moment that the optimizer does not keep is null.
  Trained arrays() const;
  // Copies some of one unit's weights.
  void read_unit(i64 unit, Range inputs, float* target) const;

  i64 floats() const override;
  void declare_originals(Footprint& footprint) const override;
  bool repays() const override;
  void fill(i64 parts, i64 part) const override;
  void write_back(i64 parts, i64 part) const override;

 private:
  // Every thread calls this on every step, so the line must not be written needlessly.
  static void note(std::atomic<Skipped>& noted, Skipped skipped) {
    if (noted.load(std::memory_order_relaxed) == skipped) return;
    noted.store(skipped, std::memory_order_relaxed);
  }

  void require_shape(i64 inputs, i64 units);
  template <class Move>
  void move_panels(i64 parts, i64 part, Move move) const;

  i64 inputs_ = 0;
  i64 units_ = 0;
  bool is_consistent_ = true;
  bool has_forward_ = false;
  Optimizer optimizer_ = Optimizer::none;
  Trained originals_{};
  std::vector<Panel> panels_;
  i64 array_floats_ = 0;
  std::atomic<Skipped> forward_skipped_{Skipped::none};
  std::atomic<Skipped> update_skipped_{Skipped::none};
};

}  // namespace ct::cpu::gemm
