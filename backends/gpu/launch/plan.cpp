#include "gpu/launch.hpp"

namespace ct::gpu {

LaunchPlan plan_launches(const ct_call& call, const DeviceTraits&, ct_address, const Options&) {
  if (static_cast<Kernel>(call.kernel) != Kernel::tally) {
    throw Error(CT_INVALID, "kernel " + std::to_string(call.kernel) + " has no GPU form");
  }
  const auto arguments = arguments_of<TallyArgs>(call);
  const auto* bytes = reinterpret_cast<const unsigned char*>(&arguments);
  return {{{Entry::ct_tally, {1, 1, 1}, {bytes, bytes + sizeof arguments}}}, 0, "tally"};
}

std::vector<std::string> variant_names() { return {}; }

}  // namespace ct::gpu
