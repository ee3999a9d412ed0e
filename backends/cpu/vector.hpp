// The vector type of the instruction set being compiled. It has C's operators, and works in every
// function of formulas.hpp. This is the only file that names an instruction set.
#pragma once

#include <utility>

#include "crosstrain/dtypes.hpp"
#include "crosstrain/random.hpp"

#if defined(CT_EMULATE_AVX512)
#define CT_LANES 16
#elif defined(__AVX512F__)
#include <immintrin.h>
#define CT_AVX512
#define CT_LANES 16
#elif defined(__AVX2__)
#include <immintrin.h>
#define CT_AVX2
#define CT_LANES 8
#elif defined(__SSE2__)
#include <emmintrin.h>
#define CT_SSE2
#define CT_LANES 4
#elif defined(__aarch64__)
#include <arm_neon.h>
#define CT_NEON
#define CT_LANES 4
#else
#define CT_LANES 4
#endif

// Goes before a loop with a constant count, so that the arrays that it indexes live in registers.
#define CT_UNROLL _Pragma("GCC unroll 32")

namespace ct::cpu {

constexpr int kLanes = CT_LANES;
#if CT_LANES == 16 || defined(CT_NEON)
constexpr int kVectorRegisters = 32;
#else
constexpr int kVectorRegisters = 16;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using IntVec = i32 __attribute__((vector_size(4 * kLanes)));  // also what a comparison gives
using BitsVec = u32 __attribute__((vector_size(4 * kLanes)));

// Subtracting zero changes no float, and compiles to nothing.
CT_INLINE Vec broadcast(float x) { return x - Vec{}; }

// Keeps the bits even of a signalling NaN or a denormal, whatever the compiler does.
CT_INLINE Vec broadcast_bits(const float* source) {
  return bit_cast<Vec>(BitsVec{} + bit_cast<u32>(*source));
}

// a · b + c, spelled out because compilers decline to fuse some chains of them.
CT_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(CT_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(CT_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(CT_NEON)
  return vfmaq_f32(c, a, b);
#elif defined(CT_EMULATE_AVX512)
  for (int lane = 0; lane < kLanes; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

CT_INLINE Vec square_root(Vec x) {
#if defined(CT_AVX512)
  return _mm512_maskz_sqrt_ps(0xffff, x);  // the unmasked form trips a warning in GCC 12
#elif defined(CT_AVX2)
  return _mm256_sqrt_ps(x);
#elif defined(CT_SSE2)
  return _mm_sqrt_ps(x);
#elif defined(CT_NEON)
  return vsqrtq_f32(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

template <int... kLane>
CT_INLINE IntVec lane_numbers(std::integer_sequence<int, kLane...>) {
  return IntVec{kLane...};
}
// 0, 1, 2, ...
CT_INLINE IntVec lane_numbers() { return lane_numbers(std::make_integer_sequence<int, kLanes>{}); }

// The number of the first lane where a comparison holds, or kLanes.
CT_INLINE int first_true(IntVec mask) {
#if defined(CT_AVX512)
  return __builtin_ctz(_mm512_movepi32_mask(bit_cast<__m512i>(mask)) | 1u << kLanes);
#elif defined(CT_AVX2)
  return __builtin_ctz(_mm256_movemask_ps(bit_cast<Vec>(mask)) | 1u << kLanes);
#elif defined(CT_SSE2)
  return __builtin_ctz(_mm_movemask_ps(bit_cast<Vec>(mask)) | 1u << kLanes);
#else
  int lane = 0;
  while (lane < kLanes && !mask[lane]) ++lane;
  return lane;
#endif
}

// Clang lowers an alignment only in a typedef. With `using`, it ignores the attribute.
typedef float UnalignedVec __attribute__((vector_size(4 * kLanes), aligned(4)));
static_assert(alignof(UnalignedVec) == alignof(float));

CT_INLINE Vec load(const float* source) { return *reinterpret_cast<const UnalignedVec*>(source); }
CT_INLINE void store(float* target, Vec x) { *reinterpret_cast<UnalignedVec*>(target) = x; }

// For a loaded value with several uses, which compilers may otherwise load anew for each.
CT_INLINE Vec in_register(Vec x) {
#if defined(CT_AVX512) || defined(CT_AVX2)
  asm("" : "+v"(x));
#endif
  return x;
}

// The first `count` lanes, with zeros in the rest; memory past them is not touched. Any count from
// 0 up is allowed, so a loop can pass the number of elements that remain.
CT_INLINE Vec load(const float* source, i64 count) {
  if (count >= kLanes) return load(source);
#if defined(CT_AVX512)
  return _mm512_maskz_loadu_ps((1u << count) - 1, source);
#elif defined(CT_AVX2)
  return _mm256_maskload_ps(source, bit_cast<__m256i>(lane_numbers() < static_cast<i32>(count)));
#else
  Vec x{};
  CT_UNROLL
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) x[lane] = source[lane];
  }
  return x;
#endif
}

CT_INLINE void store(float* target, Vec x, i64 count) {
  if (count >= kLanes) return store(target, x);
#if defined(CT_AVX512)
  _mm512_mask_storeu_ps(target, (1u << count) - 1, x);
#elif defined(CT_AVX2)
  // AVX2's masked store takes dozens of cycles on AMD's processors.
  __m128 rest = _mm256_castps256_ps128(x);
  if (count & 4) {
    _mm_storeu_ps(target, rest);
    rest = _mm256_extractf128_ps(x, 1);
  }
  if (count & 2) {
    _mm_storel_pi(reinterpret_cast<__m64*>(target + (count & 4)), rest);
    rest = _mm_movehl_ps(rest, rest);
  }
  if (count & 1) _mm_store_ss(target + (count & 6), rest);
#else
  CT_UNROLL
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) target[lane] = x[lane];
  }
#endif
}

// A vector's worth of bytes or 16-bit words, each in a lane of its own.
template <class Stored>
CT_INLINE BitsVec load_unsigned(const Stored* source) {
#if defined(CT_AVX2)
  // GCC would convert each half apart.
  const auto* bits = reinterpret_cast<const __m128i*>(source);
  return bit_cast<BitsVec>(sizeof(Stored) == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(bits))
                                               : _mm256_cvtepu16_epi32(_mm_loadu_si128(bits)));
#elif defined(CT_AVX512)
  if constexpr (sizeof(Stored) == 1) {
    return bit_cast<BitsVec>(_mm512_maskz_cvtepu8_epi32(
        0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
  }
  return bit_cast<BitsVec>(_mm512_maskz_cvtepu16_epi32(
      0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source))));
#else
  typedef Stored Narrow __attribute__((vector_size(kLanes * sizeof(Stored))));
  Narrow stored;
  __builtin_memcpy(&stored, source, sizeof stored);
  return __builtin_convertvector(stored, BitsVec);
#endif
}

// Each lane must fit.
template <class Stored>
CT_INLINE void store_unsigned(Stored* target, BitsVec x) {
#if defined(CT_AVX2)
  const __m256i both = bit_cast<__m256i>(x);
  const __m128i words =
      _mm_packus_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
  auto* bits = reinterpret_cast<__m128i*>(target);
  sizeof(Stored) == 1 ? _mm_storel_epi64(bits, _mm_packus_epi16(words, words))
                      : _mm_storeu_si128(bits, words);
#elif defined(CT_AVX512)
  const __m512i words = bit_cast<__m512i>(x);
  if constexpr (sizeof(Stored) == 1) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target), _mm512_maskz_cvtepi32_epi8(0xffff, words));
  } else {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target),
                        _mm512_maskz_cvtepi32_epi16(0xffff, words));
  }
