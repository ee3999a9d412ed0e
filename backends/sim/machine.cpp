#include "sim/machine.hpp"

#include <cstring>
#include <mutex>

namespace ct::sim {

void Machine::enqueue(Queue& queue, Work work) {
  constexpr size_t kQueueLength = 1024;
  if (queue.spoiled) throw Refusal{gpu::kCaptureInvalidated, "the stream's capture failed"};
  if (queue.capture) return queue.capture->push_back(std::move(work));
  if (queue.waiting.size() == kQueueLength) drain(queue);
  queue.waiting.push_back(std::move(work));
}

void Machine::drain(Queue& queue, const Marker* until) {
  while (!queue.waiting.empty() && !(until && until->reached)) {
    const Work work = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    try {
      work();
    } catch (const Refusal& refusal) {
      fault = refusal;
      throw;
    }
  }
}

void Machine::forbid_in_capture(const char* call) {
  for (const auto& [handle, queue] : streams.objects) {
    if (!queue->capture) continue;
    queue->spoiled = true;
    throw Refusal{gpu::kCaptureUnsupported, std::string(call) + " is forbidden during a capture"};
  }
}

Work Machine::launch_of(const Kernel& kernel, unsigned x, unsigned y, unsigned z,
                        const void* parameters) {
  std::vector<std::max_align_t> copy(kernel.parameter_bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(copy.data(), parameters, kernel.parameter_bytes);
  return [this, &kernel, x, y, z, copy = std::move(copy)] {
    const std::lock_guard<std::mutex> lock(grid_mutex());
    Traffic& traffic = counts.kernels[kernel.name];
    ++traffic.launches;
    const uint64_t seed = (settings.seed << 32) + ++counts.launches;
    const std::string failure = run_grid({&kernel,
                                          {x, y, z},
                                          copy.data(),
                                          settings.wave_size,
                                          seed,
                                          &memory,
                                          settings.watch ? &traffic : nullptr,
                                          settings.matrix_cores});
    if (!failure.empty()) throw Refusal{gpu::kIllegalAddress, failure};
  };
}

char* Machine::find(gpu::Address address, size_t bytes, gpu::Result otherwise) {
  if (char* data = memory.find(address, bytes)) return data;
  throw Refusal{otherwise,
                "a copy of " + std::to_string(bytes) + " bytes " + memory.locate(address)};
}

}  // namespace ct::sim
