// What the runtime needs to know of, and do to, the processor that it runs on.
#pragma once

#include <string>
#include <vector>

#include "cpu/builder.hpp"

namespace ct::cpu {

std::string processor_name();
Caches processor_caches();

// Those that this processor can run and this installation holds, best first.
std::vector<std::string> usable_instruction_sets();

using Prepare = decltype(&ct_cpu_prepare);
Prepare load_kernels(const std::string& instruction_set);

// Tells the core that this thread is spinning.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // `yield` takes no time on most Arm cores
#endif
}

// While it lives, this thread rounds to nearest, traps nothing, and takes denormals for zero: they
// can be a hundred times slower, and a decaying optimizer moment ends up among them.
class FloatMode {
 public:
  FloatMode();
  ~FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  u64 saved_;
};

}  // namespace ct::cpu
