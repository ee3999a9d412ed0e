// Turns a kernel call into launches of the kernels in backends/kernels. It touches no driver.
#pragma once

#include <string>
#include <vector>

#include "crosstrain/backend.hpp"

namespace ct::gpu {

// What tile and split choices may depend on.
struct DeviceTraits {
  int wave_size;
  int compute_units;
  bool small_tiles;  // the code object has few registers a thread, as on sm_30
  // Whether the card has matrix cores for each, and its code object uses them.
  bool float16_matrices;
  bool bfloat16_matrices;
};

// The entry points of every code object, in the order of kernels/entries.def.
enum class Entry : int {
#define CT_ENTRY(name, threads, Parameters) name,
#define CT_TILED_ENTRY(name, threads, Parameters, ...) CT_ENTRY(name, threads, Parameters)
#include "kernels/entries.def"
#undef CT_ENTRY
#undef CT_TILED_ENTRY
};

struct Launch {
  Entry entry;
  u32 blocks[3];
  std::vector<unsigned char> parameters;  // the entry's one struct
};

struct LaunchPlan {
  std::vector<Launch> launches;
  u64 workspace_bytes = 0;
  std::string variant;  // for people, such as "gemm_64x64_nn, k split 4 ways"
};

bool can_plan(Kernel kernel, DType dtype, const DeviceTraits& device);

// `workspace` is scratch memory, aligned to 256 bytes, that lasts for this call's launches only.
// Its size does not depend on its address, so a first pass with 0 finds how much to allocate.
// `options` may hold "variant", which forces a choice wherever that choice can run the call.
LaunchPlan plan_launches(const ct_call& call, const DeviceTraits& device, ct_address workspace,
                         const Options& options);

// Throws unless `plan_launches` understands every option.
void check_launch_options(const Options& options);

// The values of the "variant" option, for the self-test. Several may be joined by '+'.
std::vector<std::string> variant_names();

}  // namespace ct::gpu
