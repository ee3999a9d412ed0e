// What backends/kernels needs from a GPU, on the host; cuda/device.hpp explains each name.
#pragma once

#define CT_INLINE inline
#define CT_UNROLL
#define CT_ROLLED

#include "crosstrain/scalar.hpp"
#include "sim/thread.hpp"

#define CT_KERNEL(name, threads, Parameters)                                    \
  static void name(const Parameters& p);                                        \
  static const ct::sim::Kernel name##_kernel(                                   \
      #name, threads, sizeof(Parameters),                                       \
      [](const void* bytes) { name(*static_cast<const Parameters*>(bytes)); }); \
  static void name([[maybe_unused]] const Parameters& p)

namespace ct::device {

constexpr int kWaveSize = CT_WAVE_SIZE;

struct alignas(16) Float4 {
  float lane[4];
};

inline int thread_index() { return sim::running.thread; }
inline u32 block_x() { return sim::running.block[0]; }
inline u32 block_y() { return sim::running.block[1]; }
inline u32 block_z() { return sim::running.block[2]; }

template <class T>
T& shared() {
  static char identity;
  return *static_cast<T*>(sim::shared_instance(&identity, sizeof(T), alignof(T)));
}

inline void barrier(sim::Site site = sim::here()) { sim::barrier(site); }

inline float shuffle_xor(float value, int mask, int width, sim::Site site = sim::here()) {
  return sim::shuffle_xor(value, mask, width, site);
}

inline u32 multiply_high(u32 a, u32 b) { return static_cast<u32>(u64{a} * b >> 32); }

inline int pinned(int value) { return value; }
template <class Parameters>
const Parameters& reread(const Parameters& p) {
  return p;
}

// Real GPUs differ in these, so each simulator takes one side.
constexpr bool kLoadsCrossBarriers = kWaveSize == 32;
constexpr bool kHasScalarRegisters = kWaveSize == 64;
constexpr int kResultsAtOnce = kWaveSize == 32 ? 4 : 1;

using sim::here;
using sim::Site;

template <class T>
inline __attribute__((always_inline)) T load(const T* address, Site site = here()) {
  return *sim::resolve(address, sim::Space::global, sim::Access::load, site);
}
template <class T>
inline __attribute__((always_inline)) void store(T* address, T value, Site site = here()) {
  *sim::resolve(address, sim::Space::global, sim::Access::store, site) = value;
}
template <class T>
inline __attribute__((always_inline)) T load_shared(const T* address, Site site = here()) {
  return *sim::resolve(address, sim::Space::shared, sim::Access::load, site);
}
template <class T>
inline __attribute__((always_inline)) void store_shared(T* address, T value, Site site = here()) {
  *sim::resolve(address, sim::Space::shared, sim::Access::store, site) = value;
}

}  // namespace ct::device
