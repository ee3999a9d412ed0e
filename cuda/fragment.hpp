// NVIDIA's tensor core instructions. mma.hpp explains the fragment that they serve.
#pragma once

#include "arithmetic.hpp"
#include "mma.hpp"

// The entry points of each dtype exist only where these are 1.
#define CT_MATRIX_FLOAT16 (__CUDA_ARCH__ >= 750)
#define CT_MATRIX_BFLOAT16 (__CUDA_ARCH__ >= 800)

#if CT_MATRIX_FLOAT16
namespace ct::device {

struct MmaInstructions {
  static constexpr bool kHasK16 = __CUDA_ARCH__ >= 800;
  // The buffers that a GEMM keeps in shared memory. With two, it fills them by `copy_async`.
  static constexpr int kStages = kHasK16 ? 2 : 1;
  static CT_INLINE bool copies_async() { return kStages > 1; }

  // Starts to copy `bytes`, and to fill the rest of 16 with zeros.
  static CT_INLINE void copy_async(u16* target, const u16* source, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(target)), "l"(source), "r"(bytes)
                 : "memory");
#endif
  }

  // For this thread's own. Others may read them after a barrier.
  static CT_INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  }

  template <bool kTransposed>
  static CT_INLINE void ldmatrix_x4(u32* words, const u16* row) {
#define CT_LDMATRIX(suffix)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])             \
               : "r"(shared_address(row))                                                   \
               : "memory")
    if (kTransposed) {
      CT_LDMATRIX(".trans");
    } else {
      CT_LDMATRIX("");
    }
#undef CT_LDMATRIX
  }

  static CT_INLINE void mma_m16n8k16(DType dtype, float* c, const u32* a, const u32* b) {
#define CT_MMA(type)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if (dtype == DType::bfloat16) {
      CT_MMA("bf16");
    } else {
      CT_MMA("f16");
    }
#undef CT_MMA
  }

  static CT_INLINE void mma_m16n8k8(float* c, const u32* a, u32 b) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(b));
  }

 private:
  static CT_INLINE u32 shared_address(const void* address) {
    return static_cast<u32>(__cvta_generic_to_shared(address));
  }
};

using Fragment = MmaFragment<MmaInstructions>;

}  // namespace ct::device
#endif
