// Terms keep the loaders busy, and Adam the divider. A processor looks too few instructions ahead
// to overlap a whole line of each, so the line before is updated a vector at a time, between the
// terms.
#include "cpu/gemm/sparse_update.hpp"

#include <array>

#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

template <int kVectors, class Update>
void update_with(const Terms& given, const Update& shared, i64 index, i64 stride) {
  const Terms terms = given;
  const Update update = shared;
  alignas(kCacheLineBytes) float waiting[kVectors * kLanes];
  Chunk first{terms, nullptr, nullptr, waiting};
  first.lines = 1;
  multiply_chunk(first, kVectors);
  const float* values = terms.values;
  for (i64 line = 1; line <= terms.lines; ++line, index += stride) {
    Vec sums[kVectors] = {};
    values += terms.pitch;
    u64 mask = line < terms.lines ? terms.masks[line] | terms.unskipped : 0;
    // A vector's update ends an iteration after it begins, when its square root is ready.
    HalfUpdate<Vec> half{};
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      CT_UNROLL
      for (int term = 0; term < 1 + v % 2; ++term) {
        if (__builtin_expect(mask != 0, 1)) add_next_term(mask, values, terms.panel, sums);
      }
      if (v > 0) update.end(half, index + (v - 1) * kLanes, kLanes);
      half = update.begin(in_register(load(waiting + v * kLanes)), index + v * kLanes, kLanes);
    }
    while (mask) add_next_term(mask, values, terms.panel, sums);
    update.end(half, index + (kVectors - 1) * kLanes, kLanes);
    CT_UNROLL
    for (int v = 0; v < kVectors; ++v) store(waiting + v * kLanes, sums[v]);
  }
}

template <class Update, int... kVector>
constexpr auto kernels_of(std::integer_sequence<int, kVector...>) {
  return std::array{update_with<kVector + 1, Update>...};
}

}  // namespace

void update_lines(const Terms& terms, i64 vectors, const UpdateRule& rule, StepSizes sizes,
                  const Trained& trained, i64 index, i64 stride) {
  with_updater(rule, sizes, trained, [&](auto update) {
    static constexpr auto kKernels =
        kernels_of<decltype(update)>(std::make_integer_sequence<int, kUpdateVectors>{});
    kKernels[vectors - 1](terms, update, index, stride);
  });
}

}  // namespace ct::cpu::gemm
