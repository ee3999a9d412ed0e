#include "cpu/gemm/pack.hpp"

#include <cstring>

#include "cpu/gemm/narrow.hpp"
#include "cpu/gemm/runs.hpp"

namespace ct::cpu::gemm {
namespace {

void pack_rows(const GemmArgs& g, const Plan& plan, const float* b, i64 k_count, Range panels,
               float* packed) {
  const i64 stride = g.b_strides.row;
  const i64 panel_floats = packed_panel_floats(plan);
  for (i64 first = 0; first < k_count; first += kRunsAhead) {
    const i64 rows = std::min(kRunsAhead, k_count - first);
    for (i64 panel = panels.begin; panel < panels.end; ++panel) {
      const Range columns = columns_of(plan, panel);
      const i64 width = round_up(columns.size(), kLanes);
      const float* source = b + first * stride + columns.begin;
      float* target = packed + (panel - panels.begin) * panel_floats + first * width;
      for (i64 row = 0; row < rows; ++row, source += stride, target += width) {
        prefetch_run(source + kRunsAhead * stride, kMaxWidth);
        if (columns.size() == kMaxWidth) {
          CT_UNROLL
          for (int i = 0; i < kMaxWidth; i += kLanes) store(target + i, load(source + i));
        } else {
          for (i64 i = 0; i < width; i += kLanes) {
            store(target + i, load(source + i, columns.size() - i));
          }
        }
      }
    }
  }
}

void pack_one_vector(const float* source, i64 stride, i64 k_count, i64 columns, float* target) {
  for (i64 row = 0; row < k_count; ++row) {
    store(target + row * kLanes, load(source + row * stride, columns));
  }
}

void pack_strided(const float* source, MatrixStrides strides, i64 k_count, i64 columns,
                  float* target, i64 width) {
  for (i64 row = 0; row < k_count; ++row) {
    for (i64 column = 0; column < width; ++column) {
      target[row * width + column] =
          column < columns ? source[row * strides.row + column * strides.column] : 0.0f;
    }
  }
}

}  // namespace

void pack_a(const GemmArgs& g, const Plan& plan, Range bands, float* packed) {
  constexpr i64 kBandsAtOnce = 32;
  constexpr size_t kFourFloats = 4 * sizeof(float);
  static_assert(kMaxHeight <= 8);
  const i64 stride = g.a_strides.column;
  const i64 k = g.k;
  const i64 band_floats = packed_band_floats(plan, k);
  const EvenCuts cuts = plan.bands;
  for (i64 first = bands.begin; first < bands.end; first += kBandsAtOnce) {
    const i64 end = std::min(first + kBandsAtOnce, bands.end);
    for (i64 step = 0; step < k; step += kRunsAhead) {
      const i64 steps = std::min(kRunsAhead, k - step);
      for (i64 band = first; band < end; ++band) {
        const i64 height = cuts.size(band);
        const float* source = g.a + step * stride + cuts.begin(band);
        float* target = packed + band * band_floats + step * height;
        prefetch_run(target + kRunsAhead * height, kRunsAhead * kMaxHeight);
        for (i64 i = 0; i < steps; ++i, source += stride, target += height) {
          prefetch_run(source + kRunsAhead * stride, 1);
          std::memcpy(target, source, kFourFloats);
          std::memcpy(target + height - 4, source + height - 4, kFourFloats);
        }
      }
    }
  }
}

void copy_strip(const Plan& plan, const Strip& source, i64 rows, i64 k_count, float* strip) {
  copy_runs({source.first, source.steps, k_count, rows}, strip, strip_stride(plan));
}

void pack_b(const GemmArgs& g, const Plan& plan, const float* b, i64 k_count, Range panels,
            float* packed) {
  if (g.b_strides.column == 1 && g.n < kLanes) {
    return pack_one_vector(b, g.b_strides.row, k_count, g.n, packed);
  }
  if (g.b_strides.column == 1) return pack_rows(g, plan, b, k_count, panels, packed);
  for (i64 panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = columns_of(plan, panel);
    const float* source = b + columns.begin * g.b_strides.column;
    float* target = packed + (panel - panels.begin) * packed_panel_floats(plan);
    const i64 width = round_up(columns.size(), kLanes);
    if (g.b_strides.row == 1) {
      for (i64 i = 0; i < width; i += kLanes) {
        transpose_strip(source + i * g.b_strides.column, g.b_strides.column,
                        std::min<i64>(kLanes, columns.size() - i), k_count, target + i, width,
                        kLanes);
      }
    } else {
      pack_strided(source, g.b_strides, k_count, columns.size(), target, width);
    }
  }
}

void pack_columns(const float* b, MatrixStrides strides, i64 k_count, i64 columns, float* packed) {
  // transpose_strip would take its slow edge for every square, and double a small GEMM's time.
  if (strides.column == 1 && columns > 1) {
    for (i64 row = 0; row < k_count; row += kLanes) {
      const i64 rows = std::min<i64>(kLanes, k_count - row);
      Vec square[kLanes];
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        square[i] = i < rows ? load(b + (row + i) * strides.row, columns) : Vec{};
      }
      transpose(square);
      CT_UNROLL
      for (int i = 0; i < kMaxNarrowColumns; ++i) {
        if (i < columns) store(packed + i * k_count + row, square[i], rows);
      }
    }
    return;
  }
  for (i64 column = 0; column < columns; ++column, b += strides.column, packed += k_count) {
    if (strides.row == 1) {
      copy_run(packed, b, k_count);
    } else {
      for (i64 row = 0; row < k_count; ++row) packed[row] = b[row * strides.row];
    }
  }
}

}  // namespace ct::cpu::gemm
