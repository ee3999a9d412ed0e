// Snake, y = x + sin²(a x) / a, with a learned frequency a for each channel. This one file is
// built for NVIDIA's cards, for AMD's, and for the simulator, which also runs it on the CPU.
#include "crosstrain/kernel.hpp"
// The kernel header comes first.
#include "parameters.hpp"

namespace device = ct::device;

static CT_INLINE float sine(float x) { return ct::maths::shifted_sine(x, 0); }

// A thread for each element.
CT_KERNEL(snake_forward, kThreads, Forward) {
  const ct::i64 i = ct::i64{device::block_x()} * kThreads + device::thread_index();
  if (i >= p.rows * p.channels) return;
  const float x = device::load(p.x + i), a = device::load(p.frequency + i % p.channels);
  const float s = sine(a * x);
  device::store(p.y + i, x + s * s / a);
}

struct WaveSums {
  float of[kThreads / device::kWaveSize];
};

// A block for each channel. It adds in a fixed order, so that a run repeats bit for bit.
CT_KERNEL(snake_backward, kThreads, Backward) {
  const int thread = device::thread_index();
  const ct::i64 channel = device::block_x();
  const float a = device::load(p.frequency + channel);
  float sum = 0;
  for (ct::i64 row = thread; row < p.rows; row += kThreads) {
    const ct::i64 i = row * p.channels + channel;
    const float x = device::load(p.x + i), gradient = device::load(p.gradient + i);
    const float s = sine(a * x), slope = sine(2 * a * x);
    device::store(p.x_gradient + i, gradient * (1 + slope));
    sum += gradient * (x * slope - s * s / a) / a;
  }

  for (int mask = device::kWaveSize / 2; mask > 0; mask /= 2) {
    sum += device::shuffle_xor(sum, mask, device::kWaveSize);
  }
  WaveSums& sums = device::shared<WaveSums>();
  if (thread % device::kWaveSize == 0) {
    device::store_shared(&sums.of[thread / device::kWaveSize], sum);
  }
  device::barrier();
  if (thread != 0) return;
  float total = 0;
  for (const float& each : sums.of) total += device::load_shared(&each);
  device::store(p.frequency_gradient + channel, total);
}
