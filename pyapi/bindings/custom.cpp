// Packs the launches of users' own kernels as one call of a program.
#include "gpu/custom.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

void bind_custom_calls(nb::module_& module) {
  // Code, name, threads, blocks and parameters. The result points into them.
  using Launch = std::tuple<nb::bytes, nb::bytes, uint32_t, std::array<uint32_t, 3>, nb::bytes>;
  module.def("custom_call", [](const std::vector<Launch>& launches) {
    std::vector<ct::gpu::CustomLaunch> packed;
    for (const auto& [code, name, threads, blocks, parameters] : launches) {
      packed.push_back({code.c_str(),
                        code.size(),
                        name.c_str(),
                        static_cast<const unsigned char*>(parameters.data()),
                        static_cast<uint32_t>(parameters.size()),
                        threads,
                        {blocks[0], blocks[1], blocks[2]}});
    }
    return nb::make_tuple(ct::gpu::kCustomKernel,
                          nb::bytes(packed.data(), packed.size() * sizeof(packed[0])));
  });
}