#else
  typedef Stored Narrow __attribute__((vector_size(kLanes * sizeof(Stored))));
  const Narrow stored = __builtin_convertvector(x, Narrow);
  __builtin_memcpy(target, &stored, sizeof stored);
#endif
}

// As load, with `filler` in the lanes past `count`.
CT_INLINE Vec load_or(const float* source, i64 count, float filler) {
  if (count >= kLanes) return load(source);
  return lane_numbers() < static_cast<i32>(count) ? load(source, count) : broadcast(filler);
}

// a > b ? a : b, which compilers do not always see to be one instruction.
CT_INLINE Vec first_if_greater(Vec a, Vec b) {
#if defined(CT_AVX512)
  return _mm512_maskz_max_ps(0xffff, a, b);
#elif defined(CT_AVX2)
  return _mm256_max_ps(a, b);
#elif defined(CT_SSE2)
  return _mm_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

template <int kRotation>
CT_INLINE BitsVec rotate_lanes_left(BitsVec x) {
#if defined(CT_AVX2)
  // It has no rotation, but moves whole bytes in one instruction.
  if constexpr (kRotation % 8 == 0) {
    const BitsVec places =
        (BitsVec{0, 1, 2, 3, 0, 1, 2, 3} * 0x04040404u) + rotate_left<kRotation>(0x03020100u);
    return bit_cast<BitsVec>(_mm256_shuffle_epi8(bit_cast<__m256i>(x), bit_cast<__m256i>(places)));
  }
#endif
  return rotate_left<kRotation>(x);
}

// A bit for each lane that is other than zero. A NaN is.
CT_INLINE u32 nonzero_lanes(Vec x) {
#if defined(CT_AVX512)
  return _mm512_cmp_ps_mask(x, Vec{}, _CMP_NEQ_UQ);
#elif defined(CT_AVX2)
  return _mm256_movemask_ps(bit_cast<Vec>(x != 0.0f));
#elif defined(CT_SSE2)
  return _mm_movemask_ps(bit_cast<Vec>(x != 0.0f));
#elif defined(CT_NEON)
  return vaddvq_u32(vbicq_u32(uint32x4_t{1, 2, 4, 8}, vceqzq_f32(x)));
#else
  u32 bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= u32{x[lane] != 0.0f} << lane;
  return bits;
#endif
}

CT_INLINE bool has_nonzero(Vec x) { return nonzero_lanes(x) != 0; }

// Lane i of the result is lane Pattern::source(i) of a followed by b.
template <class Pattern, int... kLane>
CT_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(kLane)...);
#else
  return __builtin_shuffle(a, b, IntVec{Pattern::source(kLane)...});
