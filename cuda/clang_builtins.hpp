// What device.hpp takes from nvcc, for clang with no toolkit: the only compiler left for Kepler.
#pragma once

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#include <__clang_cuda_builtin_vars.h>

__device__ __forceinline__ float __shfl_xor_sync(unsigned lanes, float value, int mask, int width) {
  return __nvvm_shfl_sync_bfly_f32(lanes, value, mask, (32 - width) << 8 | 31);
}

__device__ __forceinline__ unsigned __umulhi(unsigned a, unsigned b) {
  return __nvvm_mulhi_ui(a, b);
}

__device__ __forceinline__ unsigned long __cvta_generic_to_shared(const void* address) {
  return (unsigned long)(__attribute__((address_space(3))) const void*)address;
}
