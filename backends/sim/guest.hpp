// Between the simulator and a guest: a library of a user's kernels, built outside this project.
#pragma once

#include "sim/thread.hpp"

namespace ct::sim {

// Raise it whenever this file or thread.hpp changes what crosses between the two.
constexpr int kGuestVersion = 1;

struct Services {
  const Running* running;
  const bool* uses_host_memory;  // true while the CPU backend runs the kernel
  decltype(&sim::shared_instance) shared_instance;
  decltype(&sim::barrier) barrier;
  decltype(&sim::shuffle_xor) shuffle_xor;
  decltype(&sim::resolve_checked) resolve_checked;
};

// Adds the library's kernels to those that Kernel::find knows. False if it is no guest.
bool admit_guest(const char* path);

}  // namespace ct::sim

#pragma GCC visibility push(default)
extern "C" {

// A guest's: its last kernel, which leads to the others. Null if `version` is not its own.
const ct::sim::Kernel* ct_join_simulator(int version, const ct::sim::Services* services);

// The simulator's. The first gives false unless the guest has that kernel. The second runs it on
// the host's memory, and returns what went wrong, or null.
bool ct_describe_guest_kernel(const char* path, const char* name, int* threads, size_t* bytes);
const char* ct_run_guest_kernel(const char* path, const char* name, const unsigned* blocks,
                                const void* parameters);
}
#pragma GCC visibility pop
