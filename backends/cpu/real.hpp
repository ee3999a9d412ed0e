// Vectors of Reals, for kernels that are compiled for each dtype.
#pragma once

#include <type_traits>

#include "cpu/vector.hpp"

namespace ct::cpu {

inline Array array_of(const Real* reals, DType dtype) { return {const_cast<Real*>(reals), dtype}; }

template <DType kDType>
CT_INLINE const float* address_of(const Real* reals, i64 index) {
  return reinterpret_cast<const float*>(reinterpret_cast<const char*>(reals) +
                                        index * size_of(kDType));
}

// As `load` and `store` with a count.
template <DType kDType>
CT_INLINE Vec load_real(const Real* reals, i64 index, i64 count = kLanes) {
  if constexpr (kDType == DType::float32) return load(reals + index, count);
  const u16* source = reinterpret_cast<const u16*>(reals) + index;
  if (count >= kLanes) return load_halves<kDType>(source);
  u16 some[kLanes] = {};
  __builtin_memcpy(some, source, count * sizeof(u16));
  return load_halves<kDType>(some);
}

template <DType kDType>
CT_INLINE void store_real(Real* reals, i64 index, Vec x, i64 count = kLanes) {
  if constexpr (kDType == DType::float32) return store(reals + index, x, count);
  u16* target = reinterpret_cast<u16*>(reals) + index;
  if (count >= kLanes) return store_halves<kDType>(target, x);
  u16 all[kLanes];
  store_halves<kDType>(all, x);
  __builtin_memcpy(target, all, count * sizeof(u16));
}

// Returns body(dtype), with the dtype as a constant.
template <class Body>
auto with_dtype(DType dtype, Body body) {
  if (dtype == DType::bfloat16) return body(std::integral_constant<DType, DType::bfloat16>{});
  if (dtype == DType::float16) return body(std::integral_constant<DType, DType::float16>{});
  return body(std::integral_constant<DType, DType::float32>{});
}

}  // namespace ct::cpu
