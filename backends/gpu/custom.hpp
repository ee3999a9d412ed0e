// A call that launches users' own kernels. Its arguments are an array of CustomLaunch, and what
// they point at need only last until `compile` returns.
#pragma once

#include <cstdint>

namespace ct::gpu {

constexpr int32_t kCustomKernel = -1;

struct CustomLaunch {
  const char* code;  // a code object; for the simulator, "library:" and a path
  uint64_t code_bytes;
  const char* name;
  const unsigned char* parameters;
  uint32_t parameter_bytes;
  uint32_t threads;
  uint32_t blocks[3];
};

}  // namespace ct::gpu
