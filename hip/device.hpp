// What backends/kernels needs from an AMD GPU; cuda/device.hpp explains each name.
// It uses compiler builtins alone, so any clang with the AMDGPU target builds it without ROCm.
#pragma once

#define CT_INLINE __attribute__((device, always_inline)) inline
#define CT_UNROLL _Pragma("unroll")
#define CT_ROLLED _Pragma("unroll 1")

#include "crosstrain/scalar.hpp"

#define CT_KERNEL(name, threads, Parameters)                                                   \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void name( \
      const Parameters p)

namespace ct::device {

#if defined(__GFX8__) || defined(__GFX9__)
constexpr int kWaveSize = 64;
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
constexpr int kWaveSize = 32;
#else
#error "The wave size of this target is unknown. Use clang 15 or later."
#endif

// Earlier compilers know these targets' names, but leave out waits that the hardware needs.
#if defined(__GFX11__) && __clang_major__ < 17
#error "gfx11 needs clang 17 or later."
#elif defined(__GFX12__) && __clang_major__ < 20
constexpr bool mentions_rocm_6_4(const char* text) {
  return *text && (__builtin_strncmp(text, "roc-6.4", 7) == 0 || mentions_rocm_6_4(text + 1));
}
static_assert(mentions_rocm_6_4(__clang_version__), "gfx12 needs clang 20 or ROCm 6.4, or later.");
#endif

struct alignas(16) Float4 {
  float lane[4];
};

CT_INLINE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
CT_INLINE u32 block_x() { return __builtin_amdgcn_workgroup_id_x(); }
CT_INLINE u32 block_y() { return __builtin_amdgcn_workgroup_id_y(); }
CT_INLINE u32 block_z() { return __builtin_amdgcn_workgroup_id_z(); }

template <class T>
CT_INLINE T& shared() {
  static __attribute__((shared)) T instance;
  return instance;
}

// The instruction alone orders no memory access.
CT_INLINE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// A mask below the width never leaves its group of lanes, so the width needs no instruction.
CT_INLINE float shuffle_xor(float value, int mask, int /*width*/) {
  const int source = (thread_index() & (kWaveSize - 1)) ^ mask;
  return bit_cast<float>(__builtin_amdgcn_ds_bpermute(source * 4, bit_cast<int>(value)));
}

CT_INLINE u32 multiply_high(u32 a, u32 b) { return static_cast<u32>(u64{a} * b >> 32); }

CT_INLINE int pinned(int value) {
  asm("" : "+v"(value));
  return value;
}

template <class Parameters>
CT_INLINE const Parameters& reread(const Parameters&) {
  using Constant = const __attribute__((address_space(4))) Parameters;
  auto* address = (Constant*)__builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(address));
  return *(const Parameters*)address;
}

constexpr bool kLoadsCrossBarriers = false;
constexpr bool kHasScalarRegisters = true;

// With more, a compute unit would hold only one block of the largest tile.
constexpr int kResultsAtOnce = 1;

struct Site {};
CT_INLINE Site here() { return {}; }

// What one instruction moves. As a struct, four floats may be taken apart by the optimiser.
template <class T>
struct Moved {
  using Type = T;
};
template <>
struct Moved<Float4> {
  using Type = float __attribute__((ext_vector_type(4)));
};

// Without its address space a load is "flat", and then waiting for shared memory waits for it too.
template <class T>
using Global = __attribute__((address_space(1))) typename Moved<T>::Type;

template <class T>
CT_INLINE T load(const T* address, Site = {}) {
  const typename Moved<T>::Type value = *(const Global<T>*)address;
  return bit_cast<T>(value);
}
template <class T>
CT_INLINE void store(T* address, T value, Site = {}) {
  *(Global<T>*)address = bit_cast<typename Moved<T>::Type>(value);
}
template <class T>
CT_INLINE T load_shared(const T* address, Site = {}) {
  return bit_cast<T>(*reinterpret_cast<const typename Moved<T>::Type*>(address));
}
template <class T>
CT_INLINE void store_shared(T* address, T value, Site = {}) {
  *reinterpret_cast<typename Moved<T>::Type*>(address) = bit_cast<typename Moved<T>::Type>(value);
}

}  // namespace ct::device
