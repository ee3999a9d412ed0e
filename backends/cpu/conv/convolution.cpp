// Declares what each convolution touches, and chooses how it runs.
#include "cpu/conv/depthwise.hpp"
#include "cpu/conv/direct/direct.hpp"
#include "cpu/conv/winograd/winograd.hpp"

namespace ct::cpu {
namespace {

i64 input_count(const ConvArgs& conv) { return conv.batch * inputs_of(conv).image_stride(); }
i64 output_count(const ConvArgs& conv) { return conv.batch * outputs_of(conv).image_stride(); }

void prepare_pass(const ConvArgs& conv, Pass pass, Builder& builder) {
  if (prepare_sliding_depthwise(conv, pass, builder)) return;
  const auto tiling = winograd::choose_tiling(conv, pass, builder);
  const bool is_backward = pass == Pass::data;
  if (!tiling) {
    return pass == Pass::weights ? prepare_direct_weights(conv, builder)
                                 : prepare_direct(conv, is_backward, builder);
  }
  builder.variant(tiling->name());
  if (pass == Pass::weights) return winograd::prepare_weight_gradient(conv, *tiling, builder);
  if (tiling->scatters) return winograd::prepare_scatter(conv, *tiling, builder);
  winograd::prepare_correlation(conv, is_backward, *tiling, builder);
}

}  // namespace

void prepare_conv(const ConvArgs& conv, Builder& builder) {
  builder.reads(conv.x, input_count(conv));
  builder.reads(conv.weights, weight_count(conv));
  builder.writes(conv.y, output_count(conv));
  declare_reads(builder, conv.epilogue, output_count(conv), conv.out_channels);
  prepare_pass(conv, Pass::forward, builder);
}

void prepare_conv_backward_data(const ConvArgs& conv, Builder& builder) {
  builder.reads(conv.y, output_count(conv));
  builder.reads(conv.weights, weight_count(conv));
  builder.writes(conv.x, input_count(conv));
  declare_reads(builder, conv.epilogue, input_count(conv), conv.in_channels);
  prepare_pass(conv, Pass::data, builder);
}

void prepare_conv_backward_weights(const ConvArgs& conv, Builder& builder) {
  builder.reads(conv.x, input_count(conv));
  builder.reads(conv.y, output_count(conv));
  builder.writes(conv.weights, weight_count(conv));
  builder.writes(conv.bias_gradient, conv.out_channels);
  prepare_pass(conv, Pass::weights, builder);
}

}  // namespace ct::cpu