#endif
}
template <class Pattern>
CT_INLINE Vec shuffle(Vec a, Vec b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes>{});
}

template <int kDistance>
struct SwapLanes {
  static constexpr int source(int lane) { return lane ^ kDistance; }
};

// Combines all the lanes pairwise, and leaves the result in each of them.
template <int kDistance = kLanes / 2, class Combine>
CT_INLINE Vec fold_lanes(Vec x, Combine combine) {
  x = combine(x, shuffle<SwapLanes<kDistance>>(x, x));
  if constexpr (kDistance > 1) x = fold_lanes<kDistance / 2>(x, combine);
  return x;
}

CT_INLINE float sum_lanes(Vec x) {
  return fold_lanes(x, [](Vec a, Vec b) { return a + b; })[0];
}

// Within each group of kGroup lanes, alternates runs of kRun lanes from one half of a and of b.
template <int kGroup, int kRun, int kHalf>
struct Interleave {
  static constexpr int source(int lane) {
    const int run = lane % kGroup / kRun;
    return run % 2 * kLanes + lane / kGroup * kGroup + kHalf * kGroup / 2 + run / 2 * kRun +
           lane % kRun;
  }
};

template <int kGroup, int kRun>
CT_INLINE void interleave(Vec& a, Vec& b) {
  const Vec low = shuffle<Interleave<kGroup, kRun, 0>>(a, b);
  b = shuffle<Interleave<kGroup, kRun, 1>>(a, b);
  a = low;
}

