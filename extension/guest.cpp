// Linked with a user's kernels, it gives them sim/thread.hpp through the simulator that loads them.
#include "sim/guest.hpp"

#include <array>
#include <utility>

namespace ct::sim {

Running running;  // a copy, renewed whenever another thread may have run

namespace {

constexpr size_t kMostKernels = 64;
using Body = void (*)(const void*);

const Services* host;
const Kernel* last_kernel;
Body bodies[kMostKernels];
size_t count;

template <size_t kIndex>
void enter(const void* parameters) {
  running = *host->running;
  bodies[kIndex](parameters);
}

template <size_t... kIndices>
constexpr std::array<Body, kMostKernels> entrances(std::index_sequence<kIndices...>) {
  return {enter<kIndices>...};
}

constexpr auto kEntrances = entrances(std::make_index_sequence<kMostKernels>());

}  // namespace

Kernel::Kernel(const char* name, int threads, size_t parameter_bytes, Body body)
    : name(name), threads(threads), parameter_bytes(parameter_bytes), previous(last_kernel) {
  if (count == kMostKernels) return;  // asking for it then gives an error
  bodies[count] = body;
  this->body = kEntrances[count++];
  last_kernel = this;
}

void* shared_instance(const void* identity, size_t bytes, size_t alignment) {
  void* instance = host->shared_instance(identity, bytes, alignment);
  running = *host->running;
  return instance;
}

void barrier(Site site) {
  host->barrier(site);
  running = *host->running;
}

float shuffle_xor(float value, int mask, int width, Site site) {
  const float other = host->shuffle_xor(value, mask, width, site);
  running = *host->running;
  return other;
}

void* resolve_checked(uintptr_t address, size_t bytes, Space space, Access access, Site site) {
  if (space == Space::global && *host->uses_host_memory) return reinterpret_cast<void*>(address);
  return host->resolve_checked(address, bytes, space, access, site);
}

}  // namespace ct::sim

const ct::sim::Kernel* ct_join_simulator(int version, const ct::sim::Services* services) {
  ct::sim::host = services;
  return version == ct::sim::kGuestVersion ? ct::sim::last_kernel : nullptr;
}
