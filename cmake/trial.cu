// Shows whether a compiler can build for a target, in a fraction of the real kernels' time.
#include "device.hpp"

// Earlier releases know these names, but not all of the hardware's hazards.
#if defined(__GFX11__) && __clang_major__ < 17
#error "gfx11 needs clang 17 or later."
#endif

CT_KERNEL(trial, 64, ct::u64) {
  ct::device::barrier();
  *reinterpret_cast<float*>(p) = ct::device::shuffle_xor(ct::device::thread_index(), 1, 32);
}
