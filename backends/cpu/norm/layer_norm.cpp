// Layer normalisation and RMSNorm along each row of (rows, columns). Threads take whole rows, and
// each sums its own share of the gradients at the scale and the shift.
#include "cpu/epilogue.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

CT_INLINE Vec scale_at(const LayerNormArgs& norm, i64 i, i64 count) {
  return norm.scale ? load(norm.scale + i, count) : broadcast(1.0f);
}

template <DType kDType>
void normalise(const LayerNormArgs norm, Range rows) {
  const i64 size = norm.columns;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    // Distances from the first element stay small when the mean is large.
    const Vec pivot = norm.centres ? broadcast(load_real<kDType>(norm.x, row * size, 1)[0]) : Vec{};
    const auto distance = [&](i64 i, i64 count) CT_LAMBDA {
      return keep_first(load_real<kDType>(norm.x, row * size + i, count) - pivot, count);
    };
    const Vec mean = norm.centres ? sum_across(sum_vectors(size, distance)) / float(size) : Vec{};
    const Vec squares = sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
      const Vec deviation = keep_first(distance(i, count) - mean, count);
      return deviation * deviation;
    });
    const float inverse = 1.0f / __builtin_sqrtf(sum_lanes(squares) / size + norm.epsilon);
    norm.statistics[2 * row] = pivot[0] + mean[0];
    norm.statistics[2 * row + 1] = inverse;
    for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
      Vec y = (distance(i, count) - mean) * inverse * scale_at(norm, i, count);
      if (norm.shift) y += load(norm.shift + i, count);
      const i64 at = row * size + i;
      store_real<kDType>(norm.y, at, finish<kDType>(norm.epilogue, y, at, i, count), count);
    });
  }
}

// `sums` holds the two gradients, each `pitch` long. It is null if they are not wanted.
template <DType kDType>
void differentiate(const LayerNormArgs norm, Range rows, float* sums, i64 pitch) {
  const i64 size = norm.columns;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const float mean = norm.statistics[2 * row], inverse = norm.statistics[2 * row + 1];
    const auto normal = [&](i64 i, i64 count) CT_LAMBDA {
      return keep_first((load_real<kDType>(norm.x, row * size + i, count) - mean) * inverse, count);
    };
    Vec total{};
    const Vec products = sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
      const Vec g = load_real<kDType>(norm.y, row * size + i, count), n = normal(i, count);
      if (sums) {
        store(sums + i, multiply_add(g, n, load(sums + i)));
        store(sums + pitch + i, load(sums + pitch + i) + g);
      }
      total += g * scale_at(norm, i, count);
      return g * scale_at(norm, i, count) * n;
    });
    const Vec level = norm.centres ? sum_across(total) / float(size) : Vec{};
    const Vec along = sum_across(products) / float(size);
    for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
      const i64 at = row * size + i;
      const Vec g = load_real<kDType>(norm.y, at, count) * scale_at(norm, i, count);
      const Vec x = (g - level - normal(i, count) * along) * inverse;
      store_real<kDType>(norm.x_gradient, at, finish<kDType>(norm.epilogue, x, at, i, count),
                         count);
    });
  }
}

void declare_rows(const LayerNormArgs& norm, Range rows, bool is_backward, Footprint& footprint) {
  const Range elements = rows * norm.columns;
  footprint.reads(array_of(norm.x, norm.dtype), elements);
  footprint.reads(norm.scale, norm.columns);
  footprint.reads(norm.shift, norm.columns);
  declare_reads(footprint, norm.epilogue, elements, norm.columns, norm.dtype);
  footprint.writes(array_of(is_backward ? norm.x_gradient : norm.y, norm.dtype), elements);
  if (!is_backward) return footprint.writes(norm.statistics, rows * 2);
  footprint.reads(norm.statistics, rows * 2);
  footprint.reads(array_of(norm.y, norm.dtype), elements);
}

i64 cycles_of(const LayerNormArgs& norm) {
  return norm.rows * (20 + divide_up(norm.columns, kLanes) * 8);
}

}  // namespace

void prepare_layer_norm(const LayerNormArgs& norm, Builder& builder) {
  const auto work = with_dtype(norm.dtype, [](auto dtype) { return &normalise<dtype>; });
  builder.split_rows(
      norm.rows, cycles_of(norm), [=](Range rows, float*) { work(norm, rows); },
      [&](Range rows, Footprint& footprint) { declare_rows(norm, rows, false, footprint); });
}

void prepare_layer_norm_backward(const LayerNormArgs& norm, Builder& builder) {
  constexpr i64 kRowsPerSum = 256;  // which keeps rounding errors small
  const auto work = with_dtype(norm.dtype, [](auto dtype) { return &differentiate<dtype>; });
  const i64 parts = builder.threads_to_follow(cycles_of(norm), norm.rows);
  const i64 pitch = round_up(norm.columns, kCacheLineFloats),
            floats = norm.scale_gradient ? 2 * pitch : 0;
  const SharedScratch totals = builder.shared_scratch(parts * floats);
  builder.stage(
      parts,
      [=](i64 part, float* sums) {
        const Range rows = part_of(norm.rows, parts, part);
        if (!floats) return work(norm, rows, nullptr, 0);
        float* total = totals.data() + part * floats;
        fill_run(total, Vec{}, floats);
        for (i64 first = rows.begin; first < rows.end; first += kRowsPerSum) {
          fill_run(sums, Vec{}, floats);
          work(norm, {first, std::min(first + kRowsPerSum, rows.end)}, sums, pitch);
          for (i64 i = 0; i < floats; i += kLanes)
            store(total + i, load(total + i) + load(sums + i));
        }
      },
      floats,
      [&](i64 part, Footprint& footprint) {
        declare_rows(norm, part_of(norm.rows, parts, part), true, footprint);
        footprint.writes(totals, Range{part, part + 1} * floats);
      });
  if (!floats) return;
  builder.stage(
      1,
      [=](i64, float*) {
        for (const int which : {0, 1}) {
          for_each_vector(norm.columns, [&](i64 i, i64 count) CT_LAMBDA {
            Vec sum{};
            for (i64 part = 0; part < parts; ++part)
              sum += load(totals.data() + part * floats + which * pitch + i);
            store((which ? norm.shift_gradient : norm.scale_gradient) + i, sum, count);
          });
        }
      },
      0,
      [&](i64, Footprint& footprint) {
        footprint.reads(totals, {0, parts * floats});
        footprint.writes(norm.scale_gradient, norm.columns);
        footprint.writes(norm.shift_gradient, norm.columns);
      });
}

}  // namespace ct::cpu
