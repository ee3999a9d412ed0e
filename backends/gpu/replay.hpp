// Captures launches as a graph, which replays them at a fraction of their cost to the host.
#pragma once

#include "gpu/context.hpp"

namespace ct::gpu {

struct Replay {
  Owned<Executable> executable{nullptr};
  std::string obstacle;  // why there is no executable
};

Replay capture(Context& context, const std::vector<Launch>& launches);

// Why this driver's graphs cannot be trusted, or nothing. Some drivers run launches that they were
// asked to capture, so the first capture must be of work that does no harm.
std::string rehearse_replay(Context& context);

}  // namespace ct::gpu
