// What backends/kernels needs from an NVIDIA GPU. hip/ and backends/sim/ offer the same names.
#pragma once

#define CT_INLINE __device__ __forceinline__

// Either may stand before a loop.
#define CT_UNROLL _Pragma("unroll")
#define CT_ROLLED _Pragma("unroll 1")

#include "crosstrain/scalar.hpp"

// Opens a kernel's definition. Blocks are one-dimensional; the struct arrives as `p`.
// Unless it is told that one resident block will do, ptxas spills registers to make room for more.
#define CT_KERNEL(name, threads, Parameters) \
  extern "C" __global__ void __launch_bounds__(threads, 1) name(const Parameters p)

namespace ct::device {

constexpr int kWaveSize = 32;

struct alignas(16) Float4 {
  float lane[4];
};

CT_INLINE int thread_index() { return threadIdx.x; }
CT_INLINE u32 block_x() { return blockIdx.x; }
CT_INLINE u32 block_y() { return blockIdx.y; }
CT_INLINE u32 block_z() { return blockIdx.z; }

// The block's one instance of T, uninitialised.
template <class T>
CT_INLINE T& shared() {
  __shared__ T instance;
  return instance;
}

// Every thread of the block must reach it.
CT_INLINE void barrier() { __syncthreads(); }

// The value of lane (own ^ mask), for mask < width <= kWaveSize. Every lane of the wave must reach
// it.
CT_INLINE float shuffle_xor(float value, int mask, int width) {
  return __shfl_xor_sync(0xffffffffu, value, mask, width);
}

CT_INLINE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }

// The same number, of unknown origin to the compiler. It then keeps it in a register, where it
// would otherwise work it out again on each iteration of a loop.
CT_INLINE int pinned(int value) {
  asm("" : "+r"(value));
  return value;
}

// The kernel's own parameters, to be read afresh. On AMD cards, fields that the compiler holds from
// the start would overflow the scalar registers of a long kernel.
template <class Parameters>
CT_INLINE const Parameters& reread(const Parameters& p) {
  return p;
}

// Whether a global load stays in flight while its thread waits at a barrier.
constexpr bool kLoadsCrossBarriers = true;

// Whether a kernel's arguments take up a small file of registers that a wave shares.
constexpr bool kHasScalarRegisters = false;

// For how many results a thread has the registers to load an optimizer's state at once.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 350
constexpr int kResultsAtOnce = 1;
#else
constexpr int kResultsAtOnce = 4;
#endif

// A helper that wraps an access passes its caller's Site on, for the simulator's reports.
struct Site {};
CT_INLINE Site here() { return {}; }

// Kernels reach global memory through `load` and `store`, and shared memory through their `_shared`
// forms. T is a scalar or Float4, and the address is aligned to its size.
template <class T>
CT_INLINE T load(const T* address, Site = {}) {
  return *address;
}
template <class T>
CT_INLINE void store(T* address, T value, Site = {}) {
  *address = value;
}
template <class T>
CT_INLINE T load_shared(const T* address, Site = {}) {
  return *address;
}
template <class T>
CT_INLINE void store_shared(T* address, T value, Site = {}) {
  *address = value;
}

// Left to itself, the compiler takes this apart to share a word's store with another branch.
CT_INLINE void store_shared(Float4* address, Float4 value, Site = {}) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "r"(static_cast<u32>(__cvta_generic_to_shared(address))), "f"(value.lane[0]),
                 "f"(value.lane[1]), "f"(value.lane[2]), "f"(value.lane[3])
               : "memory");
}

}  // namespace ct::device
