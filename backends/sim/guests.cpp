// The simulator's side of guest.hpp.
#include <cstring>
#include <deque>
#include <map>

#include "sim/grid.hpp"
#include "sim/guest.hpp"
#include "system/system.hpp"

namespace ct::sim {
namespace {

bool uses_host_memory;
const Services services{&running, &uses_host_memory, shared_instance,
                        barrier,  shuffle_xor,       resolve_checked};

// Guests are never unloaded, because queued work may run their code. Hold `grid_mutex`.
const Kernel* kernels_of(const char* path) {
  static auto& joined = *new std::map<std::string, const Kernel*>;
  const Kernel*& last = joined[path];
  if (last) return last;
  void* library = system::open_library(path);
  void* join = library ? system::find_symbol(library, "ct_join_simulator") : nullptr;
  if (join) last = reinterpret_cast<decltype(&ct_join_simulator)>(join)(kGuestVersion, &services);
  return last;
}

const Kernel* find_in(const char* path, const char* name) {
  const Kernel* kernel = kernels_of(path);
  while (kernel && std::strcmp(kernel->name, name) != 0) kernel = kernel->previous;
  return kernel;
}

}  // namespace

bool admit_guest(const char* path) {
  static auto& admitted = *new std::deque<Kernel>;
  const std::lock_guard<std::mutex> lock(grid_mutex());
  const Kernel* last = kernels_of(path);
  for (const Kernel* each = last; each; each = each->previous) {
    const Kernel* known = Kernel::find(each->name);  // another guest may have taken the name
    if (known && known->body == each->body) continue;
    admitted.emplace_back(each->name, each->threads, each->parameter_bytes, each->body);
  }
  return last;
}

}  // namespace ct::sim

using namespace ct::sim;

bool ct_describe_guest_kernel(const char* path, const char* name, int* threads, size_t* bytes) {
  const std::lock_guard<std::mutex> lock(grid_mutex());
  const Kernel* kernel = find_in(path, name);
  if (!kernel) return false;
  *threads = kernel->threads;
  *bytes = kernel->parameter_bytes;
  return true;
}

const char* ct_run_guest_kernel(const char* path, const char* name, const unsigned* blocks,
                                const void* parameters) {
  constexpr int kWaveSize = 32;
  static const Memory& no_memory = *new Memory(0);
  thread_local std::string failure;
  const std::lock_guard<std::mutex> lock(grid_mutex());
  const Kernel* kernel = find_in(path, name);
  if (!kernel) return "there is no such kernel";
  uses_host_memory = true;
  failure = run_grid(
      {kernel, {blocks[0], blocks[1], blocks[2]}, parameters, kWaveSize, 0, &no_memory, nullptr});
  uses_host_memory = false;
  return failure.empty() ? nullptr : failure.c_str();
}
