// The one translation unit of a code object.
#include "device.hpp"
// The device header comes first, because it defines CT_INLINE.
#include "kernels/parameters.hpp"

namespace ct::kernels {

CT_INLINE void ct_tally(const TallyArgs& p) {
  const int thread = device::thread_index();
  if (thread < p.total_count) {
    const Total& total = p.totals[thread];
    double sum = 0;
    for (int i = 0; i < total.size; ++i) sum += device::load(total.values + i);
    device::store(total.total, device::load(total.total) + sum * total.scale);
  }
  if (thread < p.counter_count) {
    const Counter& counter = p.counters[thread];
    device::store(counter.value, device::load(counter.value) + counter.increment);
  }
}

}  // namespace ct::kernels

#define CT_ENTRY(name, threads, Parameters) \
  CT_KERNEL(name, threads, ct::Parameters) { ct::kernels::name(p); }
#include "kernels/entries.def"
#undef CT_ENTRY
