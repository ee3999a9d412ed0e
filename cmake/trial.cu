// Shows whether a compiler can build for a target, in a fraction of the real kernels' time.
#include "device.hpp"

CT_KERNEL(trial, 64, ct::u64) {
  ct::device::barrier();
  *reinterpret_cast<float*>(p) = ct::device::shuffle_xor(ct::device::thread_index(), 1, 32);
}
