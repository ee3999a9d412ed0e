// Depthwise convolution, which needs no tiles.
#include "gpu/launch/images.hpp"
#include "gpu/launch/tiling.hpp"

namespace ct::gpu {
namespace {

bool is_wide(const ConvArgs& call) {
  return call.in_channels == call.out_channels && fills_vectors(call.in_channels, call.dtype) &&
         aligned(call.x, call.weights, call.y, call.bias_gradient) && aligned(call.epilogue);
}

Cells strips_of(const ConvArgs& call, i64 images, bool backward, i64 vectors) {
  WindowAxis strips = call.width;
  const i64 phases = call.width.stride;
  strips.input = i32(ceil_divide(call.width.input, kStrip * phases) * phases);
  strips.output = i32(ceil_divide(call.width.output, kStrip));
  return cells_of(images, call.height, strips, backward, vectors);
}

}  // namespace

void plan_depthwise(Planner& planner, const ConvArgs& call, bool backward) {
  DepthwiseParameters p{};
  p.height_stride = divisor(call.height.stride);
  p.width_stride = divisor(call.width.stride);
  p.multiplier = divisor(call.out_channels / call.in_channels);
  p.backward = backward;
  p.wide = is_wide(call);
  const i64 vectors =
      (backward ? call.in_channels : call.out_channels) / width_of(p.wide, call.dtype);
  for (const Chunk& chunk : chunks_of(planner, call)) {
    p.cells = strips_of(call, chunk.images, backward, vectors);
    p.conv = for_chunk(call, chunk, backward, call.result_dtype);
    planner.launch(CT_ENTRY_FOR(ct_depthwise, p.wide, call.dtype),
                   ceil_divide(p.cells.count, kBlockThreads), p);
  }
}

void plan_depthwise_weights(Planner& planner, const ConvArgs& call) {
  constexpr i64 kLeastPerThread = 4;  // strips
  const std::vector<Chunk> chunks = chunks_of(planner, call);
  const i64 taps = i64{call.height.size} * call.width.size;
  const i64 strips = strips_of(call, chunks[0].images, false, 1).count;
  DepthwiseWeightsParameters p{};
  p.multiplier = divisor(call.out_channels / call.in_channels);
  p.sets_across = divisor(ceil_divide(call.width.size, kTapsAtOnce));
  p.tap_sets = divisor(call.height.size * p.sets_across.value);
  p.wide = is_wide(call);
  p.groups =
      make_groups(planner, p.tap_sets.value, call.out_channels / width_of(p.wide, call.dtype),
                  ceil_divide(strips, kLeastPerThread), vectors_in_a_line(p.wide));
  const i64 splits = planner.choose_splits(strips, blocks_of(p.groups) * kBlockThreads,
                                           kLeastPerThread << p.groups.group_bits);
  p.groups.lines *= splits;
  p.split_strips = ceil_divide(strips, splits);

  const SplitK sum(planner,
                   contiguous_result(call.weights, call.result_dtype, taps, call.out_channels, {},
                                     call.bias_gradient),
                   splits * chunks.size());
  const Destination& to = sum.target().destination;
  p.split_stride = sum.split_stride();
  i64 offset = 0;
  for (const Chunk& chunk : chunks) {
    p.strips = strips_of(call, chunk.images, false, 1);
    p.conv = for_chunk(call, chunk, false, call.dtype);
    p.conv.result_dtype = to.dtype;
    p.conv.weights = advanced(to.matrix.values, offset);
    p.conv.bias_gradient = advanced(to.column_sums.values, offset);
    planner.launch(CT_ENTRY_FOR(ct_depthwise_weights, p.wide, call.dtype), blocks_of(p.groups), p);
    offset += splits * p.split_stride;
  }
  sum.finish();
}

}  // namespace ct::gpu
