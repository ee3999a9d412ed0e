// y = x sin x and its gradient, and kernels with the mistakes that users make.
#include "crosstrain/kernel.hpp"

using namespace ct::device;

constexpr int kThreads = 64;

struct Arrays {
  const float* gradient;
  const float* x;
  float* result;
  ct::i64 size;
};

CT_KERNEL(wave_forward, kThreads, Arrays) {
  const ct::i64 i = block_x() * kThreads + thread_index();
  if (i >= p.size) return;
  const float x = load(p.x + i);
  store(p.result + i, x * ct::maths::shifted_sine(x, 0));
}

struct Slopes {
  float of[kThreads];
};

// Each slope goes to another lane and comes back through shared memory, to use all that a block
// has.
CT_KERNEL(wave_backward, kThreads, Arrays) {
  const ct::i64 i = block_x() * kThreads + thread_index();
  const float x = i < p.size ? load(p.x + i) : 0;
  const float slope = ct::maths::shifted_sine(x, 0) + x * ct::maths::shifted_sine(x, 1);
  const float neighbours = shuffle_xor(slope, 1, kWaveSize);
  store_shared(&shared<Slopes>().of[thread_index() ^ 1], neighbours);
  barrier();
  if (i >= p.size) return;
  store(p.result + i, load(p.gradient + i) * load_shared(&shared<Slopes>().of[thread_index()]));
}

CT_KERNEL(half_reach_the_barrier, kThreads, Arrays) {
  if (thread_index() % 2) barrier();
}
