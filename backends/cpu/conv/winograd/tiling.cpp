#include "cpu/conv/winograd/tiling.hpp"

namespace ct::cpu::winograd {

constexpr i64 kMostRunTiles = 16;

Tiling::Tiling(AxisMethod down, AxisMethod across, i64 images, const Images& target)
    : down(down),
      across(across),
      images(images),
      rows(divide_up(target.height, down.method->cells())) {
  const i64 columns = divide_up(target.width, across.method->cells());
  runs_per_row = divide_up(columns, kMostRunTiles);
  run_tiles = divide_up(columns, runs_per_row);
}

i64 Tiling::block_runs(const ConvArgs& conv, Caches caches) const {
  // Transformed weights that the cache cannot hold are fetched anew for each block, so blocks grow,
  // as far as their strips stay modest.
  constexpr i64 kUsualTiles = 24, kManyTiles = 72, kMostStripFloats = 3 << 19;
  const i64 weight_bytes = points() * weight_count(conv) / taps_of(conv) * sizeof(float);
  const i64 tile_floats =
      down.method->points() * across.method->cells() * (conv.in_channels + conv.out_channels);
  const i64 tiles = std::min(weight_bytes <= caches.level2 ? kUsualTiles : kManyTiles,
                             kMostStripFloats / tile_floats);
  return std::max<i64>(1, tiles / run_tiles);
}

Spreader::Spreader(const Images& source, const Tiling& tiling, bool of_inputs)
    : source_(source),
      down_(of_inputs ? tiling.down.method->inputs : tiling.down.method->gradients),
      across_(of_inputs ? tiling.across.method->inputs : tiling.across.method->gradients),
      top_(of_inputs ? tiling.down.origin : 0),
      left_(of_inputs ? tiling.across.origin : 0),
      strip_count_(tiling.down.method->points()),
      run_tiles_(tiling.run_tiles),
      run_cells_((run_tiles_ - 1) * across_.step + across_.cells),
      run_stride_(padded_run(run_cells_, source.channels)),
      zeros_(run_cells_ * source.channels) {}

float Spreader::make_strips(const Run& run, i64 place, float* strips, i64 strip_stride,
                            const float* scales) const {
  const i64 top = top_ + run.row * down_.step;
  const i64 left = left_ + run.column * across_.step;
  const auto [before, inside, after] = overlap_of({left, left + run_cells_}, source_.width);
  const i64 pitch = source_.channels;
  // Whole vectors are stored from left to right, each part overwriting what the last one spilled.
  const auto clear = [&](float* first, i64 count) {
    for (i64 at = 0; at < count; at += kLanes) {
      for (i64 strip = 0; strip < strip_count_; ++strip)
        store(first + strip * strip_stride + at, Vec{});
    }
  };
  strips += place * run_stride_;
  clear(strips, before * pitch);
  float peak = 0;
  if (inside > 0) {
    const float* rows[kMostPoints];
    for (i64 i = 0; i < down_.cells; ++i) {
      const bool is_inside = top + i >= 0 && top + i < source_.height;
      rows[i] = is_inside ? source_.at(run.image, top + i, left + before) : zeros_.data();
    }
    float* to = strips + before * pitch;
    if (scales) {
      peak = down_.down_to_peak(rows, inside * pitch, to, strip_stride, scales);
    } else {
      down_.down(rows, inside * pitch, to, strip_stride);
    }
  }
  clear(strips + (before + inside) * pitch, after * pitch);
  return peak;
}

void Spreader::make_points(const float* strip, i64 runs, Range channels, float* points,
                           PointLayout layout) const {
  const i64 pitch = source_.channels;
  across_.across({strip + channels.begin,
                  {pitch, across_.step * pitch, run_stride_},
                  points,
                  layout.strides(run_tiles_),
                  runs,
                  run_tiles_,
                  divide_up(channels.size(), kLanes)});
}

}  // namespace ct::cpu::winograd
