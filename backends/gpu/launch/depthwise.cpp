// Depthwise convolution, which needs no tiles.
#include "gpu/launch/images.hpp"
#include "gpu/launch/tiling.hpp"

namespace ct::gpu {
namespace {

bool is_wide(const ConvArgs& call) {
  return call.in_channels == call.out_channels && call.in_channels % 4 == 0 &&
         aligned(call.x, call.weights, call.y, call.bias_gradient) && aligned(call.epilogue);
}

}  // namespace

void plan_depthwise(Planner& planner, const ConvArgs& call, bool backward) {
  DepthwiseParameters p{};
  p.height_stride = divisor(call.height.stride);
  p.width_stride = divisor(call.width.stride);
  p.multiplier = divisor(call.out_channels / call.in_channels);
  p.backward = backward;
  p.wide = is_wide(call);
  const i64 vectors = (backward ? call.in_channels : call.out_channels) / width_of(p.wide);
  for (const Chunk& chunk : chunks_of(planner, call)) {
    p.cells = cells_of(chunk.images, call.height, call.width, backward, vectors);
    p.conv = for_chunk(call, chunk, backward);
    planner.launch(Entry::ct_depthwise, ceil_divide(p.cells.count, kBlockThreads), p);
  }
}

void plan_depthwise_weights(Planner& planner, const ConvArgs& call) {
  constexpr i64 kLeastPerThread = 16;
  const std::vector<Chunk> chunks = chunks_of(planner, call);
  const i64 taps = i64{call.height.size} * call.width.size;
  const i64 positions = chunks[0].images * call.height.output * call.width.output;
  DepthwiseWeightsParameters p{};
  p.multiplier = divisor(call.out_channels / call.in_channels);
  p.taps = divisor(taps + (call.bias_gradient ? 1 : 0));
  p.window_width = divisor(call.width.size);
  p.wide = is_wide(call);
  p.groups = make_groups(planner, p.taps.value, call.out_channels / width_of(p.wide),
                         ceil_divide(positions, kLeastPerThread), vectors_in_a_line(p.wide));
  const i64 splits = planner.choose_splits(positions, blocks_of(p.groups) * kBlockThreads,
                                           kLeastPerThread << p.groups.group_bits);
  p.groups.lines *= splits;
  p.split_positions = ceil_divide(positions, splits);

  const SplitK sum(planner,
                   contiguous_result(call.weights, taps, call.out_channels, {}, call.bias_gradient),
                   splits * chunks.size());
  const Destination& to = sum.target().destination;
  p.split_stride = sum.split_stride();
  i64 offset = 0;
  for (const Chunk& chunk : chunks) {
    p.positions = cells_of(chunk.images, call.height, call.width, false, 1);
    p.conv = for_chunk(call, chunk, false);
    p.conv.weights = advanced(to.matrix.values, offset);
    p.conv.bias_gradient = advanced(to.column_sums.values, offset);
    planner.launch(Entry::ct_depthwise_weights, blocks_of(p.groups), p);
    offset += splits * p.split_stride;
  }
  sum.finish();
}

}  // namespace ct::gpu
