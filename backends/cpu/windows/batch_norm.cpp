// Batch normalisation and its gradient, each in two passes over the rows: one for two sums per
// channel, and one for the result. Between them a small stage turns the sums into coefficients.
#include <cmath>
#include <numeric>

#include "cpu/epilogue.hpp"

namespace ct::cpu {
namespace {

// Sums start afresh this often, which keeps their rounding error small.
constexpr i64 kRunRows = 32;

struct Layout {
  i64 parts;
  i64 pitch;
  SharedScratch sums;          // (parts, 2, pitch)
  SharedScratch coefficients;  // (3, pitch)

  Layout(const BatchNormArgs& norm, Builder& builder)
      : parts(builder.threads_for(norm.rows * norm.channels / 4, norm.rows)),
        pitch(round_up(norm.channels, 2 * kCacheLineFloats)) {
    if (parts > 1) parts = std::clamp(norm.rows / 1024, parts, 8 * parts) / parts * parts;
    sums = builder.shared_scratch(parts * 2 * pitch);
    coefficients = builder.shared_scratch(3 * pitch);
  }
};

// The mean, less the first row, and the summed squared deviations. Each run is summed about its
// own first row, and then merged by Chan's formula.
void measure(const BatchNormArgs norm, Range rows, float* means, float* squares) {
  for (i64 first = rows.begin; first < rows.end; first += kRunRows) {
    const i64 run = std::min(kRunRows, rows.end - first);
    const float seen = first - rows.begin;
    const float share = run / (seen + run);
    const float inverse = 1.0f / run;
    for (i64 c = 0; c < norm.channels; c += kLanes) {
      const i64 count = norm.channels - c;
      const float* x = norm.x + first * norm.channels + c;
      const Vec pivot = load(x, count);
      Vec sum{}, square{};
      for (i64 row = 0; row < run; ++row, x += norm.channels) {
        const Vec deviation = load(x, count) - pivot;
        sum += deviation;
        square = multiply_add(deviation, deviation, square);
      }
      const Vec mean = seen > 0 ? load(means + c) : Vec{};
      const Vec step = pivot - load(norm.x + c, count) + sum * inverse - mean;
      store(means + c, mean + step * share);
      store(squares + c, (seen > 0 ? load(squares + c) : Vec{}) +
                             (square - sum * sum * inverse + step * step * (seen * share)));
    }
  }
}

void settle_statistics(const BatchNormArgs& norm, const Layout& layout) {
  float* coefficients = layout.coefficients.data();
  for (i64 c = 0; c < norm.channels; ++c) {
    double mean = 0, squares = 0;
    for (i64 part = 0; part < layout.parts; ++part) {
      const Range rows = part_of(norm.rows, layout.parts, part);
      const float* sums = layout.sums.data() + part * 2 * layout.pitch + c;
      const double step = sums[0] - mean;
      const double share = static_cast<double>(rows.size()) / rows.end;
      mean += step * share;
      squares += sums[layout.pitch] + step * step * rows.begin * share;
    }
    mean += norm.x[c];
    const double variance = squares < 0 ? 0 : squares / norm.rows;
    const double slope = norm.scale[c] / std::sqrt(variance + norm.epsilon);
    norm.mean[c] = mean;
    norm.variance[c] = variance;
    coefficients[c] = slope;
    coefficients[layout.pitch + c] = norm.shift[c] - (mean - norm.mean[c]) * slope;
  }
}

void normalise(const BatchNormArgs norm, const Layout& layout, Range rows) {
  const float* slopes = layout.coefficients.data();
  const float* offsets = slopes + layout.pitch;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    for (i64 c = 0; c < norm.channels; c += kLanes) {
      const i64 count = norm.channels - c;
      const i64 index = row * norm.channels + c;
      const Vec centred = load(norm.x + index, count) - load(norm.mean + c, count);
      const Vec y = multiply_add(centred, load(slopes + c, count), load(offsets + c, count));
      store(norm.y + index, finish(norm.epilogue, y, index, c, count), count);
    }
  }
}

// Σ g and Σ g (x - mean).
void correlate(const BatchNormArgs norm, Range rows, float* sums, float* products) {
  for (i64 first = rows.begin; first < rows.end; first += kRunRows) {
    const i64 end = std::min(first + kRunRows, rows.end);
    for (i64 c = 0; c < norm.channels; c += kLanes) {
      const i64 count = norm.channels - c;
      const Vec mean = load(norm.mean + c, count);
      Vec sum{}, product{};
      for (i64 row = first; row < end; ++row) {
        const i64 index = row * norm.channels + c;
        const Vec gradient = load(norm.y + index, count);
        sum += gradient;
        product = multiply_add(gradient, load(norm.x + index, count) - mean, product);
      }
      store(sums + c, first > rows.begin ? load(sums + c) + sum : sum);
      store(products + c, first > rows.begin ? load(products + c) + product : product);
    }
  }
}

void settle_gradients(const BatchNormArgs& norm, const Layout& layout) {
  float* coefficients = layout.coefficients.data();
  for (i64 c = 0; c < norm.channels; ++c) {
    double sum = 0, product = 0;
    for (i64 part = 0; part < layout.parts; ++part) {
      const float* sums = layout.sums.data() + part * 2 * layout.pitch + c;
      sum += sums[0];
      product += sums[layout.pitch];
    }
    const double inverse = 1 / std::sqrt(double{norm.variance[c]} + norm.epsilon);
    norm.shift_gradient[c] = sum;
    norm.scale_gradient[c] = product * inverse;
    coefficients[c] = norm.scale[c] * inverse;
    coefficients[layout.pitch + c] = sum / norm.rows;
    coefficients[2 * layout.pitch + c] = product * inverse * inverse / norm.rows;
  }
}

void propagate(const BatchNormArgs norm, const Layout& layout, Range rows) {
  const float* slopes = layout.coefficients.data();
  const float* means = slopes + layout.pitch;
  const float* trends = means + layout.pitch;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    for (i64 c = 0; c < norm.channels; c += kLanes) {
      const i64 count = norm.channels - c;
      const i64 index = row * norm.channels + c;
      const Vec centred = load(norm.x + index, count) - load(norm.mean + c, count);
      const Vec rest =
          load(norm.y + index, count) - load(means + c, count) - centred * load(trends + c, count);
      store(norm.x_gradient + index,
            finish(norm.epilogue, rest * load(slopes + c, count), index, c, count), count);
    }
  }
}

