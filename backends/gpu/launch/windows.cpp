// The sliding windows that need no tiles: pooling and depthwise convolution.
#include "gpu/launch/images.hpp"
#include "gpu/launch/products.hpp"

namespace ct::gpu {
namespace {

Cells cells_of(i64 images, const WindowAxis& height, const WindowAxis& width, bool inputs,
               i64 runs) {
  const i64 down = inputs ? height.input : height.output;
  const i64 across = inputs ? width.input : width.output;
  return {u32(images * down * across * runs), divisor(runs), divisor(across), divisor(down)};
}

template <class Arguments>
Arguments for_chunk(Arguments call, const Chunk& chunk, bool backward) {
  call.x = advanced(call.x, chunk.x_offset);
  call.y = advanced(call.y, chunk.y_offset);
  call.epilogue = advanced(call.epilogue, backward ? chunk.x_offset : chunk.y_offset);
  return call;
}

bool is_wide(const ConvArgs& call) {
  return call.in_channels == call.out_channels && call.in_channels % 4 == 0 &&
         aligned(call.x, call.weights, call.y, call.bias_gradient) && aligned(call.epilogue);
}

}  // namespace

void plan_pool(Planner& planner, const PoolArgs& call, bool backward) {
  PoolParameters p{};
  p.height_stride = divisor(call.height.stride);
  p.width_stride = divisor(call.width.stride);
  p.wide =
      call.channels % 4 == 0 && aligned(call.x, call.y, call.winners) && aligned(call.epilogue);
  for (const Chunk& chunk :
       chunks_of(planner, call.batch, call.height, call.width, call.channels, call.channels)) {
    p.cells =
        cells_of(chunk.images, call.height, call.width, backward, call.channels / width_of(p.wide));
    p.pool = for_chunk(call, chunk, backward);
    p.pool.winners = advanced(call.winners, chunk.y_offset);
    planner.launch(backward ? Entry::ct_pool_backward : Entry::ct_pool,
                   ceil_divide(p.cells.count, kBlockThreads), p);
  }
}

void plan_depthwise(Planner& planner, const ConvArgs& call, bool backward) {
  DepthwiseParameters p{};
  p.height_stride = divisor(call.height.stride);
  p.width_stride = divisor(call.width.stride);
  p.multiplier = divisor(call.out_channels / call.in_channels);
  p.backward = backward;
  p.wide = is_wide(call);
  const i64 runs = (backward ? call.in_channels : call.out_channels) / width_of(p.wide);
  for (const Chunk& chunk : chunks_of(planner, call)) {
    p.cells = cells_of(chunk.images, call.height, call.width, backward, runs);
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
  p.teams = make_teams(planner, p.taps.value, call.out_channels / width_of(p.wide),
                       ceil_divide(positions, kLeastPerThread), line_of_runs(p.wide));
  const i64 splits = planner.choose_splits(positions, blocks_of(p.teams) * kBlockThreads,
                                           kLeastPerThread << p.teams.team_bits);
  p.teams.lines *= splits;
  p.split_positions = ceil_divide(positions, splits);

  const SplitSum sum(
      planner, contiguous_result(call.weights, taps, call.out_channels, {}, call.bias_gradient),
      splits * chunks.size());
  const Destination& to = sum.target().destination;
  p.split_stride = sum.split_stride();
  i64 offset = 0;
  for (const Chunk& chunk : chunks) {
    p.positions = cells_of(chunk.images, call.height, call.width, false, 1);
    p.conv = for_chunk(call, chunk, false);
    p.conv.weights = advanced(to.matrix.values, offset);
    p.conv.bias_gradient = advanced(to.column_sums.values, offset);
    planner.launch(Entry::ct_depthwise_weights, blocks_of(p.teams), p);
    offset += splits * p.split_stride;
  }
  sum.finish();
}

}  // namespace ct::gpu
