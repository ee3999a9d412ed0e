// What the host code asks of a GPU driver. CUDA's driver API and HIP's module API agree on the
// shape of these calls and on their result codes, so a vendor only has to name its symbols.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ct::gpu {

using Result = int;
using Address = uint64_t;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;
using Executable = struct OpaqueExecutable*;

constexpr Result kSuccess = 0;
constexpr Result kInvalidValue = 1;
constexpr Result kOutOfMemory = 2;
constexpr Result kNoDevice = 100;
constexpr Result kInvalidContext = 201;
constexpr Result kInvalidHandle = 400;
constexpr Result kNotFound = 500;
constexpr Result kNotReady = 600;
constexpr Result kIllegalAddress = 700;
constexpr Result kOutOfResources = 701;
constexpr Result kLaunchTimeout = 702;
constexpr Result kLaunchFailure = 719;
constexpr Result kCaptureUnsupported = 900;
constexpr Result kCaptureInvalidated = 901;

constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventWithoutTiming = 2;
constexpr int kCaptureThreadLocal = 1;

struct Driver {
  Result (*memory_info)(size_t* free, size_t* total);
  Result (*allocate)(Address* address, size_t bytes);
  Result (*release)(Address address);
  Result (*allocate_pinned)(void** memory, size_t bytes, unsigned flags);
  Result (*release_pinned)(void* memory);
  Result (*upload)(Address target, const void* source, size_t bytes, Stream stream);
  Result (*download)(void* target, Address source, size_t bytes, Stream stream);

  Result (*create_stream)(Stream* stream, unsigned flags);
  Result (*destroy_stream)(Stream stream);
  Result (*synchronize_stream)(Stream stream);

  Result (*create_event)(Event* event, unsigned flags);
  Result (*destroy_event)(Event event);
  Result (*record_event)(Event event, Stream stream);
  Result (*synchronize_event)(Event event);
  Result (*elapsed_time)(float* milliseconds, Event start, Event end);

  Result (*load_module)(Module* module, const void* image);
  Result (*unload_module)(Module module);
  Result (*find_function)(Function* function, Module module, const char* name);
  Result (*launch)(Function function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads_x, unsigned threads_y, unsigned threads_z,
                   unsigned shared_bytes, Stream stream, void** parameters, void** extra);

  // Old drivers lack these.
  Result (*begin_capture)(Stream stream, int mode);
  Result (*end_capture)(Stream stream, Graph* graph);
  Result (*graph_nodes)(Graph graph, void** nodes, size_t* count);
  Result (*destroy_graph)(Graph graph);
  Result (*instantiate)(Executable* executable, Graph graph, unsigned long long flags);
  Result (*replay)(Executable executable, Stream stream);
  Result (*destroy_executable)(Executable executable);

  bool has_graphs() const {
    return begin_capture && end_capture && graph_nodes && destroy_graph && instantiate && replay &&
           destroy_executable;
  }
};

}  // namespace ct::gpu
