#include "gpu/launch/images.hpp"

namespace ct::gpu {
namespace {

void plan_pooling(Planner& planner, const PoolArgs& call, bool backward) {
  PoolParameters p{};
  p.height_stride = divisor(call.height.stride);
  p.width_stride = divisor(call.width.stride);
  p.wide = fills_vectors(call.channels, call.dtype) && aligned(call.x, call.y, call.argmax) &&
           aligned(call.epilogue);
  for (const Chunk& chunk :
       chunks_of(planner, call.batch, call.height, call.width, call.channels, call.channels)) {
    p.cells = cells_of(chunk.images, call.height, call.width, backward,
                       call.channels / width_of(p.wide, call.dtype));
    p.pool = for_chunk(call, chunk, backward, call.dtype);
    p.pool.argmax = advanced(call.argmax, chunk.y_offset);
    planner.launch(backward ? CT_ENTRY_FOR(ct_pool_backward, p.wide, call.dtype)
                            : CT_ENTRY_FOR(ct_pool, p.wide, call.dtype),
                   ceil_divide(p.cells.count, kBlockThreads), p);
  }
}

}  // namespace

void plan_pool(Planner& planner, const PoolArgs& call) { plan_pooling(planner, call, false); }

void plan_pool_backward(Planner& planner, const PoolArgs& call) {
  plan_pooling(planner, call, true);
}

}  // namespace ct::gpu
