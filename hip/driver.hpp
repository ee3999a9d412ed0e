// HIP's module API, declared here so that one build serves HIP 5 to 7 and needs no ROCm.
// tests/gpu/standin checks every type, number and symbol against hip_runtime_api.h.
#pragma once

#include "gpu/driver.hpp"

namespace ct::hip {

using gpu::Result;

constexpr int kIntegrated = 16;
constexpr int kMultiprocessorCount = 63;

// hipDeviceProp_t starts with the name. It is the only source of the architecture, which HIP 6
// moved.
struct PropertiesLayout {
  size_t bytes;
  size_t architecture;
};
constexpr PropertiesLayout kProperties5{792, 396};
constexpr PropertiesLayout kProperties6{1472, 1160};

struct Driver : gpu::Driver {
  Result (*version)(int* version);
  const char* (*error_name)(Result result);
  Result (*take_last_error)();
  Result (*count_devices)(int* count);
  Result (*properties5)(void* properties, int device);
  Result (*properties6)(void* properties, int device);
  Result (*device_memory)(size_t* bytes, int device);
  Result (*pci_address)(char* address, int capacity, int device);
  Result (*attribute)(int* value, int attribute, int device);
  Result (*set_device)(int device);
};

}  // namespace ct::hip
