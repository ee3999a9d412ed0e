// Kernel calls as a fixed list of launches.
#pragma once

#include "gpu/context.hpp"

namespace ct::gpu {

// What the programs of one device have in common.
struct DeviceContext {
  explicit DeviceContext(std::unique_ptr<Card> card) : context(std::move(card)) {}

  Context context;
  Options launch_options;
  std::string replay_obstacle;  // empty where programs replay as graphs
  // Programs run one at a time, so each new one shares the latest workspace if that is big enough.
  std::weak_ptr<Owned<Address>> workspace;
  uint64_t workspace_bytes = 0;
};

std::unique_ptr<Program> compile_program(std::shared_ptr<DeviceContext> device,
                                         const std::vector<ct_call>& calls);

}  // namespace ct::gpu
