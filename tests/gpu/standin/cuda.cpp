// libcuda.so.1. Compiling it also holds cuda/driver.hpp and cuda/driver.def to the real header.
#include <cuda.h>

#include <cstdio>

#include "cuda/driver.hpp"
#include "standin.hpp"

#if CUDA_VERSION >= 13000  // which maps it to a version that most drivers lack
#undef cuEventElapsedTime
extern "C" decltype(cuEventElapsedTime_v2) cuEventElapsedTime;
#endif

using namespace standin;
using Status = CUresult;

#define CT_OPTIONAL(field, symbol) CT_REQUIRED(field, symbol)
#define CT_REQUIRED(field, symbol)                                                \
  static_assert(same_calling_shape(symbol, decltype(ct::cuda::Driver::field)())); \
  static_assert(same_text(SPELLING(symbol), #symbol), "cuda.h maps it to another version");
#include "cuda/driver.def"

static_assert(ct::cuda::kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(ct::cuda::kIntegrated == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(ct::cuda::kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(ct::cuda::kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(ct::cuda::kStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(ct::cuda::kDriverMismatch == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
static_assert(ct::gpu::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(ct::gpu::kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(ct::gpu::kIllegalAddress == CUDA_ERROR_ILLEGAL_ADDRESS);
static_assert(ct::gpu::kOutOfResources == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
static_assert(ct::gpu::kLaunchTimeout == CUDA_ERROR_LAUNCH_TIMEOUT);
static_assert(ct::gpu::kLaunchFailure == CUDA_ERROR_LAUNCH_FAILED);
static_assert(ct::gpu::kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(ct::gpu::kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(ct::gpu::kCaptureThreadLocal == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);

namespace {

constexpr int kFirstHandle = 100;  // so that an index cannot pass for a device
thread_local Card* current;

Card& card_of(CUdevice device) { return cards().at(device - kFirstHandle); }

}  // namespace

const char* const standin::kVariable = "CUDA_STANDIN";
const std::vector<const char*> standin::kVisibilityVariables = {"CUDA_VISIBLE_DEVICES"};
Card* standin::current_card() { return current; }
int standin::driver_version() {
  return std::stoi(setting("version", std::to_string(CUDA_VERSION)));
}

Status cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : Status(start()); }

Status cuDriverGetVersion(int* version) {
  *version = driver_version();
  return CUDA_SUCCESS;
}

Status cuGetErrorName(Status status, const char** name) {
  // clang-format off
  switch (status) {
#define NAME(status) case status: *name = #status; return CUDA_SUCCESS;
    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE) NAME(CUDA_ERROR_INVALID_IMAGE) NAME(CUDA_ERROR_UNKNOWN)
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU) NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) NAME(CUDA_ERROR_OUT_OF_MEMORY)
    default: *name = nullptr; return CUDA_ERROR_INVALID_VALUE;
  }
  // clang-format on
}

Status cuGetErrorString(Status, const char** text) {
  const char* said = current ? current->simulator->last_failure() : "";
  *text = *said ? said : "refused";
  return CUDA_SUCCESS;
}

Status cuDeviceGetCount(int* count) {
  *count = cards().size();
  return CUDA_SUCCESS;
}

Status cuDeviceGet(CUdevice* device, int index) {
  *device = kFirstHandle + index;
  return CUDA_SUCCESS;
}

Status cuDeviceGetName(char* name, int capacity, CUdevice device) {
  std::snprintf(name, capacity, "%s", card_of(device).name.c_str());
  return CUDA_SUCCESS;
}

Status cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  *bytes = card_of(device).memory;
  return CUDA_SUCCESS;
}

Status cuDeviceGetPCIBusId(char* address, int capacity, CUdevice device) {
  std::snprintf(address, capacity, "%s", card_of(device).pci.c_str());
  return CUDA_SUCCESS;
}

Status cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  const Card& card = card_of(device);
  const int capability = std::stoi(card.architecture.substr(3));
  // clang-format off
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 6; break;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = card.marks.count("integrated"); break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  // clang-format on
  return CUDA_SUCCESS;
}

Status cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const Result result = make_context(card_of(device));
  if (result == CUDA_SUCCESS) *context = reinterpret_cast<CUcontext>(&card_of(device));
  return Status(result);
}

Status cuCtxSetCurrent(CUcontext context) {
  cards();
  current = reinterpret_cast<Card*>(context);
  return CUDA_SUCCESS;
}

// The header gives these plain names their current versions, and only those are exported.
FORWARD(cuMemGetInfo, memory_info, 2)
FORWARD(cuMemAlloc, allocate, 2)
FORWARD(cuMemFree, release, 1)
FORWARD(cuMemHostAlloc, allocate_pinned, 3)
FORWARD(cuMemFreeHost, release_pinned, 1)
FORWARD(cuMemcpyHtoDAsync, upload, 4)
FORWARD(cuMemcpyDtoHAsync, download, 4)
FORWARD(cuStreamCreate, create_stream, 2)
FORWARD(cuStreamDestroy, destroy_stream, 1)
FORWARD(cuStreamSynchronize, synchronize_stream, 1)
FORWARD(cuEventCreate, create_event, 2)
FORWARD(cuEventDestroy, destroy_event, 1)
FORWARD(cuEventRecord, record_event, 2)
FORWARD(cuEventSynchronize, synchronize_event, 1)
FORWARD(cuEventElapsedTime, elapsed_time, 3)
FORWARD(cuModuleLoadData, load_module, 2)
FORWARD(cuModuleUnload, unload_module, 1)
FORWARD(cuModuleGetFunction, find_function, 3)
FORWARD(cuLaunchKernel, launch, 11)
FORWARD(cuStreamBeginCapture, begin_capture, 2)
FORWARD(cuStreamEndCapture, end_capture, 2)
FORWARD(cuGraphGetNodes, graph_nodes, 3)
FORWARD(cuGraphDestroy, destroy_graph, 1)
FORWARD(cuGraphInstantiateWithFlags, instantiate, 3)
FORWARD(cuGraphLaunch, replay, 2)
FORWARD(cuGraphExecDestroy, destroy_executable, 1)
