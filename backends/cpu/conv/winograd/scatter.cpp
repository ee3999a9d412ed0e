// The data gradient as the transpose of the convolution: each tile of y adds to all the cells of x
// that it read. Without padding, a small y has far fewer tiles than its x. Tiles overlap in x, so a
// task takes whole images.
#include <memory>

#include "cpu/conv/winograd/magnitudes.hpp"
#include "cpu/conv/winograd/point_weights.hpp"
#include "cpu/conv/winograd/range_guard.hpp"
#include "cpu/conv/winograd/winograd.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu::winograd {
namespace {

class Scatter {
 public:
  Scatter(const ConvArgs& conv, const Tiling& tiling, Builder& builder)
      : conv_(conv),
        tiling_(tiling),
        weights_(conv, true, tiling, builder),
        guard_(conv, true, tiling, weights_.scales()),
        spreader_(outputs_of(conv), tiling, false) {
    const i64 most_images =
        std::max<i64>(1, tiling.block_runs(conv, builder.caches()) / tiling.rows);
    block_count_ =
        std::min(conv.batch, round_up(divide_up(conv.batch, most_images), builder.threads()));
    const i64 runs = divide_up(conv.batch, block_count_) * tiling.rows;
    const Spread& down = tiling.down.method->inputs;
    const Spread& across = tiling.across.method->inputs;
    // The cells that tiles read, and any of x beyond them.
    sums_ = {nullptr,
             std::max((tiling.rows - 1) * down.step + down.cells,
                      conv.height.input - tiling.down.origin),
             std::max((tiling.run_tiles - 1) * across.step + across.cells,
                      conv.width.input - tiling.across.origin),
             round_up(conv.in_channels, kLanes)};
    points_ = {runs * tiling.run_tiles, std::max(conv.in_channels, conv.out_channels)};
    strip_stride_ = uneven_stride(runs * std::max(sums_.row_stride(), spreader_.run_stride()));
  }

  i64 block_count() const { return block_count_; }
  i64 block_floats() const {
    return peak_floats() + strip_floats() +
           std::max((tiling_.across.method->points() + 1) * points_.point_stride,
                    sums_.image_stride() + guard_.scratch_floats());
  }

  // The results of each strip, and of each point, replace the inputs of the one before it.
  void run(i64 number, float* peaks) const {
    const Range images = part_of(conv_.batch, block_count_, number);
    const Range block = images * tiling_.rows;
    const Method& across = *tiling_.across.method;
    float* strips = peaks + peak_floats();
    float* points = strips + strip_floats();
    std::fill_n(peaks, images.size(), 0.0f);
    tiling_.for_each_run(block, [&](const Run& run, i64 place) {
      float& peak = peaks[run.image - images.begin];
      peak = larger(peak, spreader_.make_strips(run, place, strips + strip_stride_, strip_stride_,
                                                weights_.scales().channels()));
    });
    for (i64 row = 0; row < tiling_.down.method->points(); ++row) {
      float* strip = strips + row * strip_stride_;
      spreader_.make_points(strip + strip_stride_, block.size(), {0, conv_.out_channels},
                            points + points_.point_stride, points_);
      for (i64 point = 0; point < across.points(); ++point) {
        float* results = points + point * points_.point_stride;
        weights_.apply(row * across.points() + point,
                       {results + points_.point_stride, points_.tile_stride},
                       {results, points_.tile_stride}, block.size() * tiling_.run_tiles);
      }
      fill_run(strip, Vec{}, block.size() * sums_.row_stride());
      across.add_to_inputs(
          {points,
           points_.strides(tiling_.run_tiles),
           strip,
           {sums_.channels, across.inputs.step * sums_.channels, sums_.row_stride()},
           block.size(),
           tiling_.run_tiles,
           sums_.channels / kLanes});
    }
    for (i64 image = images.begin; image < images.end; ++image) {
      const i64 place = image - images.begin;
      finish_image(image, peaks[place], strips + place * tiling_.rows * sums_.row_stride(), points);
    }
  }

 private:
  i64 peak_floats() const {
    return round_up(divide_up(conv_.batch, block_count_), kCacheLineFloats);
  }
  i64 strip_floats() const { return (tiling_.down.method->points() + 1) * strip_stride_; }

  void finish_image(i64 image, float peak, const float* strips, float* sums) const {
    const Method& down = *tiling_.down.method;
    const Images x = inputs_of(conv_);
    const i64 line = sums_.row_stride();
    fill_run(sums, Vec{}, sums_.image_stride());
    down.add_to_inputs({strips,
                        {strip_stride_, line, 0},
                        sums,
                        {line, down.inputs.step * line, 0},
                        1,
                        tiling_.rows,
                        line / kLanes});
    float* corner = sums + sums_.index(0, -tiling_.down.origin, -tiling_.across.origin);
    guard_.repair({image, 0, 0}, peak, {corner, line, sums_.channels}, sums + sums_.image_stride());
    for (i64 row = 0; row < x.height; ++row) {
      finish_block(conv_.epilogue, corner + row * line, sums_.channels, x.data,
                   x.index(image, row, 0), x.channels, 0, x.width, x.channels);
    }
  }

  ConvArgs conv_;
  Tiling tiling_;
  PointWeights weights_;
  RangeGuard guard_;
  Spreader spreader_;
  i64 block_count_;
  Images sums_;  // the layout of one padded image of x
  PointLayout points_;
  i64 strip_stride_;
};

}  // namespace

void prepare_scatter(const ConvArgs& conv, const Tiling& tiling, Builder& builder) {
  const auto plan = std::make_shared<const Scatter>(conv, tiling, builder);
  builder.stage(
      plan->block_count(), [plan](i64 block, float* scratch) { plan->run(block, scratch); },
      plan->block_floats());
}

}  // namespace ct::cpu::winograd