// Transposes each 4 × 4 block of four rows.
CT_INLINE void transpose_quads(Vec* rows) {
  interleave<4, 1>(rows[0], rows[1]);
  interleave<4, 1>(rows[2], rows[3]);
  interleave<4, 2>(rows[0], rows[2]);
  interleave<4, 2>(rows[1], rows[3]);
  std::swap(rows[1], rows[2]);
}

// Each four lanes from a place of their own, `stride` floats after the one before.
CT_INLINE Vec load_quads(const float* source, i64 stride) {
#if defined(CT_AVX512)
  Vec x = _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(source));
  CT_UNROLL
  for (int quad = 1; quad < 4; ++quad) {
    x = _mm512_mask_broadcast_f32x4(x, 15 << 4 * quad, _mm_loadu_ps(source + quad * stride));
  }
  return x;
#elif defined(CT_AVX2)
  return _mm256_loadu2_m128(source + stride, source);
#else
  Vec x = load(source, 4);
  for (int lane = 4; lane < kLanes; ++lane) x[lane] = source[lane / 4 * stride + lane % 4];
  return x;
#endif
}

// Transposes a square of kLanes rows: first each 4 × 4 block, which is cheap, and then the blocks.
template <int kBlock = 1>
CT_INLINE void transpose(Vec (&rows)[kLanes]) {
  if constexpr (kBlock == 1) {
    CT_UNROLL
    for (int i = 0; i < kLanes; i += 4) transpose_quads(rows + i);
    transpose<4>(rows);
  } else if constexpr (kBlock < kLanes) {
    CT_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (!(i & kBlock)) interleave<2 * kBlock, kBlock>(rows[i], rows[i | kBlock]);
    }
    transpose<2 * kBlock>(rows);
  }
}

}  // namespace ct::cpu

template <>
struct ct::Lanes<ct::cpu::Vec> {
  using Int = cpu::IntVec;
  using Bits = cpu::BitsVec;
  static CT_INLINE cpu::Vec splat(float x) { return cpu::broadcast(x); }
  static CT_INLINE Int truncate(cpu::Vec x) { return __builtin_convertvector(x, Int); }
  static CT_INLINE cpu::Vec from_int(Int x) { return __builtin_convertvector(x, cpu::Vec); }
  static CT_INLINE cpu::Vec multiply_add(cpu::Vec a, cpu::Vec b, cpu::Vec c) {
    return cpu::multiply_add(a, b, c);
  }
  static CT_INLINE cpu::Vec sqrt(cpu::Vec x) { return cpu::square_root(x); }
  template <class Rare, class... Operands>
  static CT_INLINE cpu::Vec patch(Int mask, cpu::Vec result, Rare rare, Operands... operands) {
    if (__builtin_expect(cpu::first_true(mask) == cpu::kLanes, 1)) return result;
    for (int lane = 0; lane < cpu::kLanes; ++lane) {
      if (mask[lane]) result[lane] = rare(operands[lane]...);
    }
    return result;
  }
};

namespace ct::cpu {

// A vector's worth of 16-bit floats.
template <DType kDType>
CT_INLINE Vec load_halves(const u16* source) {
  if constexpr (kDType == DType::float16) {
#if defined(CT_AVX512)
    return _mm512_maskz_cvtph_ps(0xffff,
                                 _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source)));
#elif defined(CT_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
#elif defined(CT_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
#endif
  }
  return to_register<Vec>(kDType, load_unsigned(source));
}

template <DType kDType>
CT_INLINE void store_halves(u16* target, Vec x) {
  if constexpr (kDType == DType::float16) {
#if defined(CT_AVX512)
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(target),
                               _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(CT_AVX2)
    return _mm_storeu_si128(reinterpret_cast<__m128i*>(target),
                            _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(CT_NEON)
    return vst1_u16(target, vreinterpret_u16_f16(vcvt_f16_f32(x)));
#endif
  }
  store_unsigned(target, from_register(kDType, x));
}

}  // namespace ct::cpu
