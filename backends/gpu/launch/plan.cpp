// Reads the options, and hands each call to its kernel's planner.
#include <charconv>
#include <sstream>

#include "gpu/launch/tiling.hpp"

namespace ct::gpu {

// Weak here alone, for the reason that cpu/kernels/prepare.cpp gives.
#define CT_CALL(name, Arguments, ...) \
  __attribute__((weak)) void plan_##name(Planner&, const Arguments&);
#include "crosstrain/calls.def"
#undef CT_CALL

namespace {

constexpr const char* kKernelNames[] = {
#define CT_CALL(name, ...) #name,
#include "crosstrain/calls.def"
#undef CT_CALL
};

// The N of "split:N", or 0.
i64 forced_splits(std::string_view part) {
  constexpr std::string_view kPrefix = "split:";
  if (part.substr(0, kPrefix.size()) != kPrefix) return 0;
  u32 count = 0;
  const char* end = part.data() + part.size();
  return std::from_chars(part.data() + kPrefix.size(), end, count).ptr == end ? count : 0;
}

Variant read_variant(const Options& options) {
  Variant variant;
  const auto option = options.find("variant");
  if (option == options.end()) return variant;
  const std::vector<std::string> names = variant_names();
  std::istringstream parts(option->second);
  for (std::string part; std::getline(parts, part, '+');) {
    if (const i64 splits = forced_splits(part)) {
      variant.splits = splits;
      continue;
    }
    if (std::find(names.begin(), names.end(), part) == names.end()) {
      std::string known;
      for (const std::string& name : names) known += (known.empty() ? "" : ", ") + name;
      throw Error(CT_INVALID,
                  "'variant': expected one of " + known + " or split:N, got '" + part + "'.");
    }
    if (part == "split" || part == "unsplit") {
      variant.split = part == "split";
      variant.unsplit = !variant.split;
    } else if (part == "chunked") {
      variant.chunked = true;
    } else {
      variant.tile = part;
    }
  }
  return variant;
}

template <class Arguments>
auto dtype_of(const Arguments& call, int) -> decltype(call.dtype) {
  return call.dtype;
}
template <class Arguments>
DType dtype_of(const Arguments&, ...) {
  return DType::float32;
}

template <class Arguments>
void plan_checked(Planner& planner, Kernel kernel, void (*plan)(Planner&, const Arguments&),
                  const Arguments& call) {
  if (!can_plan(kernel, dtype_of(call, 0), planner.device)) {
    throw Error(CT_INVALID, std::string(kKernelNames[int(kernel)]) +
                                ": this device has no matrix cores for that dtype.");
  }
  plan(planner, call);
}

void plan_call(Planner& planner, const ct_call& call) {
  switch (static_cast<Kernel>(call.kernel)) {
#define CT_CALL(name, Arguments, ...) \
  case Kernel::name:                  \
    return plan_checked(planner, Kernel::name, plan_##name, arguments_of<Arguments>(call));
#include "crosstrain/calls.def"
#undef CT_CALL
  }
}

}  // namespace

bool can_plan(Kernel kernel, DType dtype, const DeviceTraits& device) {
  constexpr Kernel kOnMatrixCores[] = {Kernel::gemm,
                                       Kernel::conv,
                                       Kernel::conv_backward_data,
                                       Kernel::conv_backward_weights,
                                       Kernel::attention,
                                       Kernel::attention_backward,
                                       Kernel::recurrent,
                                       Kernel::recurrent_backward};
  const bool lacks_them = dtype == DType::float16
                              ? !device.float16_matrices
                              : dtype == DType::bfloat16 && !device.bfloat16_matrices;
  if (lacks_them && std::count(std::begin(kOnMatrixCores), std::end(kOnMatrixCores), kernel))
    return false;
  switch (kernel) {
#define CT_CALL(name, ...) \
  case Kernel::name:       \
    return plan_##name != nullptr;
#include "crosstrain/calls.def"
#undef CT_CALL
  }
  return false;
}

LaunchPlan plan_launches(const ct_call& call, const DeviceTraits& device, ct_address workspace,
                         const Options& options) {
  if (!can_plan(Kernel{call.kernel}, DType::float32, device)) {
    throw Error(CT_INVALID,
                "there is no kernel " + std::to_string(call.kernel) + ". Reinstall crosstrain.");
  }
  Planner planner(device, read_variant(options), workspace, kKernelNames[call.kernel]);
  plan_call(planner, call);
  return planner.finish();
}

void check_launch_options(const Options& options) {
  for (const auto& [key, value] : options) {
    if (key != "variant") throw Error(CT_INVALID, "This backend has no option '" + key + "'.");
  }
  read_variant(options);
}

std::vector<std::string> variant_names() {
  std::vector<std::string> names = tile_names();
  names.insert(names.end(), {"split", "unsplit", "chunked"});
  return names;
}

}  // namespace ct::gpu
