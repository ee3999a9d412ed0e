#include "cpu/conv/winograd/axis_windows.hpp"

namespace ct::cpu::winograd {
namespace {

Range sources_of_tile(const AxisMethod& way, i64 target) {
  const Spread& inputs = way.method->inputs;
  const i64 first = way.origin + target / way.method->cells() * inputs.step;
  return {first, first + inputs.cells};
}

Range sources_scattered_to(const AxisMethod& way, i64 target) {
  const Spread& inputs = way.method->inputs;
  const i64 cell = target - way.origin;
  const Range tiles{divide_up(std::max<i64>(cell - inputs.cells + 1, 0), inputs.step),
                    cell / inputs.step + 1};
  return tiles * way.method->cells();
}

}  // namespace

AxisWindows::AxisWindows(const WindowAxis& axis, bool is_backward, const AxisMethod& method,
                         bool scatters, i64 band_tiles)
    : is_backward_(is_backward),
      size_(axis.size),
      step_(is_backward ? 1 : axis.stride),
      spacing_(is_backward ? axis.stride : 1),
      padding_(is_backward ? axis.size - 1 - axis.padding : axis.padding),
      source_count_(is_backward ? axis.output : axis.input),
      mixed_(is_backward ? axis.input : axis.output) {
  const i64 targets = mixed_.size();
  for (i64 target = 0; target < targets; ++target) {
    const Range cells = (scatters ? sources_scattered_to : sources_of_tile)(method, target);
    mixed_[target] = {std::clamp<i64>(cells.begin, 0, source_count_),
                      std::clamp<i64>(cells.end, 0, source_count_)};
  }
  const i64 each = scatters ? targets : band_tiles * method.method->cells();
  for (i64 first = 0; first < targets; first += each) {
    bands_.push_back(make_band({first, std::min(targets, first + each)}));
    most_positions_ = std::max(most_positions_, bands_.back().positions.size());
  }
}

Band AxisWindows::make_band(Range targets) const {
  Band band{targets, {targets.begin, targets.begin}, {}, {}, {}};
  band.sources = {mixed_[targets.begin].begin, mixed_[targets.end - 1].end};
  band.positions = {std::min(window_of(targets.begin), position_of(band.sources.begin)),
                    std::max(window_of(targets.end - 1) + size_, position_of(band.sources.end))};
  for (i64 target = targets.begin; target < targets.end; ++target) {
    i64 last = -1;
    for (i64 offset = 0; offset < size_; ++offset) {
      last = std::max(last, source_at(window_of(target) + offset));
    }
    if (last < 0) continue;
    if (band.probes.empty()) band.reached.begin = target;
    band.reached.end = target + 1;
    if (band.probes.empty() || position_of(band.probes.back()) < window_of(target)) {
      band.probes.push_back(last);
    }
  }
  return band;
}

}  // namespace ct::cpu::winograd
