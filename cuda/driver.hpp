// CUDA's driver API, declared here so that building needs no toolkit. tests/gpu/standin checks
// every type, number and symbol against cuda.h.
#pragma once

#include "gpu/driver.hpp"

namespace ct::cuda {

using gpu::Result;
using Context = struct OpaqueContext*;

constexpr int kMultiprocessorCount = 16;
constexpr int kIntegrated = 18;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

constexpr Result kStubLibrary = 34;
constexpr Result kDriverMismatch = 803;

struct Driver : gpu::Driver {
  Result (*initialize)(unsigned flags);
  Result (*version)(int* version);
  Result (*error_name)(Result result, const char** name);
  Result (*error_text)(Result result, const char** text);
  Result (*count_devices)(int* count);
  Result (*get_device)(int* device, int index);
  Result (*device_name)(char* name, int capacity, int device);
  Result (*device_memory)(size_t* bytes, int device);
  Result (*pci_address)(char* address, int capacity, int device);
  Result (*attribute)(int* value, int attribute, int device);
  Result (*retain_context)(Context* context, int device);
  Result (*set_context)(Context context);
};

}  // namespace ct::cuda
