// Batch normalisation and its gradient, each in two passes over the rows: one for two sums per
// channel, and one for the result. Between them a small stage turns the sums into coefficients.
//
// Several rows are folded into one line of whole vectors, so that any number of channels streams
// through the same loops. Tasks take parts of the lines.
#include <cmath>
#include <numeric>

#include "cpu/conv/images.hpp"
#include "cpu/conv/prefetch.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu {
namespace {

// Sums start afresh this often, which keeps their rounding error small.
constexpr i64 kRunLines = 32;

struct Lines {
  i64 first;  // the first element
  i64 count;
  i64 fold;  // rows in each
  i64 width;
};

struct Layout {
  static constexpr int kCoefficients = 4;

  i64 fold;
  i64 parts;
  i64 pitch;                   // room for a line
  i64 sum_pitch;               // room for a row
  SharedScratch sums;          // (parts and the leftover rows, 3, sum_pitch)
  SharedScratch coefficients;  // (kCoefficients, pitch)

  Layout(const BatchNormArgs& norm, Builder& builder) {
    constexpr i64 kLeastWidth = 128;
    const i64 to_whole_vectors =
        norm.channels > 4 * kLeastWidth ? 1 : kLanes / std::gcd<i64>(norm.channels, kLanes);
    fold = std::min(norm.rows, round_up(divide_up(kLeastWidth, norm.channels), to_whole_vectors));
    parts = task_count(builder, norm.rows * norm.channels / 4, norm.rows / fold);
    pitch = round_up(fold * norm.channels, kCacheLineFloats);
    sum_pitch = round_up(norm.channels, kCacheLineFloats);
    sums = builder.shared_scratch((parts + 1) * 3 * sum_pitch);
    coefficients = builder.shared_scratch(kCoefficients * pitch);
  }

  // Piece number `parts` is the rows that fill no line.
  Lines lines(const BatchNormArgs& norm, i64 piece) const {
    const i64 width = fold * norm.channels;
    if (piece == parts) return {norm.rows / fold * width, norm.rows % fold, 1, norm.channels};
    const Range range = part_of(norm.rows / fold, parts, piece);
    return {range.begin * width, range.size(), fold, width};
  }
  i64 pieces(const BatchNormArgs& norm) const { return parts + (norm.rows % fold != 0); }
  float* sums_of(i64 piece) const { return sums.data() + piece * 3 * sum_pitch; }
  float* coefficient(int number) const { return coefficients.data() + number * pitch; }

