// The kernels that end a step: the optimizer's update and the metric and counter update.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

// The parameters have a range of blocks each, and a thread updates four elements.
CT_INLINE void ct_update(const UpdateParameters& p, u32 block) {
  int number = p.update.count - 1;
  CT_ROLLED while (p.first_blocks[number] > block)-- number;
  const Parameter& parameter = p.update.parameters[number];
  const bool wide = p.wide >> number & 1;
  const i64 begin = i64{block - p.first_blocks[number]} * kUpdatesPerBlock;
  const i64 end = lesser(begin + kUpdatesPerBlock, parameter.size);
  const i64 first = begin + device::thread_index() * (wide ? 4 : 1);
  if (first >= end) return;

  const UpdateRule& rule = p.update.rule;
  const StepSizes sizes = load_step_sizes(rule);
  const Trained array{parameter.value, parameter.first_moment, parameter.second_moment};
  const float scale = p.update.gradient_scale ? device::load(p.update.gradient_scale) : 1.0f;
  const auto update = [&](i64 index, auto gradient) {
    constexpr int kWidth = sizeof gradient / sizeof(float);
    const auto loaded = load_epilogue_operands<kWidth>(rule, array, index);
    CT_EACH(i, kWidth) gradient[i] *= scale;
    const auto value =
        scale == 0.0f ? loaded.vectors[0] : train(rule, sizes, array, index, loaded, gradient);
    if (parameter.narrow.data) {
      store_real(static_cast<Real*>(parameter.narrow.data), dtype_at<8>(parameter.narrow.dtype),
                 index, value);
    }
  };
  if (wide) return update(first, load_vector<4>(parameter.gradient + first));
  CT_ROLLED for (i64 i = first; i < end; i += kBlockThreads)
      update(i, load_vector<1>(parameter.gradient + i));
}

// A block sums each total, in its first wave. Block 0 also moves the counters.
CT_INLINE void ct_update_metrics(const MetricUpdateParameters& p, u32 block) {
  static_assert(kMetricUpdateThreads >= device::kWaveSize &&
                device::kWaveSize >= kMaxMetricUpdates);
  const int thread = device::thread_index();
  if (thread >= device::kWaveSize) return;
  if (block == 0 && thread < p.update_metrics.counter_count) {
    const Counter& counter = p.update_metrics.counters[thread];
    device::store(counter.value, device::load(counter.value) + counter.increment);
  }
  if (i32(block) >= p.update_metrics.total_count) return;

  const Total& total = p.update_metrics.totals[block];
  double sum = 0;
  for (int i = thread; i < total.size; i += device::kWaveSize)
    sum += device::load(total.values + i);
  CT_ROLLED for (int mask = 1; mask < lesser(total.size, device::kWaveSize); mask *= 2) {
    sum += bit_cast<double>(shuffled(bit_cast<Vector<2>>(sum), mask));
  }
  if (thread == 0) device::store(total.total, device::load(total.total) + sum * total.scale);
}

}  // namespace ct::kernels

CT_ENTRY(ct_update, 256, UpdateParameters)
CT_ENTRY(ct_update_metrics, 64, MetricUpdateParameters)
