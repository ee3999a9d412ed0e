// The convolution and its data gradient. The first stages transform the weights. In the last a
// task takes a block of tiles from cells to points, through the products and back, within its
// cache.
#include <memory>

#include "cpu/conv/prefetch.hpp"
#include "cpu/conv/winograd/point_weights.hpp"
#include "cpu/conv/winograd/range_guard.hpp"
#include "cpu/conv/winograd/winograd.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu::winograd {
namespace {

class Correlation {
 public:
  Correlation(const ConvArgs& conv, bool is_backward, const Tiling& tiling, Builder& builder)
      : conv_(conv),
        tiling_(tiling),
        source_(is_backward ? outputs_of(conv) : inputs_of(conv)),
        target_(is_backward ? inputs_of(conv) : outputs_of(conv)),
        weights_(conv, is_backward, tiling, builder),
        guard_(conv, is_backward, tiling, weights_.scales()) {
    const i64 most_runs = tiling.block_runs(conv, builder.caches());
    block_count_ =
        std::min(tiling.runs(), round_up(divide_up(tiling.runs(), most_runs), builder.threads()));
    block_runs_ = divide_up(tiling.runs(), block_count_);
    spreader_ = {source_, tiling, true};
    inputs_ = {block_runs_ * tiling.run_tiles, source_.channels};
    results_ = {block_runs_ * tiling.run_tiles, target_.channels};
    inputs_.point_stride = results_.point_stride =
        std::max(inputs_.point_stride, results_.point_stride);
    run_cells_ = tiling.run_tiles * tiling.across.method->cells();
    run_stride_ = padded_run(run_cells_, target_.channels);
    strip_stride_ = uneven_stride(block_runs_ * std::max(run_stride_, spreader_.run_stride()));
  }

  i64 block_count() const { return block_count_; }
  i64 block_floats() const {
    // After the runs' peaks and the strips come the points of one strip; or later a row of biases,
    // the sums of a run and the guard's scratch.
    return peak_floats() + strip_floats() +
           std::max((tiling_.across.method->points() + 1) * inputs_.point_stride,
                    (1 + tiling_.down.method->cells()) * run_stride_ + guard_.scratch_floats());
  }

  // The results of each strip, and of each point, replace the inputs of the one before it. That
  // halves the memory in use.
  void run(i64 number, float* peaks) const {
    const Range block = part_of(tiling_.runs(), block_count_, number);
    const Method& across = *tiling_.across.method;
    float* strips = peaks + peak_floats();
    float* points = strips + strip_floats();
    tiling_.for_each_run(block, [&](const Run& run, i64 place) {
      peaks[place] = spreader_.make_strips(run, place, strips + strip_stride_, strip_stride_,
                                           weights_.scales().channels());
    });
    Prefetcher prefetcher(tiling_.points());
    prefetcher.add(source_.data, conv_.batch * source_.image_stride(), tiling_.inputs_after(block),
                   tiling_.runs());
    prefetcher.add(target_.data, conv_.epilogue, conv_.batch * target_.image_stride(),
                   tiling_.outputs_after(block), tiling_.runs());
    for (i64 row = 0; row < tiling_.down.method->points(); ++row) {
      float* strip = strips + row * strip_stride_;
      spreader_.make_points(strip + strip_stride_, block.size(), {0, source_.channels},
                            points + inputs_.point_stride, inputs_);
      for (i64 point = 0; point < across.points(); ++point) {
        prefetcher.fetch_portion();
        float* results = points + point * inputs_.point_stride;
        weights_.apply(row * across.points() + point,
                       {results + inputs_.point_stride, inputs_.tile_stride},
                       {results, results_.tile_stride}, block.size() * tiling_.run_tiles);
      }
      const i64 pitch = target_.channels;
      across.outputs.across({points,
                             results_.strides(tiling_.run_tiles),
                             strip,
                             {pitch, across.cells() * pitch, run_stride_},
                             block.size(),
                             tiling_.run_tiles,
                             divide_up(pitch, kLanes)});
    }
    if (conv_.epilogue.bias) repeat_row(points, conv_.epilogue.bias, target_.channels, run_cells_);
    tiling_.for_each_run(block, [&](const Run& run, i64 place) {
      finish_run(run, peaks[place], strips + place * run_stride_, points);
    });
  }

 private:
  i64 peak_floats() const { return round_up(block_runs_, kCacheLineFloats); }
  i64 strip_floats() const { return (tiling_.down.method->points() + 1) * strip_stride_; }

  void finish_run(const Run& run, float peak, const float* strips, float* biases) const {
    const Block cells = tiling_.outputs_of(run, target_);
    const auto collect = tiling_.down.method->outputs.down;
    const i64 index = target_.index(cells.images.begin, cells.rows.begin, cells.columns.begin);
    const i64 count = cells.columns.size() * target_.channels;
    Epilogue epilogue = epilogue_at(conv_.epilogue, index);
    if (conv_.epilogue.bias) epilogue.bias = biases;
    const bool is_doubtful = guard_.may_need_repair(run, peak);
    if (!is_doubtful && is_piecewise_linear(epilogue)) {
      return collect(strips, strip_stride_, count, target_.data + index, target_.row_stride(),
                     cells.rows.size(), epilogue);
    }
    float* sums = biases + run_stride_;
    collect(strips, strip_stride_, count, sums, run_stride_, cells.rows.size(), {});
    if (is_doubtful) {
      guard_.repair(run, peak, {sums, run_stride_, target_.channels},
                    sums + tiling_.down.method->cells() * run_stride_);
    }
    finish_block(epilogue, sums, run_stride_, target_.data + index, 0, target_.row_stride(), 0,
                 cells.rows.size(), count);
  }

  ConvArgs conv_;
  Tiling tiling_;
  Images source_;
  Images target_;
  PointWeights weights_;
  RangeGuard guard_;
  i64 block_count_;
  i64 block_runs_;  // at most
  i64 run_cells_;
  i64 run_stride_;  // of the results in a strip
  i64 strip_stride_;
  Spreader spreader_;
  PointLayout inputs_;
  PointLayout results_;
};

}  // namespace

void prepare_correlation(const ConvArgs& conv, bool is_backward, const Tiling& tiling,
                         Builder& builder) {
  const auto plan = std::make_shared<const Correlation>(conv, is_backward, tiling, builder);
  builder.stage(
      plan->block_count(), [plan](i64 block, float* scratch) { plan->run(block, scratch); },
      plan->block_floats());
}

}  // namespace ct::cpu::winograd
