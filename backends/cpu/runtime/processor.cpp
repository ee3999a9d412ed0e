#include "cpu/runtime/processor.hpp"

#include <cstring>

#include "crosstrain/backend.hpp"
#include "system/system.hpp"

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
  // By CPUID itself, since some compilers' __builtin_cpu_supports knows nothing on Windows.
  u32 unused, basic = 0, extended = 0, saved = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
  // Which registers the operating system saves.
  if (basic & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  constexpr u32 kYmmState = 0x06, kZmmState = 0xe6;
  const auto has = [](u32 bits, u32 wanted) { return (bits & wanted) == wanted; };
  const bool avx2 =
      has(saved, kYmmState) && has(basic, bit_AVX | bit_FMA | bit_F16C) && has(extended, bit_AVX2);
  if (avx2 && has(saved, kZmmState) &&
      has(extended, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL)) {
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
  return system::library_folder(reinterpret_cast<const void*>(&supported_instruction_sets)) +
         "crosstrain_cpu_" + instruction_set + system::kLibrarySuffix;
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
  return system::machine_name() + " processor";
}

Caches processor_caches() {
  // Modest sizes, for a system that does not tell.
  Caches caches{32 << 10, 512 << 10};
  if (const i64 bytes = system::cache_bytes(1); bytes >= 16 << 10) caches.level1 = bytes;
  if (const i64 bytes = system::cache_bytes(2); bytes >= 16 << 10) caches.level2 = bytes;
  return caches;
}

std::vector<std::string> usable_instruction_sets() {
  std::vector<std::string> usable;
  for (const std::string& name : supported_instruction_sets()) {
    if (system::file_exists(library_path(name))) usable.push_back(name);
  }
  return usable;
}

Prepare load_kernels(const std::string& instruction_set) {
  void* library = system::open_library(library_path(instruction_set));
  void* symbol = library ? system::find_symbol(library, "ct_cpu_prepare") : nullptr;
  if (!symbol) throw Error(CT_UNAVAILABLE, system::library_error() + ". Reinstall crosstrain.");
  return reinterpret_cast<Prepare>(symbol);
}

FloatMode::FloatMode() : saved_(read_float_mode()) { write_float_mode(kKernelMode); }
FloatMode::~FloatMode() { write_float_mode(saved_); }

}  // namespace ct::cpu
