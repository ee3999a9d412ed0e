// Copies short runs of floats that lie far apart.
#pragma once

#include "cpu/gemm/strip.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {

// Short runs at a long stride defeat the processor's own prefetcher.
constexpr i64 kRunsAhead = 8;

struct Runs {
  const float* first;
  Axis axis;
  i64 count;
  i64 length;

  const float* operator[](i64 run) const { return first + axis.offset(run); }
};

// target[run][i] = source[run][i], with zeros to the end of the last vector.
CT_INLINE void copy_runs(const Runs source, float* target, i64 pitch) {
  for (i64 run = 0; run < source.count; ++run, target += pitch) {
    if (run + kRunsAhead < source.count) prefetch_run(source[run + kRunsAhead], source.length);
    const float* from = source[run];
    for_each_vector(source.length,
                    [&](i64 i, i64 count) CT_LAMBDA { store(target + i, load(from + i, count)); });
  }
}

}  // namespace ct::cpu::gemm
