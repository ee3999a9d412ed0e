#include "cpu/runtime/processor.hpp"

#include <dlfcn.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "crosstrain/backend.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace ct::cpu {
namespace {

#if defined(__x86_64__)
constexpr u64 kKernelMode = 0x9fc0;  // flush to zero, denormals are zero, every exception masked
u64 read_float_mode() { return __builtin_ia32_stmxcsr(); }
void write_float_mode(u64 mode) { __builtin_ia32_ldmxcsr(static_cast<u32>(mode)); }
#elif defined(__aarch64__)
constexpr u64 kKernelMode = 1 << 24;  // flush to zero
u64 read_float_mode() {
  u64 mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_float_mode(u64 mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr u64 kKernelMode = 0;
u64 read_float_mode() { return 0; }
void write_float_mode(u64) {}
#endif

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    names.push_back("avx512");
  }
  if (avx2) names.push_back("avx2");
  names.push_back("baseline");
  if (avx2) names.push_back("avx512_emulated");
#elif defined(__aarch64__)
  names.push_back("neon");
#else
  names.push_back("baseline");
#endif
  return names;
}

std::string library_path(const std::string& instruction_set) {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&supported_instruction_sets), &own);
  const std::string path = own.dli_fname ? own.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1) + "crosstrain_cpu_" + instruction_set + ".so";
}

}  // namespace

std::string processor_name() {
#if defined(__x86_64__)
  char brand[49] = {};
  for (u32 part = 0; part < 3; ++part) {
    u32 words[4] = {};
    __get_cpuid(0x80000002 + part, &words[0], &words[1], &words[2], &words[3]);
    std::memcpy(brand + sizeof words * part, words, sizeof words);
  }
  const std::string name = brand;
  if (const size_t first = name.find_first_not_of(' '); first != std::string::npos) {
    return name.substr(first, name.find_last_not_of(' ') + 1 - first);
  }
#endif
  utsname system{};
  uname(&system);
  return std::string(system.machine) + " processor";
}

Caches processor_caches() {
  // Modest sizes, for a system that does not tell.
  Caches caches{32 << 10, 512 << 10};
  for (int index = 0;; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int level = 0;
    i64 kibibytes = 0;
    std::string type;
    if (!(std::ifstream(folder + "/level") >> level)) return caches;
    std::ifstream(folder + "/size") >> kibibytes;
    std::ifstream(folder + "/type") >> type;
    if (type == "Instruction" || kibibytes < 16) continue;
    if (level == 1) caches.level1 = kibibytes << 10;
    if (level == 2) caches.level2 = kibibytes << 10;
  }
}

std::vector<std::string> usable_instruction_sets() {
  std::vector<std::string> usable;
  for (const std::string& name : supported_instruction_sets()) {
    if (access(library_path(name).c_str(), R_OK) == 0) usable.push_back(name);
  }
  return usable;
}

Prepare load_kernels(const std::string& instruction_set) {
  void* library = dlopen(library_path(instruction_set).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, "ct_cpu_prepare") : nullptr;
  if (!symbol) throw Error(CT_UNAVAILABLE, std::string(dlerror()) + ". Reinstall crosstrain.");
  return reinterpret_cast<Prepare>(symbol);
}

FloatMode::FloatMode() : saved_(read_float_mode()) { write_float_mode(kKernelMode); }
FloatMode::~FloatMode() { write_float_mode(saved_); }

}  // namespace ct::cpu
