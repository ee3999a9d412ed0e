// The weight gradient. Inputs and gradients both become points, whose products are summed over the
// tiles and then transformed to taps. A task takes a part of the tiles and a slice of the panels.
#include <memory>

#include "cpu/conv/partial_gradients.hpp"
#include "cpu/conv/prefetch.hpp"
#include "cpu/conv/winograd/gemm.hpp"
#include "cpu/conv/winograd/gradient_guard.hpp"
#include "cpu/conv/winograd/magnitudes.hpp"
#include "cpu/conv/winograd/winograd.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu::winograd {
namespace {

// The sums become taps this often. The transform magnifies their rounding, which grows with length.
constexpr i64 kMostBlocksPerSum = 32;

// The most that a point's sum counts in any tap.
float gain_of(const Method& method, i64 point) {
  float gain = 0;
  for (const float factor : method.weights.at[point]) gain = std::max({gain, factor, -factor});
  return gain;
}

class WeightGradient {
 public:
  WeightGradient(const ConvArgs& conv, const Tiling& tiling, Builder& builder)
      : conv_(conv),
        tiling_(tiling),
        gradient_(outputs_of(conv)),
        k_count_(conv.in_channels / conv.groups),
        panels_(make_panels(conv, false)),
        taps_down_(tiling.down.method->weights.transposed()),
        taps_across_(tiling.across.method->weights.transposed()) {
    constexpr i64 kLeastPartTiles = 384;
    constexpr i64 kMostSumFloats = 1 << 20;
    const i64 threads = builder.threads();
    block_runs_ = tiling.block_runs(conv, builder.caches());
    const i64 wanted =
        threads == 1 ? 1 : std::clamp(tiling.tiles() / kLeastPartTiles, threads, 4 * threads);
    const i64 panels = panels_.size();
    i64 parts = PartialGradients::affordable(conv, threads, wanted);
    parts = std::min(std::max(parts, divide_up(threads, panels)), block_count());
    partial_ = {conv, parts, builder};
    guard_ = {conv, parts, builder};
    for (i64 row = 0; row < taps_down_.columns; ++row) {
      for (i64 column = 0; column < taps_across_.columns; ++column) {
        gains_.push_back(gain_of(*tiling.down.method, row) *
                         gain_of(*tiling.across.method, column));
      }
    }
    slices_ = std::min(panels, std::max(divide_up(threads, parts),
                                        divide_up(tiling.points() * k_count_ * total_width(panels_),
                                                  i64{kMostSumFloats})));
    const i64 slice_width =
        std::min(total_width(panels_), divide_up(panels, slices_) * kPanelColumns);
    sum_stride_ = uneven_stride(k_count_ * slice_width);
    input_spreader_ = {inputs_of(conv), tiling, true};
    gradient_spreader_ = {gradient_, tiling, false};
    inputs_ = {block_runs_ * tiling.run_tiles, conv.in_channels};
    gradients_ = {block_runs_ * tiling.run_tiles, slice_width};
    strip_stride_ = uneven_stride(block_runs_ *
                                  (input_spreader_.run_stride() + gradient_spreader_.run_stride()));
  }

  const PartialGradients& partial() const { return partial_; }
  const GradientGuard& guard() const { return guard_; }
  i64 task_count() const { return partial_.parts() * slices_; }
  i64 scratch_floats() const {
    const i64 block =
        tiling_.down.method->points() * strip_stride_ +
        tiling_.across.method->points() * (inputs_.point_stride + gradients_.point_stride);
    return tiling_.points() * sum_stride_ + std::max(block, 2 * tiling_.points() * kPieceStride);
  }

