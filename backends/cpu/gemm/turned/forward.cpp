// sums (units, samples) = weights (units, inputs) · samples (inputs, samples), a panel at a time.
// The weights stream past once, and the transposed samples stay in the first-level cache.
#include "cpu/gemm/strip.hpp"
#include "cpu/gemm/turned/products.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

// Without a fused multiply-add, four would leave no register for the product.
constexpr int kSampleVectors = kLanes == 4 && kVectorRegisters == 16 ? 2 : 4;
constexpr i64 kSampleFloats = kUpdateVectors * kLanes * kSampleVectors * kLanes;

struct Sweep {
  const float* weights;  // (units, depth)
  i64 weights_pitch;
  i64 depth;
  const float* samples;  // (depth, the kernel's vectors)

  // Each is (units, the kernel's vectors). The first two are optional.
  const float* start;    // the sums go on from these
  const float* earlier;  // and these are added at the end
  float* sums;

  // Where the next sweep's samples start. They are asked for between the tiles.
  const float* const* upcoming;
  i64 upcoming_count;
};

template <int kHeight, int kVectors>
CT_INLINE void multiply_units(const Sweep& sweep, i64 unit) {
  constexpr i64 kWidth = kVectors * kLanes;
  Vec sums[kHeight][kVectors] = {};
  const auto for_each_sum = [&](auto body) CT_LAMBDA {
    CT_UNROLL
    for (int row = 0; row < kHeight; ++row) {
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) body(sums[row][v], (unit + row) * kWidth + v * kLanes);
    }
  };
  if (sweep.start) for_each_sum([&](Vec& sum, i64 i) CT_LAMBDA { sum = load(sweep.start + i); });
  const i64 pitch = sweep.weights_pitch;
  const float* weights = sweep.weights + unit * pitch;
  const float* samples = sweep.samples;
  const float* const end = weights + sweep.depth;
  _Pragma("GCC unroll 2") for (; weights != end; ++weights, samples += kWidth) {
    // Only the shorter side fits in the registers that the sums leave.
    if constexpr (kHeight < kVectors) {
      Vec down[kHeight];
      CT_UNROLL
      for (int row = 0; row < kHeight; ++row) down[row] = broadcast(weights[row * pitch]);
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec x = load(samples + v * kLanes);
        CT_UNROLL
        for (int row = 0; row < kHeight; ++row) {
          sums[row][v] = multiply_add(x, down[row], sums[row][v]);
        }
      }
    } else {
      Vec across[kVectors];
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) across[v] = load(samples + v * kLanes);
      CT_UNROLL
      for (int row = 0; row < kHeight; ++row) {
        const Vec weight = broadcast(weights[row * pitch]);
        CT_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = multiply_add(across[v], weight, sums[row][v]);
        }
      }
    }
  }
  if (sweep.earlier) {
    for_each_sum([&](Vec& sum, i64 i) CT_LAMBDA { sum += load(sweep.earlier + i); });
  }
  for_each_sum([&](Vec& sum, i64 i) CT_LAMBDA { store(sweep.sums + i, sum); });
}

template <int kVectors>
void multiply(const Sweep& given, i64 units) {
  constexpr int kHeight = most_rows(kVectors);
  const Sweep sweep = given;
  i64 unit = 0;
  for (i64 asked = 0; unit + kHeight <= units; unit += kHeight) {
    if (asked < sweep.upcoming_count) {
      prefetch_run(sweep.upcoming[asked++], kUpdateVectors * kLanes + kCacheLineFloats);
    }
    multiply_units<kHeight, kVectors>(sweep, unit);
  }
  for (; unit + 2 <= units; unit += 2) multiply_units<2, kVectors>(sweep, unit);
  if (unit < units) multiply_units<1, kVectors>(sweep, unit);
}

constexpr void (*kKernels[])(const Sweep&, i64) = {multiply<1>, multiply<2>, multiply<3>,
                                                   multiply<4>};

// target[i][row] = rows[row][i], with zeros to the end of the last vector.
void turn_samples(const float* const* rows, i64 count, i64 depth, float* target) {
  const i64 pitch = round_up(count, kLanes);
  for (i64 first = 0; first < count; first += kLanes) {
    transpose_rows([=](int row) CT_LAMBDA { return rows[first + row]; },
                   std::min<i64>(kLanes, count - first), depth, target + first, pitch, kLanes);
  }
}

i64 sums_floats(const Region& region) {
  return round_up(region.columns.size(), kLanes) * round_up(region.rows.size(), kLanes);
}

}  // namespace

i64 turned_forward_floats(const Region& region) {
  return kSampleFloats + 2 * sums_floats(region) + kLanes * round_up(region.columns.size(), kLanes);
}

void multiply_turned(const GemmArgs& g, const Plan& plan, const Region& region,
                     const TurnedWeights& weights, const Destination& results, float* scratch) {
  const i64 count = region.rows.size(), units = region.columns.size();
  float* const running = scratch + kSampleFloats;
  float* const earlier = running + sums_floats(region);
  const EvenCuts groups(divide_up(count, kLanes), kSampleVectors);
  const auto samples_of = [&](i64 group) {
    return Range{groups.begin(group) * kLanes, std::min(groups.begin(group + 1) * kLanes, count)};
  };
  const Strip a = Strip::of_a(g);
  const float* rows[kMostTurnedSamples];
  for (i64 row = 0; row < count; ++row) {
    rows[row] = a.at(region.rows.begin + row, region.steps.begin);
    // Asked for together, the samples' pages are looked up side by side.
    prefetch_run(rows[row], kUpdateVectors * kLanes + kCacheLineFloats);
    prefetch_run(rows[row] + region.steps.size() - 1, 1);
  }
  const TurnedWeights::Panel* panel = weights.panel_holding(region.steps.begin);
  // A stretch is what a tile would sum before it adds the earlier sums.
  for (i64 first = region.steps.begin; first < region.steps.end; first += plan.block_depth) {
    const i64 stretch_end = std::min(first + plan.block_depth, region.steps.end);
    for (i64 step = first, end; step < stretch_end; step = end) {
      if (step == panel->inputs.end) ++panel;
      end = std::min(panel->inputs.end, stretch_end);
      const bool ends_stretch = end == stretch_end, is_last = end == region.steps.end;
      const float* lines = weights.memory + panel->offset + region.columns.begin * panel->width;
      for (i64 group = 0; group < groups.count(); ++group) {
        const Range samples = samples_of(group);
        const i64 offset = samples.begin * units;
        turn_samples(rows + samples.begin, samples.size(), end - step, scratch);
        for (i64 row = samples.begin; row < samples.end; ++row) rows[row] += end - step;
        kKernels[groups.size(group) - 1](
            {lines + (step - panel->inputs.begin), panel->width, end - step, scratch,
             step == first ? nullptr : running + offset,
             ends_stretch && first > region.steps.begin ? earlier + offset : nullptr,
             (ends_stretch && !is_last ? earlier : running) + offset, rows + samples.begin,
             is_last ? 0 : samples.size()},
            units);
      }
    }
  }
  for (i64 group = 0; group < groups.count(); ++group) {
    const Range samples = samples_of(group);
    results.finish_transposed(running + samples.begin * units,
                              {region.rows.begin + samples.begin, region.rows.begin + samples.end},
                              region.columns, earlier + sums_floats(region));
  }
}

}  // namespace ct::cpu::gemm
