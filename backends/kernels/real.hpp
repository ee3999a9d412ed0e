// Loads and stores vectors of Reals. Sixteen bytes hold four of float32, or eight of 16 bits.
#pragma once

#include "arithmetic.hpp"
#include "kernels/vector.hpp"

namespace ct::kernels {

// The dtype, in a form that tells the compiler what a kernel of this width can meet.
template <int kWidth>
CT_INLINE DType dtype_at(DType dtype) {
  if (kWidth == 8) return dtype == DType::bfloat16 ? DType::bfloat16 : DType::float16;
  return kWidth == 4 ? DType::float32 : dtype;
}

// From the low 16 bits.
CT_INLINE float widened(DType dtype, u32 bits) {
  return dtype == DType::bfloat16 ? from_bfloat16<float>(bits) : device::widen_float16(bits);
}

template <int kWidth>
struct Halves {
  u32 words[kWidth / 2];
};
template <int kWidth>
struct HalvesInMemory {
  using Type = u64;
};
template <>
struct HalvesInMemory<8> {
  using Type = device::Float4;
};

template <int kWidth>
CT_INLINE Vector<kWidth> load_real(const Real* array, DType dtype, i64 index,
                                   device::Site site = device::here()) {
  if (dtype == DType::float32) return load_vector<kWidth>(array + index, site);
  const u16* address = reinterpret_cast<const u16*>(array) + index;
  if constexpr (kWidth == 1) {
    return {{widened(dtype, device::load(address, site))}};
  } else {
    const auto halves = bit_cast<Halves<kWidth>>(device::load(
        reinterpret_cast<const typename HalvesInMemory<kWidth>::Type*>(address), site));
    Vector<kWidth> vector;
    if (dtype == DType::bfloat16) {
      CT_EACH(i, kWidth) vector[i] = widened(DType::bfloat16, halves.words[i / 2] >> i % 2 * 16);
    } else {
      CT_EACH(i, kWidth) vector[i] = widened(DType::float16, halves.words[i / 2] >> i % 2 * 16);
    }
    return vector;
  }
}

template <int kWidth>
CT_INLINE void store_real(Real* array, DType dtype, i64 index, const Vector<kWidth>& vector,
                          device::Site site = device::here()) {
  if (dtype == DType::float32) return store_vector(array + index, vector, site);
  u16* address = reinterpret_cast<u16*>(array) + index;
  const auto pack = [&](DType known) {
    Halves<(kWidth + 1) / 2 * 2> halves;
    CT_EACH(i, (kWidth + 1) / 2) {
      halves.words[i] = device::pack_pair(known, vector[2 * i], vector[(2 * i + 1) % kWidth]);
    }
    return halves;
  };
  const auto halves = dtype == DType::bfloat16 ? pack(DType::bfloat16) : pack(DType::float16);
  if constexpr (kWidth == 1) {
    device::store(address, u16(halves.words[0]), site);
  } else {
    using Stored = typename HalvesInMemory<kWidth>::Type;
    device::store(reinterpret_cast<Stored*>(address), bit_cast<Stored>(halves), site);
  }
}

// To about 1e-6, which is far quicker than maths::exp.
CT_INLINE float natural_exp(float x) { return device::exp2(x * 1.44269504f); }

}  // namespace ct::kernels

// As CT_EITHER_WIDTH, where four means float32. Vectors of eight 16-bit floats have a second entry
// point, so that their registers do not lower the occupancy of the first.
#define CT_ANY_WIDTH(entry, Parameters, body) \
  CT_EITHER_WIDTH(entry, Parameters, body)    \
  CT_INLINE void entry##_x8(const Parameters& p, u32 block) { body<8>(p, block); }
