// Keeps each result of a convolution, or of its data gradient, as accurate as its own window
// allows.
//
// The transforms spread the rounding error of a tile's largest cell over all of its results. So a
// result whose window holds nothing near that size is summed again directly, and so is every result
// of a tile that may have overflowed. A window of zeros is cleared: after a relu, noise there would
// decide whether a gradient passes, on every background cell of an image.
//
// The input transform gives each run's peak. Most runs are passed on a few probes against that;
// the others get a map of their cells' magnitudes. Nothing here looks beyond one image.
#pragma once

#include "cpu/conv/winograd/axis_windows.hpp"
#include "cpu/conv/winograd/weight_scales.hpp"

namespace ct::cpu::winograd {

// A run's results, before the epilogue.
struct Sums {
  float* data;
  i64 row_stride;
  i64 cell_stride;
};

class RangeGuard {
 public:
  RangeGuard(const ConvArgs& conv, bool is_backward, const Tiling& tiling,
             const WeightScales& scales);

  i64 scratch_floats() const;

  // `peak` is the largest scaled magnitude that the run read. A scattered image is one run.
  bool may_need_repair(const Run& run, float peak) const;
  void repair(const Run& run, float peak, Sums sums, float* scratch) const;

 private:
  // One group's channels in one run.
  struct Region {
    i64 image;
    const Band& rows;
    const Band& columns;
    i64 group;
  };
  struct Cell {
    i32 row;
    i32 column;
  };

  Region region_of(const Run& run, i64 group) const {
    return {run.image, down_.band(run.row), across_.band(run.column / run_tiles_), group};
  }
  i64 most_cells() const { return down_.most_targets() * across_.most_targets(); }
  i64 map_floats() const { return (down_.most_positions() + 2) * map_stride_; }

  Vec magnitudes(const float* cell, i64 group) const;
  bool passes_probes(const Region& region, float peak) const;
  void draw_map(const Region& region, float* map) const;
  void find_tile_peaks(const Region& region, Range rows, const float* map, float* peaks) const;
  i64 examine(const Region& region, Sums sums, float* map, Cell* spoilt) const;
  void clear(const Region& region, Sums sums, Cell cell) const;
  void sum_directly(const Region& region, const Cell* cells, i64 count, Sums sums,
                    float* scratch) const;

  ConvArgs conv_;
  bool is_backward_;
  WeightScales scales_;
  Images source_;
  AxisWindows down_;
  AxisWindows across_;
  i64 run_tiles_;
  i64 k_count_;  // a group's source channels
  i64 filters_;  // and its target channels
  float widest_range_;
  i64 map_stride_;
  std::vector<Panel> panels_;
  std::vector<i64> steps_;
};

}  // namespace ct::cpu::winograd
