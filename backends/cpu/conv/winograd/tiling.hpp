// A batch of images as a sequence of tiles, and the transform of their cells into points.
//
// Neighbouring tiles of one row form a run, and a few runs form a block. A run is first transformed
// down its whole width, which reads memory in order, wastes no lanes, and treats the columns that
// tiles share only once. That leaves the block a strip for each row of points. Everything else
// happens to one strip at a time, so that its points stay in the first-level cache.
#pragma once

#include <string>

#include "cpu/conv/images.hpp"
#include "cpu/conv/winograd/methods.hpp"

namespace ct::cpu::winograd {

struct Run {
  i64 image;
  i64 row;     // in tiles
  i64 column;  // of its first tile
};

struct Tiling {
  AxisMethod down;
  AxisMethod across;
  i64 images;
  i64 rows;
  i64 runs_per_row;
  i64 run_tiles;          // the last run of a row may reach past the image
  bool scatters = false;  // a data gradient on the tiles of y

  Tiling(AxisMethod down, AxisMethod across, i64 images, const Images& target);

  i64 runs() const { return images * rows * runs_per_row; }
  i64 tiles() const { return runs() * run_tiles; }
  i64 points() const { return down.method->points() * across.method->points(); }
  bool is_coarse() const { return down.is_coarse || across.is_coarse; }
  std::string name() const {
    return "winograd " + std::to_string(down.method->cells()) + "x" +
           std::to_string(across.method->cells()) + (scatters ? " scattered" : "");
  }

  // The most runs that a block should hold.
  i64 block_runs(const ConvArgs& conv, Caches caches) const;

  // Runs whose share of the outputs, or of the inputs, is needed soon after the block's.
  Range outputs_after(Range block) const {
    return {block.begin + runs_per_row - 1, block.end + runs_per_row - 1};
  }
  Range inputs_after(Range block) const {
    return {block.end + runs_per_row, block.end + runs_per_row + block.size()};
  }

  // Calls body(run, its place in the block).
  template <class Body>
  void for_each_run(Range block, Body body) const {
    const i64 row = block.begin / runs_per_row;
    Run run{row / rows, row % rows, block.begin % runs_per_row * run_tiles};
    for (i64 place = 0; place < block.size(); ++place) {
      body(run, place);
      run.column += run_tiles;
      if (run.column < runs_per_row * run_tiles) continue;
      run = run.row + 1 < rows ? Run{run.image, run.row + 1, 0} : Run{run.image + 1, 0, 0};
    }
  }

  // The outputs of a run that lie inside `target`.
  Block outputs_of(const Run& run, const Images& target) const {
    const i64 height = down.method->cells();
    const i64 width = across.method->cells();
    return {{run.image, run.image + 1},
            {run.row * height, std::min(target.height, (run.row + 1) * height)},
            {run.column * width, std::min(target.width, (run.column + run_tiles) * width)}};
  }
};

// An odd number of cache lines, so that addresses this far apart spread over a cache's sets.
inline i64 uneven_stride(i64 floats) {
  return (divide_up(floats, kCacheLineFloats) | 1) * kCacheLineFloats;
}

// Room for a run of cells, and for a vector that starts in the last one.
inline i64 padded_run(i64 cells, i64 channels) {
  return round_up(cells * channels, kLanes) + (channels % kLanes == 0 ? 0 : kLanes);
}

// Where the points of a strip lie: each is a matrix (tiles, channels).
struct PointLayout {
  i64 tile_stride;
  i64 point_stride;

  PointLayout() = default;
  PointLayout(i64 tiles, i64 channels)
      : tile_stride(channels > 64 ? uneven_stride(channels) : round_up(channels, kLanes)),
        point_stride(uneven_stride(tiles * tile_stride)) {}

  Strides strides(i64 run_tiles) const {
    return {point_stride, tile_stride, run_tiles * tile_stride};
  }
};

class Spreader {
 public:
  Spreader() = default;
  // Of the tiles' inputs, or else of the gradients at their outputs.
  Spreader(const Images& source, const Tiling& tiling, bool of_inputs);

  // A run's room in a strip.
  i64 run_stride() const { return run_stride_; }

  // Given the channels' scales for a row of the run, it returns the largest scaled magnitude.
  float make_strips(const Run& run, i64 place, float* strips, i64 strip_stride,
                    const float* scales = nullptr) const;
  void make_points(const float* strip, i64 runs, Range channels, float* points,
                   PointLayout layout) const;

 private:
  Images source_;
  Spread down_;
  Spread across_;
  i64 top_;
  i64 left_;
  i64 strip_count_;
  i64 run_tiles_;
  i64 run_cells_;
  i64 run_stride_;
  std::vector<float> zeros_;  // a row outside the source
};

}  // namespace ct::cpu::winograd
