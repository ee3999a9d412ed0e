// The copy that matrix cores need of an operand whose rows do not start on 16 bytes.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {

Real* padded_copy(Planner& planner, const Real* source, std::vector<PadAxis> axes) {
  axes.resize(4, {1, 0});
  axes[0].padded = ceil_divide(axes[0].padded, 8);
  PadParameters p{};
  i64 chunks = 1;
  for (int i = 0; i < 4; ++i) {
    p.padded[i] = divisor(axes[i].padded);
    p.extents[i] = planner.narrow(axes[i].extent, "values along an axis");
    p.strides[i] = axes[i].stride;
    chunks *= axes[i].padded;
  }
  p.chunks = planner.narrow(chunks, "vectors to pad");
  p.source = reinterpret_cast<const u16*>(source);
  p.target = planner.reserve<u16>(8 * chunks);
  planner.launch(Entry::ct_pad, ceil_divide(chunks, kBlockThreads), p);
  return reinterpret_cast<Real*>(p.target);
}

}  // namespace ct::gpu
