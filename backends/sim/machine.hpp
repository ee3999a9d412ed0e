// One simulated card. Work waits in its stream until the host insists on the result, so host code
// that forgets to wait, or frees what queued work needs, goes wrong every time.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "sim/grid.hpp"
#include "sim/simulator.hpp"

namespace ct::sim {

// Thrown inside the driver, and returned from it as a result.
struct Refusal {
  gpu::Result result;
  std::string reason;
};

using Work = std::function<void()>;
using Recording = std::vector<Work>;

struct Queue {
  std::deque<Work> waiting;
  std::optional<Recording> capture;
  bool spoiled = false;  // by a call that a capture forbids; it stays so, as on some drivers
};

struct Marker {
  bool timed;
  Queue* queue = nullptr;  // while it waits there
  std::optional<std::chrono::steady_clock::time_point> reached;
};

struct Counts {
  uint64_t launches = 0, replays = 0, uploads = 0, downloads = 0, synchronizations = 0;
  std::map<std::string, Traffic> kernels;
};

// The objects of one kind that a driver has handed out, so that a stale handle is refused.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(Object object) {
    auto owned = std::make_shared<Object>(std::move(object));
    const auto handle = reinterpret_cast<Handle>(owned.get());
    objects[handle] = std::move(owned);
    return handle;
  }

  const std::shared_ptr<Object>& at(Handle handle) const {
    const auto found = objects.find(handle);
    if (found == objects.end()) throw Refusal{gpu::kInvalidHandle, "the handle is not in use"};
    return found->second;
  }

  void remove(Handle handle) {
    at(handle);
    objects.erase(handle);
  }

  std::map<Handle, std::shared_ptr<Object>> objects;
};

struct Machine {
  explicit Machine(const Settings& settings) : settings(settings), memory(settings.memory_bytes) {}

  void enqueue(Queue& queue, Work work);
  // Runs the queue's work, up to the marker if one is given.
  void drain(Queue& queue, const Marker* until = nullptr);
  // Refuses a call that may not be made during a capture, and spoils the capture.
  void forbid_in_capture(const char* call);
  Work launch_of(const Kernel& kernel, unsigned x, unsigned y, unsigned z, const void* parameters);
  char* find(gpu::Address address, size_t bytes, gpu::Result otherwise);

  Settings settings;
  Memory memory;
  Counts counts;
  std::optional<Refusal> fault;  // sticky, as on a real card
  Handles<gpu::Stream, Queue> streams;
  Handles<gpu::Event, Marker> events;
  Handles<gpu::Module, char> modules;
  Handles<gpu::Graph, Recording> graphs;
  Handles<gpu::Executable, Recording> executables;
  std::map<void*, std::unique_ptr<char[]>> pinned;
};

}  // namespace ct::sim