template <class Sum, class Settle, class Apply>
void add_stages(const BatchNormArgs& norm, Builder& builder, Sum sum, Settle settle, Apply apply) {
  const Layout layout(norm, builder);
  builder.reads(norm.x, norm.rows * norm.channels);
  builder.reads(norm.scale, norm.channels);
  declare_reads(builder, norm.epilogue, norm.rows * norm.channels, norm.channels);
  builder.stage(layout.parts, [=](i64 part, float*) {
    float* sums = layout.sums.data() + part * 2 * layout.pitch;
    sum(norm, part_of(norm.rows, layout.parts, part), sums, sums + layout.pitch);
  });
  builder.stage(1, [=](i64, float*) { settle(norm, layout); });
  builder.stage(layout.parts, [=](i64 part, float*) {
    apply(norm, layout, part_of(norm.rows, layout.parts, part));
  });
}

}  // namespace

void prepare_batch_norm(const BatchNormArgs& norm, Builder& builder) {
  builder.reads(norm.shift, norm.channels);
  builder.writes(norm.mean, norm.channels);
  builder.writes(norm.variance, norm.channels);
  builder.writes(norm.y, norm.rows * norm.channels);
  add_stages(norm, builder, measure, settle_statistics, normalise);
}

void prepare_batch_norm_backward(const BatchNormArgs& norm, Builder& builder) {
  builder.reads(norm.mean, norm.channels);
  builder.reads(norm.variance, norm.channels);
  builder.reads(norm.y, norm.rows * norm.channels);
  builder.writes(norm.scale_gradient, norm.channels);
  builder.writes(norm.shift_gradient, norm.channels);
  builder.writes(norm.x_gradient, norm.rows * norm.channels);
  add_stages(norm, builder, correlate, settle_gradients, propagate);
}

}  // namespace ct::cpu