  void run(i64 task, float* scratch) const {
    const i64 part = task / slices_;
    const Range slice = part_of(panels_.size(), slices_, task % slices_);
    const Range runs = part_of(tiling_.runs(), partial_.parts(), part);
    const Range channels = channels_of(slice);
    float* bias = conv_.bias_gradient ? partial_.bias(part) + channels.begin : nullptr;
    if (bias) fill_run(bias, Vec{}, channels.size());
    const i64 blocks = divide_up(runs.size(), block_runs_);
    const i64 rounds = divide_up(blocks, kMostBlocksPerSum);
    for (i64 round = 0; round < rounds; ++round) {
      const Range numbers = part_of(blocks, rounds, round);
      for (i64 number = numbers.begin; number < numbers.end; ++number) {
        const i64 first = runs.begin + number * block_runs_;
        const Range block{first, std::min(runs.end, first + block_runs_)};
        add_block(block, slice, scratch, number > numbers.begin);
        if (bias) add_bias(block, channels, bias, workspace(scratch));
      }
      for (i64 p = slice.begin; p < slice.end; ++p) {
        const i64 offset = (panels_[p].offset - panels_[slice.begin].offset) * k_count_;
        make_taps(panels_[p], scratch + offset, workspace(scratch), part, round > 0);
      }
    }
  }

 private:
  static constexpr i64 kPieceRows = 8;
  static constexpr i64 kPieceStride = kPieceRows * kPanelColumns + kCacheLineFloats;

  i64 block_count() const { return divide_up(tiling_.runs(), block_runs_); }
  Range channels_of(Range slice) const {
    const Panel& last = panels_[slice.end - 1];
    return {panels_[slice.begin].target, last.target + last.columns};
  }
  // Scratch starts with the sums.
  float* workspace(float* scratch) const { return scratch + tiling_.points() * sum_stride_; }

  void add_block(Range block, Range slice, float* sums, bool accumulates) const {
    const i64 rows = tiling_.down.method->points();
    const i64 columns = tiling_.across.method->points();
    float* input_strips = workspace(sums);
    float* gradient_strips = input_strips + block_runs_ * input_spreader_.run_stride();
    float* inputs = input_strips + rows * strip_stride_;
    float* gradients = inputs + columns * inputs_.point_stride;
    const Range channels = channels_of(slice);
    tiling_.for_each_run(block, [&](const Run& run, i64 place) {
      input_spreader_.make_strips(run, place, input_strips, strip_stride_);
      gradient_spreader_.make_strips(run, place, gradient_strips, strip_stride_);
    });
    Prefetcher prefetcher(tiling_.points());
    for (const Images& images : {inputs_of(conv_), gradient_}) {
      prefetcher.add(images.data, conv_.batch * images.image_stride(), tiling_.inputs_after(block),
                     tiling_.runs());
    }
    for (i64 row = 0; row < rows; ++row) {
      input_spreader_.make_points(input_strips + row * strip_stride_, block.size(),
                                  {0, conv_.in_channels}, inputs, inputs_);
      gradient_spreader_.make_points(gradient_strips + row * strip_stride_, block.size(), channels,
                                     gradients, gradients_);
      for (i64 point = 0; point < columns; ++point, sums += sum_stride_) {
        prefetcher.fetch_portion();
        float* left = inputs + point * inputs_.point_stride;
        float* right = gradients + point * gradients_.point_stride;
        float* target = sums;
        for (i64 p = slice.begin; p < slice.end; ++p) {
          const Panel& panel = panels_[p];
          correlate_tiles({left + panel.source, inputs_.tile_stride},
                          {right + (panel.target - channels.begin), gradients_.tile_stride}, target,
                          block.size() * tiling_.run_tiles, k_count_, panel.vectors(), accumulates);
          target += k_count_ * panel.width();
        }
      }
    }
  }

