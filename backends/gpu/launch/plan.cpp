// Reads the options, and hands each call to its kernel's planner.
#include <charconv>
#include <sstream>

#include "gpu/launch/products.hpp"

namespace ct::gpu {
namespace {

constexpr const char* kKernelNames[] = {
#define CT_KERNEL_NAME(name, Arguments) #name,
    CT_KERNELS(CT_KERNEL_NAME)
#undef CT_KERNEL_NAME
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

void plan_call(Planner& planner, const ct_call& call) {
  const Kernel kernel = static_cast<Kernel>(call.kernel);
  switch (kernel) {
    case Kernel::gemm:
      return plan_gemm(planner, arguments_of<GemmArgs>(call));
    case Kernel::conv:
    case Kernel::conv_backward_data:
      return plan_conv(planner, arguments_of<ConvArgs>(call), kernel != Kernel::conv);
    case Kernel::conv_backward_weights:
      return plan_conv_weights(planner, arguments_of<ConvArgs>(call));
    case Kernel::pool:
    case Kernel::pool_backward:
      return plan_pool(planner, arguments_of<PoolArgs>(call), kernel != Kernel::pool);
    case Kernel::batch_norm:
      return plan_batch_norm(planner, arguments_of<BatchNormArgs>(call), Entry::ct_batch_norm);
    case Kernel::batch_norm_backward:
      return plan_batch_norm(planner, arguments_of<BatchNormArgs>(call),
                             Entry::ct_batch_norm_backward);
    case Kernel::layer_norm:
      return plan_rows(planner, arguments_of<RowArgs>(call), Entry::ct_layer_norm);
    case Kernel::layer_norm_backward:
      return plan_rows(planner, arguments_of<RowArgs>(call), Entry::ct_layer_norm_backward);
    case Kernel::softmax:
      return plan_rows(planner, arguments_of<RowArgs>(call), Entry::ct_softmax);
    case Kernel::softmax_backward:
      return plan_rows(planner, arguments_of<RowArgs>(call), Entry::ct_softmax_backward);
    case Kernel::cross_entropy:
      return plan_cross_entropy(planner, arguments_of<CrossEntropyArgs>(call));
    case Kernel::reduce:
      return plan_reduce(planner, arguments_of<ReduceArgs>(call));
    case Kernel::elementwise:
      return plan_elementwise(planner, arguments_of<ElementwiseArgs>(call));
    case Kernel::gather:
      return plan_gather(planner, arguments_of<IndexArgs>(call));
    case Kernel::scatter_add:
      return plan_scatter_add(planner, arguments_of<IndexArgs>(call));
    case Kernel::update:
      return plan_update(planner, arguments_of<UpdateArgs>(call));
    case Kernel::load_batch:
    case Kernel::store_batch:
      return plan_batch(planner, arguments_of<BatchArgs>(call), kernel == Kernel::store_batch);
    case Kernel::tally:
      return plan_tally(planner, arguments_of<TallyArgs>(call));
  }
}

}  // namespace

LaunchPlan plan_launches(const ct_call& call, const DeviceTraits& device, ct_address workspace,
                         const Options& options) {
  if (size_t(call.kernel) >= std::size(kKernelNames)) {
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
