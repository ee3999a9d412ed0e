#include "cpu/array.hpp"

namespace ct::cpu {
namespace {

template <DType kDType, class Stored>
void widen(const void* source, i64 stride, i64 count, float* registers) {
  const Stored* stored = static_cast<const Stored*>(source);
  if (stride == 0) return fill_run(registers, to_register<Vec>(kDType, BitsVec{} + *stored), count);
  i64 i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) {
    if constexpr (sizeof(Stored) == 2) {
      store(registers + i, load_halves<kDType>(stored + i));
    } else {
      store(registers + i, to_register<Vec>(kDType, load_unsigned(stored + i)));
    }
  }
  for (; i < count; ++i) registers[i] = to_register<float>(kDType, stored[i * stride]);
}

template <DType kDType, class Stored>
void narrow(void* target, i64 stride, i64 count, const float* registers) {
  Stored* stored = static_cast<Stored*>(target);
  i64 i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) {
    if constexpr (sizeof(Stored) == 2) {
      store_halves<kDType>(stored + i, load(registers + i));
    } else {
      store_unsigned(stored + i, from_register(kDType, load(registers + i)));
    }
  }
  for (; i < count; ++i) stored[i * stride] = from_register(kDType, registers[i]);
}

}  // namespace

void load_registers(const Array& source, i64 stride, i64 count, float* registers) {
  switch (source.dtype) {
    case DType::bfloat16:
      return widen<DType::bfloat16, u16>(source.data, stride, count, registers);
    case DType::float16:
      return widen<DType::float16, u16>(source.data, stride, count, registers);
    case DType::uint8:
      return widen<DType::uint8, u8>(source.data, stride, count, registers);
    case DType::boolean:
      return widen<DType::boolean, u8>(source.data, stride, count, registers);
    default:
      if (stride == 1) return copy_run(registers, words_of(source), count);
      for (i64 i = 0; i < count; ++i) registers[i] = words_of(source)[i * stride];
  }
}

void store_registers(const Array& target, i64 stride, i64 count, const float* registers) {
  switch (target.dtype) {
    case DType::bfloat16:
      return narrow<DType::bfloat16, u16>(target.data, stride, count, registers);
    case DType::float16:
      return narrow<DType::float16, u16>(target.data, stride, count, registers);
    case DType::uint8:
      return narrow<DType::uint8, u8>(target.data, stride, count, registers);
    case DType::boolean:
      return narrow<DType::boolean, u8>(target.data, stride, count, registers);
    default:
      if (stride == 1) return copy_run(words_of(target), registers, count);
      for (i64 i = 0; i < count; ++i) words_of(target)[i * stride] = registers[i];
  }
}

void convert_run(const Array& target, const Array& source, i64 count) {
  if (target.dtype == source.dtype) {
    if (!is_narrow(source)) return copy_run(words_of(target), words_of(source), count);
    __builtin_memcpy(target.data, source.data, count * size_of(source.dtype));
    return;
  }
  constexpr i64 kBlock = 256;
  float buffer[kBlock];
  for (i64 first = 0; first < count; first += kBlock) {
    const i64 size = std::min(kBlock, count - first);
    float* registers = is_narrow(target) ? buffer : words_of(target) + first;
    load_registers(source + first, 1, size, registers);
    if (is_integer(source.dtype) && !is_integer(target.dtype)) {
      for_each_vector(size, [&](i64 i, i64 lanes) CT_LAMBDA {
        store(registers + i, Lanes<Vec>::from_int(int_bits_of(load(registers + i, lanes))), lanes);
      });
    }
    if (is_narrow(target)) store_registers(target + first, 1, size, buffer);
  }
}

}  // namespace ct::cpu