  void set_coefficients(const BatchNormArgs& norm, i64 channel,
                        std::initializer_list<double> values) const {
    float* line = coefficients.data();
    for (const float value : values) {
      for (i64 row = 0; row < fold; ++row) line[row * norm.channels + channel] = value;
      line += pitch;
    }
  }
};

// Down the lines of a run, sums = Σ u and products = Σ u (x - centres), where u is the gradient, or
// without one x - centres again. The centres are then the first line.
template <DType kDType, bool kHasGradient>
void sum_run(const Real* x, const Real* gradient, i64 start, const float* centres, i64 lines,
             i64 width, float* sums, float* products) {
  const auto add_lines = [&](i64 first, auto line_count) CT_LAMBDA {
    for_each_vector(width, [&](i64 i, i64 count) CT_LAMBDA {
      const Vec centre =
          kHasGradient ? load(centres + i, count) : load_real<kDType>(x, start + i, count);
      Vec sum = first > 0 ? load(sums + i) : Vec{};
      Vec product = first > 0 ? load(products + i) : Vec{};
      CT_UNROLL
      for (int line = 0; line < line_count.value; ++line) {
        const i64 at = start + (first + line) * width + i;
        prefetch_ahead(address_of<kDType>(x, at));
        if (kHasGradient) prefetch_ahead(address_of<kDType>(gradient, at));
        const Vec deviation = load_real<kDType>(x, at, count) - centre;
        const Vec term = kHasGradient ? load_real<kDType>(gradient, at, count) : deviation;
        sum += term;
        product = multiply_add(term, deviation, product);
      }
      store(sums + i, sum);
      store(products + i, product);
    });
  };
  i64 line = 0;
  for (; line + 2 <= lines; line += 2) add_lines(line, std::integral_constant<int, 2>{});
  for (; line < lines; ++line) add_lines(line, std::integral_constant<int, 1>{});
}

// The mean, as a float and what that leaves over, and the summed squared deviations. Each run is
// summed about its own first line, and merged by Chan's formula about the first run's mean, so a
// large mean costs no accuracy.
template <DType kDType>
void measure(const BatchNormArgs& norm, const Layout& layout, i64 piece, float* scratch) {
  const Lines lines = layout.lines(norm, piece);
  float* sums = scratch;
  float* products = sums + layout.pitch;
  float* origins = products + layout.pitch;
  float* means = origins + layout.pitch;
  float* squares = means + layout.pitch;
  fill_run(means, Vec{}, 2 * layout.pitch);
  for (i64 seen = 0; seen < lines.count; seen += kRunLines) {
    const i64 first = lines.first + seen * lines.width;
    const i64 run = std::min(kRunLines, lines.count - seen);
    sum_run<kDType, false>(norm.x, nullptr, first, nullptr, run, lines.width, sums, products);
    const float share = static_cast<float>(run) / (seen + run);
    const float inverse = 1.0f / run;
    for_each_vector(lines.width, [&](i64 i, i64 count) CT_LAMBDA {
      const Vec sum = load(sums + i);
      const Vec centre = load_real<kDType>(norm.x, first + i, count);
      if (seen == 0) store(origins + i, centre + sum * inverse);
      const Vec step = (centre - load(origins + i, count)) + sum * inverse - load(means + i);
      const Vec square = load(products + i) - sum * sum * inverse + step * step * (seen * share);
      store(means + i, load(means + i) + step * share);
      store(squares + i, load(squares + i) + square);
    });
  }
  for (i64 c = 0; c < norm.channels; ++c) {
    const auto mean_at = [&](i64 i) { return double{origins[i]} + means[i]; };
    double mean = 0, square = 0;
    for (i64 i = c; i < lines.width; i += norm.channels) mean += mean_at(i);
    mean /= lines.fold;
    for (i64 i = c; i < lines.width; i += norm.channels) {
      square += squares[i] + (mean_at(i) - mean) * (mean_at(i) - mean) * lines.count;
    }
    float* results = layout.sums_of(piece) + c;
    results[0] = mean;
    results[layout.sum_pitch] = mean - results[0];
    results[2 * layout.sum_pitch] = square;
  }
}

void settle_statistics(const BatchNormArgs& norm, const Layout& layout, float* scratch) {
  const i64 pieces = layout.pieces(norm);
  i64* rows = reinterpret_cast<i64*>(scratch);
  for (i64 piece = 0; piece < pieces; ++piece) {
    rows[piece] = layout.lines(norm, piece).count * layout.lines(norm, piece).fold;
  }
  for (i64 c = 0; c < norm.channels; ++c) {
    const auto result = [&](i64 piece, int number) -> double {
      return layout.sums_of(piece)[number * layout.sum_pitch + c];
    };
    double mean = 0, squares = 0;
    for (i64 piece = 0; piece < pieces; ++piece) {
      mean += (result(piece, 0) + result(piece, 1)) * rows[piece];
    }
    mean /= norm.rows;
    for (i64 piece = 0; piece < pieces; ++piece) {
      const double deviation = result(piece, 0) + result(piece, 1) - mean;
      squares += result(piece, 2) + deviation * deviation * rows[piece];
    }
    const double variance = squares < 0 ? 0 : squares / norm.rows;
    const double slope = norm.scale[c] / std::sqrt(variance + norm.epsilon);
    norm.mean[c] = mean;
    norm.variance[c] = variance;
    const double offset = norm.shift[c] - (mean - norm.mean[c]) * slope;
    const double bias = norm.epilogue.bias ? norm.epilogue.bias[c] : 0;
    layout.set_coefficients(norm, c, {norm.mean[c], slope, offset + bias});
  }
}

// Σ g and Σ g (x - mean).
template <DType kDType>
void correlate(const BatchNormArgs& norm, const Layout& layout, i64 piece, float* scratch) {
  const Lines lines = layout.lines(norm, piece);
  float* run_sums = scratch;
  float* totals = run_sums + 2 * layout.pitch;
  float* means = totals + 2 * layout.pitch;
  repeat_row(means, norm.mean, norm.channels, lines.fold);
  fill_run(run_sums, Vec{}, 4 * layout.pitch);
  for (i64 seen = 0; seen < lines.count; seen += kRunLines) {
    const i64 first = lines.first + seen * lines.width;
    sum_run<kDType, true>(norm.x, norm.y, first, means, std::min(kRunLines, lines.count - seen),
                          lines.width, run_sums, run_sums + layout.pitch);
    for (i64 i = 0; i < 2 * layout.pitch; i += kLanes)
      store(totals + i, load(totals + i) + load(run_sums + i));
  }
  for (i64 which = 0; which < 2; ++which) {
    float* sums = layout.sums_of(piece) + which * layout.sum_pitch;
    fill_run(sums, Vec{}, norm.channels);
    add_rows(sums, totals + which * layout.pitch, norm.channels, lines.fold, norm.channels);
  }
}

void settle_gradients(const BatchNormArgs& norm, const Layout& layout, float*) {
  const i64 pieces = layout.pieces(norm);
  for (i64 c = 0; c < norm.channels; ++c) {
    double sum = 0, product = 0;
    for (i64 piece = 0; piece < pieces; ++piece) {
      sum += layout.sums_of(piece)[c];
      product += layout.sums_of(piece)[layout.sum_pitch + c];
    }
    const double inverse = 1 / std::sqrt(double{norm.variance[c]} + norm.epsilon);
    norm.shift_gradient[c] = sum;
    norm.scale_gradient[c] = product * inverse;
    layout.set_coefficients(norm, c,
                            {norm.mean[c], norm.scale[c] * inverse, sum / norm.rows,
                             product * inverse * inverse / norm.rows});
  }
}

// Forward, (x - mean) · slope + offset; backward, (g - offset - (x - mean) · trend) · slope.
template <DType kDType, bool kIsBackward>
void write_results(const BatchNormArgs& norm, const Layout& layout, i64 piece, float* biases) {
  const Lines lines = layout.lines(norm, piece);
  const float* const means = layout.coefficient(0);
  const float* const slopes = layout.coefficient(1);
  const float* const offsets = layout.coefficient(2);
  const float* const trends = layout.coefficient(3);
  const float* const x = norm.x;
  const float* const gradient = norm.y;
  float* const results = kIsBackward ? norm.x_gradient : norm.y;
  Epilogue epilogue = epilogue_at(norm.epilogue, 0);
  if (kIsBackward && norm.epilogue.bias) {
    repeat_row(biases, norm.epilogue.bias, norm.channels, lines.fold);
    epilogue.bias = biases;
  }
  for (i64 line = 0; line < lines.count; ++line) {
    for_each_vector(lines.width, [&](i64 i, i64 count) CT_LAMBDA {
      const i64 at = lines.first + line * lines.width + i;
      prefetch_ahead(address_of<kDType>(x, at));
      prefetch_ahead(address_of<kDType>(results, at));
      if (kIsBackward) prefetch_ahead(address_of<kDType>(gradient, at));
      const Vec centred = load_real<kDType>(x, at, count) - load(means + i);
      const Vec result = kIsBackward ? (load_real<kDType>(gradient, at, count) - load(offsets + i) -
                                        centred * load(trends + i)) *
                                           load(slopes + i)
                                     : multiply_add(centred, load(slopes + i), load(offsets + i));
      store_real<kDType>(results, at, finish<kDType>(epilogue, result, at, i, count), count);
    });
  }
}

Range elements_of(const BatchNormArgs& norm) { return {0, norm.rows * norm.channels}; }

using PieceWork = void (*)(const BatchNormArgs&, const Layout&, i64 piece, float* scratch);
using Settle = void (*)(const BatchNormArgs&, const Layout&, float* scratch);

void add_stages(const BatchNormArgs& norm, Builder& builder, PieceWork sum, Settle settle,
                PieceWork write) {
  builder.reads(array_of(norm.x, norm.dtype), elements_of(norm));
  builder.reads(norm.scale, norm.channels);
  declare_reads(builder, norm.epilogue, elements_of(norm), norm.channels, norm.dtype);
  const Layout layout(norm, builder);
  const auto add_pass = [&](PieceWork work, bool is_reversed) {
    const i64 each = layout.parts % builder.threads() == 0 ? layout.parts / builder.threads() : 1;
    const auto task = [=](i64 part, float* scratch) {
      work(norm, layout, is_reversed ? part / each * each + (each - 1 - part % each) : part,
           scratch);
      if (part + 1 == layout.parts && layout.pieces(norm) > layout.parts)
        work(norm, layout, layout.parts, scratch);
    };
    builder.stage(layout.parts, task, 5 * layout.pitch);
  };
  // Each thread sums its parts from the last, which the call before left in its cache, to the
  // first, where the second pass starts.
  add_pass(sum, true);
  builder.stage(
      1, [=](i64, float* scratch) { settle(norm, layout, scratch); }, 2 * layout.pieces(norm));
  add_pass(write, false);
}

}  // namespace

void prepare_batch_norm(const BatchNormArgs& norm, Builder& builder) {
  builder.reads(norm.shift, norm.channels);
  builder.writes(norm.mean, norm.channels);
  builder.writes(norm.variance, norm.channels);
  builder.writes(array_of(norm.y, norm.dtype), elements_of(norm));
  with_dtype(norm.dtype, [&](auto dtype) {
    add_stages(norm, builder, measure<dtype>, settle_statistics, write_results<dtype, false>);
  });
}

void prepare_batch_norm_backward(const BatchNormArgs& norm, Builder& builder) {
  builder.reads(norm.mean, norm.channels);
  builder.reads(norm.variance, norm.channels);
  builder.reads(array_of(norm.y, norm.dtype), elements_of(norm));
  builder.writes(norm.scale_gradient, norm.channels);
  builder.writes(norm.shift_gradient, norm.channels);
  builder.writes(array_of(norm.x_gradient, norm.dtype), elements_of(norm));
  with_dtype(norm.dtype, [&](auto dtype) {
    add_stages(norm, builder, correlate<dtype>, settle_gradients, write_results<dtype, true>);
  });
}

}  // namespace ct::cpu
