// The weight gradient: a product whose rows are (tap, input channel), whose columns are output
// channels and whose depth is the batch's cells.
//
// A task takes a part of the cells and a slice of the weights.
#include <memory>

#include "cpu/windows/direct/direct.hpp"
#include "cpu/windows/partial_gradients.hpp"

namespace ct::cpu {
namespace {

class WeightGradient {
 public:
  WeightGradient(const ConvArgs& conv, Builder& builder)
      : conv_(conv), gradient_(outputs_of(conv)), panels_(make_panels(conv, false)) {
    const Reach down = reach_of(conv.height);
    const Reach across = reach_of(conv.width);
    const i64 threads = builder.threads_for(direct_cycles(conv), builder.threads());
    blocks_ = cut_into_blocks(conv.batch, gradient_.height, gradient_.width,
                              conv.in_channels * down.step * across.step, threads, builder);
    const bool is_copied = !down.stays_within(gradient_.height, conv.height.input) ||
                           !across.stays_within(gradient_.width, conv.width.input) ||
                           (is_depthwise(conv) && conv.in_channels % kLanes != 0);
    source_ = {inputs_of(conv), down, across, is_copied, blocks_.largest()};
    for (i64 row = 0; row < conv.height.size; ++row) {
      for (i64 column = 0; column < conv.width.size; ++column) {
        const i64 cell =
            source_.layout().index(0, row * conv.height.dilation, column * conv.width.dilation);
        for (i64 c = 0; c < conv.in_channels / conv.groups; ++c) taps_.push_back(cell + c);
      }
    }
    sum_rows_ = multiples(taps_.size(), conv.out_channels);
    cached_floats_ = builder.caches().level1 / 2 / sizeof(float);

    // Parts repeat no work and slices need no memory, so parts serve until their sums grow large.
    const i64 wanted = threads == 1 ? 1 : std::min(4 * threads, blocks_.count());
    const i64 parts = PartialGradients::affordable(conv, threads, wanted);
    partial_ = {conv, parts, builder};
    const i64 slices = parts % threads == 0 ? 1 : divide_up(2 * threads, parts);
    panel_slices_ = std::min<i64>(slices, panels_.size());
    row_slices_ = std::min<i64>(divide_up(slices, panel_slices_), divide_up(taps_.size(), 12));
  }

  const PartialGradients& partial() const { return partial_; }
  i64 task_count() const { return partial_.parts() * panel_slices_ * row_slices_; }
  i64 scratch_floats() const { return source_.scratch_floats() + cached_floats_ + kPanelColumns; }

  void run(i64 task, float* scratch) const {
    const i64 part = task / (panel_slices_ * row_slices_);
    const Range panels = part_of(panels_.size(), panel_slices_, task / row_slices_ % panel_slices_);
    const Range rows = part_of(taps_.size(), row_slices_, task % row_slices_);
    const Range blocks = part_of(blocks_.count(), partial_.parts(), part);
    i64 windows[kMostBlockCells];
    for (i64 number = blocks.begin; number < blocks.end; ++number) {
      const Block block = blocks_[number];
      const float* source = source_.fetch(block, scratch);
      source_.list_windows(windows, block.images.size(), block.rows.size(), block.columns.size());
      // A block's cells are consecutive in the gradient.
      const float* gradient =
          gradient_.at(block.images.begin, block.rows.begin, block.columns.begin);
      for (i64 p = panels.begin; p < panels.end; ++p) {
        const Panel& panel = panels_[p];
        const i64 pieces =
            divide_up(block.cells(), std::max<i64>(1, cached_floats_ / panel.width()));
        for (i64 piece = 0; piece < pieces; ++piece) {
          const Range cells = part_of(block.cells(), pieces, piece);
          const bool is_first = number == blocks.begin && piece == 0;
          Product product{};
          product.a = source + panel.source;
          product.a_rows = taps_.data() + rows.begin;
          product.a_steps = windows + cells.begin;
          product.c = partial_.weights(part) + panel.target;
          product.c_rows = sum_rows_.data() + rows.begin;
          product.rows = rows.size();
          product.columns = panel.columns;
          product.depth = cells.size();
          product.epilogue.addend = is_first ? nullptr : product.c;
          fetch_gradient(product, gradient + cells.begin * gradient_.channels + panel.target,
                         scratch + source_.scratch_floats());
          if (conv_.bias_gradient && rows.begin == 0) {
            float* bias = partial_.bias(part) + panel.target;
            if (is_first) fill_run(bias, Vec{}, panel.columns);
            add_rows(bias, product.b, panel.width(), product.depth, panel.columns);
          }
          is_depthwise(conv_) ? multiply_lanewise(product) : multiply(product);
        }
      }
    }
  }

 private:
  // A panel that is not the whole gradient is copied, or its rows would compete for cache sets.
  void fetch_gradient(Product& product, const float* gradient, float* scratch) const {
    const i64 width = round_up(product.columns, kLanes);
    product.b = gradient;
    if (product.columns == width && width == gradient_.channels) return;
    product.b = scratch;
    for (i64 k = 0; k < product.depth; ++k, gradient += gradient_.channels, scratch += width) {
      for (i64 j = 0; j < width; j += kLanes) {
        store(scratch + j, load(gradient + j, product.columns - j));
      }
    }
  }

  ConvArgs conv_;
  Images gradient_;
  std::vector<Panel> panels_;
  Blocks blocks_;
  WindowSource source_;
  std::vector<i64> taps_;  // the offset in a window of each row of the weights
  std::vector<i64> sum_rows_;
  i64 cached_floats_;
  i64 panel_slices_;
  i64 row_slices_;
  PartialGradients partial_;
};

}  // namespace

void prepare_direct_weights(const ConvArgs& conv, Builder& builder) {
  const auto plan = std::make_shared<const WeightGradient>(conv, builder);
  builder.variant(is_depthwise(conv) ? "depthwise" : "direct");
  builder.stage(
      plan->task_count(), [plan](i64 task, float* scratch) { plan->run(task, scratch); },
      plan->scratch_floats());
  plan->partial().add_stage(builder);
}

}  // namespace ct::cpu
