// libamdhip64.so. Compiling it also holds hip/driver.hpp and hip/driver.def to the real header,
// which declares one of the two layouts of a device's properties.
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <cstdio>

#include "hip/driver.hpp"
#include "standin.hpp"

#if HIP_VERSION_MAJOR >= 6
#undef hipGetDeviceProperties
extern "C" hipError_t hipGetDeviceProperties(hipDeviceProp_t*, int);
constexpr ct::hip::PropertiesLayout kDeclaredLayout = ct::hip::kProperties6;
#else
extern "C" hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t*, int);
constexpr ct::hip::PropertiesLayout kDeclaredLayout = ct::hip::kProperties5;
#endif

using namespace standin;
using Status = hipError_t;

#define CT_OPTIONAL(field, symbol) CT_REQUIRED(field, symbol)
#define CT_REQUIRED(field, symbol)                                               \
  static_assert(same_calling_shape(symbol, decltype(ct::hip::Driver::field)())); \
  static_assert(same_text(SPELLING(symbol), #symbol), "the header maps it to another version");
#include "hip/driver.def"

static_assert(kDeclaredLayout.bytes == sizeof(hipDeviceProp_t));
static_assert(kDeclaredLayout.architecture == offsetof(hipDeviceProp_t, gcnArchName));
static_assert(offsetof(hipDeviceProp_t, name) == 0);
static_assert(ct::hip::kIntegrated == hipDeviceAttributeIntegrated);
static_assert(ct::hip::kMultiprocessorCount == hipDeviceAttributeMultiprocessorCount);
static_assert(ct::gpu::kOutOfMemory == hipErrorOutOfMemory);
static_assert(ct::gpu::kNoDevice == hipErrorNoDevice);
static_assert(ct::gpu::kIllegalAddress == hipErrorIllegalAddress);
static_assert(ct::gpu::kOutOfResources == hipErrorLaunchOutOfResources);
static_assert(ct::gpu::kLaunchTimeout == hipErrorLaunchTimeOut);
static_assert(ct::gpu::kLaunchFailure == hipErrorLaunchFailure);
static_assert(ct::gpu::kStreamNonBlocking == hipStreamNonBlocking);
static_assert(ct::gpu::kEventWithoutTiming == hipEventDisableTiming);
static_assert(ct::gpu::kCaptureThreadLocal == hipStreamCaptureModeThreadLocal);

namespace {

thread_local Card* current;

Status fill_properties(void* properties, size_t bytes, size_t architecture_at, int device) {
  const Card& card = cards().at(device);
  char* out = static_cast<char*>(std::memset(properties, '?', bytes));
  std::strcpy(out, card.name.c_str());
  const char* features = card.wave_size == 64 ? ":sramecc+:xnack-" : "";
  std::strcpy(out + architecture_at, (card.architecture + features).c_str());
  return hipSuccess;
}

}  // namespace

const char* const standin::kVariable = "HIP_STANDIN";
const std::vector<const char*> standin::kVisibilityVariables = {
    "ROCR_VISIBLE_DEVICES",
    std::getenv("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES"};
Card* standin::current_card() { return current; }
int standin::driver_version() { return std::stoi(setting("version", "60200000")); }

Status hipRuntimeGetVersion(int* version) {
  *version = driver_version();
  return hipSuccess;
}

const char* hipGetErrorName(Status status) {
  // clang-format off
  switch (status) {
#define NAME(status) case status: return #status;
    NAME(hipErrorInvalidImage) NAME(hipErrorNoBinaryForGpu) NAME(hipErrorIllegalAddress)
    NAME(hipErrorStreamCaptureInvalidated) NAME(hipErrorInvalidDevice)
    default: return "hipErrorUnknown";
  }
  // clang-format on
}

Status hipGetLastError() { return hipSuccess; }

Status hipGetDeviceCount(int* count) {
  const Result started = start();
  if (started == hipSuccess) *count = cards().size();
  return Status(started);
}

Status hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  if (driver_version() >= 60000000) violation("the old properties of a runtime that has new ones");
  return fill_properties(properties, 792, 396, device);
}

Status hipGetDevicePropertiesR0600(hipDeviceProp_t* properties, int device) {
  return fill_properties(properties, 1472, 1160, device);
}

Status hipDeviceTotalMem(size_t* bytes, hipDevice_t device) {
  *bytes = cards().at(device).memory;
  return hipSuccess;
}

Status hipDeviceGetPCIBusId(char* address, int capacity, int device) {
  std::snprintf(address, capacity, "%s", cards().at(device).pci.c_str());
  return hipSuccess;
}

Status hipDeviceGetAttribute(int* value, hipDeviceAttribute_t which, int device) {
  const bool is_told = driver_version() >= 60000000;  // HIP 5 leaves this property at 0
  const bool integrated = is_told && cards().at(device).marks.count("integrated");
  *value = which == hipDeviceAttributeIntegrated ? integrated : 6;
  return which == hipDeviceAttributeIntegrated || which == hipDeviceAttributeMultiprocessorCount
             ? hipSuccess
             : hipErrorInvalidValue;
}

Status hipSetDevice(int device) {
  current = &cards().at(device);
  return Status(make_context(*current));
}

FORWARD(hipMemGetInfo, memory_info, 2)
FORWARD(hipMalloc, allocate, 2)
FORWARD(hipFree, release, 1)
FORWARD(hipHostMalloc, allocate_pinned, 3)
FORWARD(hipHostFree, release_pinned, 1)
FORWARD(hipMemcpyHtoDAsync, upload, 4)
FORWARD(hipMemcpyDtoHAsync, download, 4)
FORWARD(hipStreamCreateWithFlags, create_stream, 2)
FORWARD(hipStreamDestroy, destroy_stream, 1)
FORWARD(hipStreamSynchronize, synchronize_stream, 1)
FORWARD(hipEventCreateWithFlags, create_event, 2)
FORWARD(hipEventDestroy, destroy_event, 1)
FORWARD(hipEventRecord, record_event, 2)
FORWARD(hipEventSynchronize, synchronize_event, 1)
FORWARD(hipEventElapsedTime, elapsed_time, 3)
FORWARD(hipModuleLoadData, load_module, 2)
FORWARD(hipModuleUnload, unload_module, 1)
FORWARD(hipModuleGetFunction, find_function, 3)
FORWARD(hipModuleLaunchKernel, launch, 11)
FORWARD(hipStreamBeginCapture, begin_capture, 2)
FORWARD(hipStreamEndCapture, end_capture, 2)
FORWARD(hipGraphGetNodes, graph_nodes, 3)
FORWARD(hipGraphDestroy, destroy_graph, 1)
FORWARD(hipGraphInstantiateWithFlags, instantiate, 3)
FORWARD(hipGraphLaunch, replay, 2)
FORWARD(hipGraphExecDestroy, destroy_executable, 1)
