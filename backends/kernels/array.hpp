// Loads and stores an Array of any dtype, through registers. Four neighbours take one access.
#pragma once

#include "kernels/real.hpp"

namespace ct::kernels {

// The bits as they lie in memory, from the low end of the first word on. Nothing waits for them
// until they are unpacked, so several loads can be in flight.
template <int kWidth>
CT_INLINE Vector<kWidth> load_packed(const Array& array, i64 index,
                                     device::Site site = device::here()) {
  const int size = size_of(array.dtype);
  const u8* address = static_cast<const u8*>(array.data) + index * size;
  if (size == 4) return load_vector<kWidth>(reinterpret_cast<const float*>(address), site);
  Vector<kWidth> words{};
  if constexpr (kWidth == 1) {
    const u32 word = size == 1 ? device::load(address, site)
                               : device::load(reinterpret_cast<const u16*>(address), site);
    words[0] = bit_cast<float>(word);
  } else if (size == 1) {
    words[0] = device::load(reinterpret_cast<const float*>(address), site);
  } else {
    const u64 both = device::load(reinterpret_cast<const u64*>(address), site);
    words[0] = bit_cast<float>(u32(both));
    words[1] = bit_cast<float>(u32(both >> 32));
  }
  return words;
}

template <int kWidth>
CT_INLINE Vector<kWidth> unpacked(DType dtype, const Vector<kWidth>& words) {
  Vector<kWidth> vector = words;
  const auto half = [&](int i) { return bits_of(words[i / 2]) >> (i % 2 * 16) & 0xffffu; };
  if (dtype == DType::bfloat16) {
    CT_EACH(i, kWidth) vector[i] = from_bfloat16<float>(half(i));
  } else if (dtype == DType::float16) {
    CT_EACH(i, kWidth) vector[i] = device::widen_float16(half(i));
  } else if (size_of(dtype) == 1) {
    CT_EACH(i, kWidth) {
      const u32 byte = bits_of(words[0]) >> (8 * i) & 0xffu;
      vector[i] = dtype == DType::uint8 ? bit_cast<float>(byte) : float(byte != 0);
    }
  }
  return vector;
}

template <int kWidth>
CT_INLINE Vector<kWidth> load_array(const Array& array, i64 index,
                                    device::Site site = device::here()) {
  return unpacked(array.dtype, load_packed<kWidth>(array, index, site));
}

template <int kWidth>
CT_INLINE void store_array(const Array& array, i64 index, const Vector<kWidth>& vector,
                           device::Site site = device::here()) {
  const int size = size_of(array.dtype);
  u8* address = static_cast<u8*>(array.data) + index * size;
  if (size == 4) return store_vector(reinterpret_cast<float*>(address), vector, site);
  if (size == 2) {
    return store_real(reinterpret_cast<Real*>(address), dtype_at<8>(array.dtype), 0, vector, site);
  }
  u32 bits = 0;
  CT_EACH(i, kWidth) {
    bits |= (array.dtype == DType::uint8 ? bits_of(vector[i]) & 0xffu : vector[i] != 0.0f)
            << (8 * i);
  }
  if (kWidth == 1) return device::store(address, u8(bits), site);
  device::store(reinterpret_cast<u32*>(address), bits, site);
}

}  // namespace ct::kernels
