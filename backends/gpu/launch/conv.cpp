// Describes each direction of a convolution as a tiled GEMM.
#include <numeric>

#include "gpu/launch/images.hpp"
#include "gpu/launch/tiling.hpp"

namespace ct::gpu {
namespace {

// An axis in parts, each with as many phases as a launch takes.
using AxisParts = std::vector<ConvAxis>;

AxisParts forward_axis(const WindowAxis& window) {
  ConvAxis axis{};
  axis.source_extent = window.input;
  axis.target_extent = window.output;
  axis.target_step = 1;
  axis.position_step = window.stride;
  axis.tap_step = window.dilation;
  axis.positions = divisor(window.output);
  axis.phase_count = divisor(1);
  axis.phases[0] = {0, -window.padding, 0, window.size, divisor(window.size)};
  return {axis};
}

// Tap t brings input i a gradient where the stride divides i + padding - t · dilation. Which taps
// do so depends on i modulo the stride alone, and they are evenly spaced.
AxisParts backward_axis(const WindowAxis& window, i32 tap_weights) {
  const i32 common = std::gcd(window.stride, window.dilation), spacing = window.stride / common;
  ConvAxis axis{};
  axis.source_extent = window.output;
  axis.target_extent = window.input;
  axis.target_step = window.stride;
  axis.position_step = 1;
  axis.tap_step = -window.dilation / common;
  axis.weight_step = std::min(spacing, window.size) * tap_weights;
  axis.positions = divisor(ceil_divide(window.input, window.stride));

  AxisParts parts;
  for (i32 input = 0; input < std::min(window.stride, window.input); ++input) {
    const auto distance = [&](i32 tap) { return input + window.padding - tap * window.dilation; };
    i32 tap = 0;
    while (tap < window.size && distance(tap) % window.stride != 0) ++tap;
    const i32 count = i32(ceil_divide(window.size - tap, spacing));
    if (input % kMaxPhases == 0) parts.push_back(axis);
    parts.back().phases[input % kMaxPhases] = {input, distance(tap) / window.stride,
                                               tap * tap_weights, count,
                                               divisor(std::max(count, 1))};
    parts.back().phase_count = divisor(input % kMaxPhases + 1);
  }
  return parts;
}

i64 most_taps(const AxisParts& parts) {
  i32 most = 0;
  for (const ConvAxis& axis : parts) {
    for (const Phase& phase : axis.phases) most = std::max(most, phase.tap_count);
  }
  return most;
}

ConvImages images_of(const ConvArgs& call, bool backward) {
  ConvImages images{};
  images.source_channels = backward ? call.out_channels : call.in_channels;
  images.target_channels = backward ? call.in_channels : call.out_channels;
  images.group_channels = divisor(images.source_channels / call.groups);
  return images;
}

bool has_wide_groups(const ConvArgs& call) {
  return (call.in_channels / call.groups | call.out_channels / call.groups) % 4 == 0 &&
         aligned(call.x, call.weights, call.y);
}

// Matrix cores read each group's channels in chunks of 8.
i32 padded_group(const ConvArgs& call, i32 channels) {
  return i32(round_up(channels / call.groups, call.dtype == DType::float32 ? 1 : 8));
}

// Replaces x or y by a padded copy, if it needs one.
void pad_images(Planner& planner, ConvArgs& call, bool outputs) {
  Real*& images = outputs ? call.y : call.x;
  i32& channels = outputs ? call.out_channels : call.in_channels;
  const i64 own = channels / call.groups, padded = padded_group(call, channels);
  if (call.dtype == DType::float32 || (own == padded && aligned(images))) return;
  const i64 cells = outputs ? i64{call.height.output} * call.width.output
                            : i64{call.height.input} * call.width.input;
  images =
      padded_copy(planner, images, {{own, 1}, {call.groups, own}, {call.batch * cells, channels}});
  channels = i32(padded * call.groups);
}

const Real* padded_weights(Planner& planner, const ConvArgs& call) {
  const i64 ins = call.in_channels / call.groups, outs = call.out_channels / call.groups;
  if (call.dtype == DType::float32 || ((ins | outs) % 8 == 0 && aligned(call.weights)))
    return call.weights;
  return padded_copy(planner, call.weights,
                     {{outs, 1},
                      {call.groups, outs},
                      {ins, call.out_channels, round_up(ins, 8)},
                      {i64{call.height.size} * call.width.size, ins * call.out_channels}});
}

void plan_correlation(Planner& planner, ConvArgs call, bool backward) {
  if (is_depthwise(call)) return plan_depthwise(planner, call, backward);
  ConvParameters p{};
  p.weights = padded_weights(planner, call);
  p.group_pitch = padded_group(call, call.out_channels);
  p.weight_pitch = p.group_pitch * call.groups;
  const i64 all_taps = i64{call.height.size} * call.width.size;
  const i64 tap_weights = i64{padded_group(call, call.in_channels)} * p.weight_pitch;
  planner.narrow(all_taps * tap_weights, "weights", kMaxLaunchFloats);
  pad_images(planner, call, backward);
  const std::vector<Chunk> chunks = chunks_of(planner, call);
  const AxisParts heights = backward ? backward_axis(call.height, call.width.size * tap_weights)
                                     : forward_axis(call.height);
  const AxisParts widths =
      backward ? backward_axis(call.width, tap_weights) : forward_axis(call.width);
  p.images = images_of(call, backward);
  p.backward = backward;

  const i64 columns = p.images.target_channels / call.groups;
  Result result = contiguous_result(backward ? call.x : call.y, call.result_dtype,
                                    call.batch * heights[0].target_extent * widths[0].target_extent,
                                    p.images.target_channels, call.epilogue);
  result.destination.wide &= columns % 4 == 0;
  const i64 positions = i64{heights[0].positions.value} * widths[0].positions.value;
  const auto matrices = [&](const ConvAxis& height, const ConvAxis& width) {
    return i64{call.groups} * height.phase_count.value * width.phase_count.value;
  };
  const Tiling tiling =
      choose_tiling(planner, Family::ConvParameters,
                    {chunks[0].images * positions, columns,
                     most_taps(heights) * most_taps(widths) * p.images.group_channels.value,
                     matrices(heights[0], widths[0]),
                     result.destination.wide && has_wide_groups(call), call.dtype});

  const SplitK sum(planner, result, tiling.splits());
  for (const Chunk& chunk : chunks) {
    const Tiling part = tiling.with_rows(chunk.images * positions);
    const i64 target_offset = backward ? chunk.x_offset : chunk.y_offset;
    p.grid = part.grid;
    p.grid.split_stride = sum.split_stride();
    p.images.source = backward ? advanced(call.y, chunk.y_offset, call.dtype)
                               : advanced(call.x, chunk.x_offset, call.dtype);
    p.destination = sum.target().destination;
    p.destination.wide &= columns % 4 == 0;
    p.destination.matrix.values =
        advanced(p.destination.matrix.values, target_offset, p.destination.dtype);
    p.destination.epilogue = advanced(p.destination.epilogue, target_offset, p.destination.dtype);
    for (const ConvAxis& height : heights) {
      for (const ConvAxis& width : widths) {
        p.images.height = height;
        p.images.width = width;
        planner.launch(part.entry, part.blocks_per_matrix() * matrices(height, width), p);
      }
    }
  }
  sum.finish();
}

}  // namespace

void plan_conv(Planner& planner, const ConvArgs& call) { plan_correlation(planner, call, false); }

void plan_conv_backward_data(Planner& planner, const ConvArgs& call) {
  plan_correlation(planner, call, true);
}

void plan_conv_backward_weights(Planner& planner, const ConvArgs& given) {
  if (is_depthwise(given)) return plan_depthwise_weights(planner, given);
  ConvArgs call = given;
  pad_images(planner, call, false);
  pad_images(planner, call, true);
  const std::vector<Chunk> chunks = chunks_of(planner, call);
  ConvWeightsParameters p{};
  p.images = images_of(call, false);
  p.images.height = forward_axis(call.height)[0];
  p.images.width = forward_axis(call.width)[0];
  p.images.target_channels = given.out_channels;
  p.gradient_pitch = call.out_channels;
  p.group_pitch = call.out_channels / call.groups;
  p.real_channels = given.in_channels / call.groups;

  const i64 taps = i64{call.height.size} * call.width.size,
            rows = taps * p.images.group_channels.value;
  const i64 columns = given.out_channels / call.groups;
  const i64 positions = i64{call.height.output} * call.width.output;
  const Tiling tiling = choose_tiling(planner, Family::ConvWeightsParameters,
                                      {rows, columns, chunks[0].images * positions, call.groups,
                                       has_wide_groups(call), call.dtype});

  // Each chunk of the batch brings its own splits to the one sum.
  const SplitK sum(planner,
                   contiguous_result(call.weights, call.result_dtype, taps * p.real_channels,
                                     given.out_channels, {}, call.bias_gradient),
                   tiling.splits() * chunks.size());
  p.grid = tiling.grid;
  p.grid.split_stride = sum.split_stride();
  p.destination = sum.target().destination;
  p.destination.wide &= columns % 4 == 0;
  for (const Chunk& chunk : chunks) {
    p.grid.k = i32(chunk.images * positions);
    p.images.source = advanced(call.x, chunk.x_offset, call.dtype);
    p.gradient = advanced(call.y, chunk.y_offset, call.dtype);
    planner.launch(tiling.entry, tiling.blocks_per_matrix() * call.groups, p);
    for (Trained* array : {&p.destination.matrix, &p.destination.column_sums}) {
      array->values = advanced(array->values, tiling.splits() * sum.split_stride());
    }
  }
  sum.finish();
}

}  // namespace ct::gpu
