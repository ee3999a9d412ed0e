// The weight gradient: a product whose rows are (tap, input channel), whose columns are output
// channels and whose K is the batch's cells.
//
// A task takes a part of the cells and a slice of the weights.
#include <memory>

#include "cpu/conv/direct/blocks.hpp"
#include "cpu/conv/direct/direct.hpp"
#include "cpu/conv/partial_gradients.hpp"

namespace ct::cpu {
namespace {

class WeightGradient {
 public:
  WeightGradient(const ConvArgs& conv, Builder& builder)
      : conv_(conv), gradient_(outputs_of(conv)), panels_(make_panels(conv, false)) {
    const Reach down = reach_of(conv.height);
    const Reach across = reach_of(conv.width);
    const i64 threads = builder.threads_for(direct_cycles(conv), builder.threads());
    const Images source = inputs_of(conv);
    blocks_ = {conv.batch,      gradient_.height,
               gradient_.width, source.channels * down.step * across.step + gradient_.channels,
               threads,         builder.caches()};
    source_ = {source, panel_sources(conv, source), down, across, blocks_.largest()};
    windows_ = source_.list_windows(blocks_.largest());
    for (i64 row = 0; row < conv.height.size; ++row) {
      for (i64 column = 0; column < conv.width.size; ++column) {
        const i64 cell =
            source_.tap_offset(row * conv.height.dilation, column * conv.width.dilation);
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
    for (i64 number = blocks.begin; number < blocks.end; ++number) {
      const Block block = blocks_[number];
      Prefetcher prefetcher(count_tiles(rows.size(), panels_, panels) *
                            piece_count(block, panels_[panels.begin]));
      for (const Images& images : {source_.images(), gradient_}) {
        prefetcher.add(images.data, conv_.batch * images.image_stride(), {number + 1, number + 2},
                       blocks_.count());
      }
      Product product{};
      product.prefetcher = &prefetcher;
      product.a_rows = taps_.data() + rows.begin;
      product.c_rows = sum_rows_.data() + rows.begin;
      product.rows = rows.size();
      for (i64 p = panels.begin; p < panels.end; ++p) {
        const Panel& panel = panels_[p];
        if (p == panels.begin || panel.source != panels_[p - 1].source) {
          product.a = source_.fetch(block, panel.source, scratch);
        }
        product.c = partial_.weights(part) + panel.target;
        product.columns = panel.columns;
        float* bias =
            conv_.bias_gradient && rows.begin == 0 ? partial_.bias(part) + panel.target : nullptr;
        add_block(product, block, panel, bias, number == blocks.begin,
                  scratch + source_.scratch_floats());
      }
    }
  }

 private:
  // A piece of a panel's gradients stays in the first-level cache.
  i64 piece_count(const Block& block, const Panel& panel) const {
    return divide_up(block.cells(), std::max<i64>(1, cached_floats_ / panel.width()));
  }

  void add_block(Product product, const Block& block, const Panel& panel, float* bias,
                 bool is_first, float* scratch) const {
    if (bias && is_first) fill_run(bias, Vec{}, panel.columns);
    const float* gradient = gradient_.at(block.images.begin, block.rows.begin, block.columns.begin);
    const i64 pieces = piece_count(block, panel);
    for (i64 piece = 0; piece < pieces; ++piece) {
      const Range cells = part_of(block.cells(), pieces, piece);
      product.a_steps = windows_.data() + cells.begin;
      product.k_count = cells.size();
      product.epilogue.addend = is_first && piece == 0 ? nullptr : product.c;
      fetch_gradient(product, gradient + cells.begin * gradient_.channels + panel.target, scratch);
      if (bias) add_rows(bias, product.b, panel.width(), product.k_count, panel.columns);
      is_depthwise(conv_) ? multiply_lanewise(product) : multiply(product);
    }
  }

  // A panel that is not the whole gradient is copied, or its rows would compete for cache sets.
  void fetch_gradient(Product& product, const float* gradient, float* scratch) const {
    const i64 width = round_up(product.columns, kLanes);
    product.b = gradient;
    if (product.columns == width && width == gradient_.channels) return;
    product.b = scratch;
    const i64 k_count = product.k_count;
    const i64 stride = gradient_.channels;
    for_each_vector(product.columns, [&](i64 j, i64 count) CT_LAMBDA {
      for (i64 k = 0; k < k_count; ++k)
        store(scratch + k * width + j, load(gradient + k * stride + j, count));
    });
  }

  ConvArgs conv_;
  Images gradient_;
  std::vector<Panel> panels_;
  Blocks blocks_;
  WindowSource source_;
  std::vector<i64> taps_;  // the offset in a window of each row of the weights
  std::vector<i64> windows_;
  std::vector<i64> sum_rows_;
  i64 cached_floats_;
  i64 panel_slices_;
  i64 row_slices_;
  PartialGradients partial_;
};

}  // namespace

void prepare_direct_weights(const ConvArgs& conv, Builder& builder, const Condition& condition) {
  const auto plan = std::make_shared<const WeightGradient>(conv, builder);
  if (!condition) builder.variant(is_depthwise(conv) ? "depthwise" : "direct");
  builder.stage(
      plan->task_count(),
      [plan, condition](i64 task, float* scratch) {
        if (!condition || condition()) plan->run(task, scratch);
      },
      plan->scratch_floats());
  plan->partial().add_stage(builder, condition);
}

}  // namespace ct::cpu
