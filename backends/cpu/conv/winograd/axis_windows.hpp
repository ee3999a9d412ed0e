// Along one axis of a tiled call: the source cells that each target sums by definition, and those
// that the transforms mix into it.
//
// Both are laid on a line of positions, where a window is consecutive. In the data gradient of a
// strided convolution, only every second position holds a source cell.
#pragma once

#include "cpu/conv/winograd/tiling.hpp"

namespace ct::cpu::winograd {

// The targets of one run, or of a whole image that is scattered.
struct Band {
  Range targets;
  Range reached;            // the targets whose windows hold a source cell
  Range sources;            // all that are mixed into them
  Range positions;          // of those sources, and of the windows
  std::vector<i64> probes;  // few sources, of which the window of each reached target holds one
};

class AxisWindows {
 public:
  AxisWindows(const WindowAxis& axis, bool is_backward, const AxisMethod& method, bool scatters,
              i64 band_tiles);

  i64 size() const { return size_; }
  i64 step() const { return step_; }  // between the windows of neighbouring targets
  i64 position_of(i64 source) const { return source * spacing_; }
  i64 window_of(i64 target) const { return target * step_ - padding_; }
  // The weights' tap at an offset in the window.
  i64 tap_at(i64 offset) const { return is_backward_ ? size_ - 1 - offset : offset; }
  // Negative if there is none.
  i64 source_at(i64 position) const {
    const bool is_cell = position % spacing_ == 0 && position / spacing_ < source_count_;
    return is_cell ? position / spacing_ : -1;
  }
  Range mixed_into(i64 target) const { return mixed_[target]; }

  const Band& band(i64 number) const { return bands_[number]; }
  i64 most_targets() const { return bands_[0].targets.size(); }
  i64 most_positions() const { return most_positions_; }

 private:
  Band make_band(Range targets) const;

  bool is_backward_;
  i64 size_;
  i64 step_;
  i64 spacing_;
  i64 padding_;
  i64 source_count_;
  i64 most_positions_ = 0;
  std::vector<Range> mixed_;
  std::vector<Band> bands_;
};

}  // namespace ct::cpu::winograd