  void add_bias(Range block, Range channels, float* bias, float* sums) const {
    fill_run(sums, Vec{}, channels.size());
    tiling_.for_each_run(block, [&](const Run& run, i64) {
      const Block cells = tiling_.outputs_of(run, gradient_);
      const bool is_whole = cells.columns.size() == gradient_.width;
      const i64 together = is_whole ? cells.rows.size() : 1;
      for (i64 row = cells.rows.begin; row < cells.rows.end; row += together) {
        add_rows(sums, gradient_.at(run.image, row, cells.columns.begin) + channels.begin,
                 gradient_.channels, together * cells.columns.size(), channels.size());
      }
    });
    add_rows(bias, sums, 0, 1, channels.size());
  }

  // See GradientGuard::spans.
  void add_spans(const Panel& panel, const float* sums, i64 rows, float* spans,
                 bool accumulates) const {
    for (i64 j = 0; j < panel.columns; j += kLanes) {
      Vec totals[kPieceRows] = {};
      const float* next = sums + j;
      for (const float gain : gains_) {
        CT_UNROLL
        for (int row = 0; row < kPieceRows; ++row) {
          if (row >= rows) break;
          totals[row] = multiply_add(magnitude(load(next + row * panel.width())), broadcast(gain),
                                     totals[row]);
        }
        next += sum_stride_;
      }
      const i64 count = panel.columns - j;
      CT_UNROLL
      for (int row = 0; row < kPieceRows; ++row) {
        if (row >= rows) break;
        float* target = spans + row * conv_.out_channels + j;
        store(target, accumulates ? totals[row] + load(target, count) : totals[row], count);
      }
    }
  }

  void make_taps(const Panel& panel, const float* sums, float* halfway, i64 part,
                 bool accumulates) const {
    const i64 across = taps_across_.columns;
    float* weights = partial_.weights(part);
    float* taps = halfway + taps_down_.rows * across * kPieceStride;
    for (i64 first = 0; first < k_count_; first += kPieceRows) {
      const i64 rows = std::min(kPieceRows, k_count_ - first);
      const i64 count = rows * panel.width();
      for (i64 column = 0; column < across; ++column) {
        combine(taps_down_, sums + column * sum_stride_ + first * panel.width(),
                across * sum_stride_, halfway + column * kPieceStride, across * kPieceStride,
                count);
      }
      add_spans(panel, sums + first * panel.width(), rows,
                guard_.spans(part) + first * conv_.out_channels + panel.target, accumulates);
      for (i64 row = 0; row < taps_down_.rows; ++row) {
        combine(taps_across_, halfway + row * across * kPieceStride, kPieceStride, taps,
                kPieceStride, count);
        for (i64 column = 0; column < taps_across_.rows; ++column) {
          const i64 index =
              ((row * taps_across_.rows + column) * k_count_ + first) * conv_.out_channels +
              panel.target;
          Epilogue epilogue{};
          epilogue.addend = accumulates ? weights : nullptr;
          finish_block(epilogue, taps + column * kPieceStride, panel.width(), weights, index,
                       conv_.out_channels, 0, rows, panel.columns);
        }
      }
    }
  }

  ConvArgs conv_;
  Tiling tiling_;
  Images gradient_;
  i64 k_count_;
  std::vector<Panel> panels_;
  Matrix taps_down_;  // (taps, points)
  Matrix taps_across_;
  i64 block_runs_;
  i64 strip_stride_;
  i64 slices_;
  i64 sum_stride_;  // between points
  PartialGradients partial_;
  GradientGuard guard_;
  std::vector<float> gains_;  // of each point
  Spreader input_spreader_;
  Spreader gradient_spreader_;
  PointLayout inputs_;
  PointLayout gradients_;
};

}  // namespace

void prepare_weight_gradient(const ConvArgs& conv, const Tiling& tiling, Builder& builder) {
  const auto plan = std::make_shared<const WeightGradient>(conv, tiling, builder);
  builder.stage(
      plan->task_count(), [plan](i64 task, float* scratch) { plan->run(task, scratch); },
      plan->scratch_floats());
  plan->partial().add_stage(builder);
  plan->guard().add_stages(builder);
}

}  // namespace ct::cpu::winograd
