// Kernels that the compiler gates must refuse.
#include "device.hpp"

namespace device = ct::device;

struct Parameters {
  float* values;
  int count;
};

struct Words {
  float words[128];
};

// Its loop loads one float at a time, and does little with it.
CT_KERNEL(ct_gemm_128x128, 128, Parameters) {
  float* words = device::shared<Words>().words;
  const int thread = device::thread_index();
  float sum = 0;
  CT_ROLLED for (int i = 0; i < p.count; ++i) {
    device::store_shared(words + thread, device::load(p.values + i + thread));
    device::barrier();
    CT_UNROLL for (int j = 0; j < 4; ++j) sum = sum * sum + device::load_shared(words + j);
  }
  device::store(p.values + thread, sum);
}

CT_KERNEL(indexes_an_array, 64, Parameters) {
  float array[1024];
  CT_ROLLED for (int i = 0; i < p.count; ++i) array[i] = device::load(p.values + i);
  device::store(p.values, array[device::thread_index()]);
}
