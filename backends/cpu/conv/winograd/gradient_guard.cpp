#include "cpu/conv/winograd/gradient_guard.hpp"

#include <cmath>
#include <limits>

#include "cpu/conv/direct/direct.hpp"
#include "cpu/conv/winograd/magnitudes.hpp"

namespace ct::cpu::winograd {
namespace {

// An entry's error is about 2^-25 of its span, which may be this many times the entry itself, or
// the summed magnitudes of its terms.
constexpr float kMostOverEntry = 2048;
constexpr float kMostOverTerms = 96;

// The geometric mean, roughly, of a cell's values other than zero. Zero if it has none.
float typical_magnitude(const float* cell, i64 channels) {
  Vec logarithms{}, counts{};
  for_each_vector(channels, [&](i64 c, i64 count) CT_LAMBDA {
    const Vec size = magnitude(load(cell + c, count));
    logarithms += __builtin_convertvector(bit_cast<IntVec>(size) >> 16, Vec);
    counts += size != 0.0f ? broadcast(1) : Vec{};
  });
  const float count = sum_lanes(counts);
  return count == 0 ? 0 : bit_cast<float>(static_cast<u32>(sum_lanes(logarithms) / count) << 16);
}

// A low estimate of the summed magnitudes of an ordinary entry's terms. It spares the entries of
// channels that are nearly always zero. Each image counts with the least of a few samples, which
// outliers do not raise, and is sampled only when needed.
class OrdinaryTerms {
 public:
  explicit OrdinaryTerms(const ConvArgs& conv) : conv_(conv) {}

  bool reach(double wanted) {
    while (sum_ < wanted && image_ < conv_.batch) add_image(image_++);
    return sum_ >= wanted;
  }

 private:
  void add_image(i64 image) {
    constexpr u32 kSamples = 6;
    const Images x = inputs_of(conv_), y = outputs_of(conv_);
    const auto middle = [](const WindowAxis& axis, i64 output) {
      return std::clamp<i64>(output * axis.stride - axis.padding + axis.size / 2, 0,
                             axis.input - 1);
    };
    double least = maths::infinity<float>();
    u32 found = 0;
    for (u32 sample = 1; sample <= kSamples; ++sample) {
      // Multiples of these two fractions of 2^32 cover a square evenly.
      const i64 row = (sample * 3242174889u) * y.height >> 32;
      const i64 column = (sample * 2447445414u) * y.width >> 32;
      const float* cell = x.at(image, middle(conv_.height, row), middle(conv_.width, column));
      const double term = double{typical_magnitude(cell, x.channels)} *
                          typical_magnitude(y.at(image, row, column), y.channels);
      if (term > 0) least = std::min(least, term), ++found;
    }
    if (found > 1 && std::isfinite(least)) sum_ += least * y.height * y.width * found / kSamples;
  }

  const ConvArgs& conv_;
  i64 image_ = 0;
  double sum_ = 0;
};

// The outputs for which a tap lies inside x.
Range outputs_meeting(const WindowAxis& axis, i64 tap) {
  const i64 before = axis.padding - tap;
  return {
      divide_up(std::max<i64>(before, 0), axis.stride),
      std::min<i64>(divide_up(std::max<i64>(axis.input + before, 0), axis.stride), axis.output)};
}

// Sums an entry by its definition, and stores it, unless its terms' magnitudes reach `enough`
// first. Returns how many terms it took.
i64 sum_entry(const ConvArgs& conv, i64 tap, i64 source, i64 filter, double enough, float& entry) {
  const Images x = inputs_of(conv), y = outputs_of(conv);
  const i64 down = tap / conv.width.size, across = tap % conv.width.size;
  const Range rows = outputs_meeting(conv.height, down);
  const Range columns = outputs_meeting(conv.width, across);
  const i64 channel = filter / (y.channels / conv.groups) * (x.channels / conv.groups) + source;
  double sum = 0, magnitudes = 0;
  i64 terms = 0;
  for (i64 image = 0; image < conv.batch; ++image) {
    for (i64 i = rows.begin; i < rows.end; ++i) {
      const i64 row = i * conv.height.stride - conv.height.padding + down;
      for (i64 j = columns.begin; j < columns.end; ++j, ++terms) {
        const i64 column = j * conv.width.stride - conv.width.padding + across;
        const double term = double{x.at(image, row, column)[channel]} * y.at(image, i, j)[filter];
        sum += term;
        magnitudes += std::abs(term);
      }
      if (magnitudes >= enough) return terms;
    }
  }
  entry = sum;
  return terms;
}

}  // namespace

GradientGuard::GradientGuard(const ConvArgs& conv, i64 parts, Builder& builder)
    : conv_(conv),
      parts_(parts),
      pairs_(weight_count(conv) / taps_of(conv)),
      spans_(builder.shared_scratch(parts * pairs_)) {}

bool GradientGuard::repair(Range pairs, i64 budget) const {
  // Below this, the transform to taps has not overflowed.
  constexpr float kLargestSpan = 0x1p120f;
  OrdinaryTerms ordinary(conv_);
  for (i64 first = pairs.begin; first < pairs.end; first += kLanes) {
    const i64 count = pairs.end - first;
    Vec span{};
    for (i64 part = 0; part < parts_; ++part) span += load(spans(part) + first, count);
    span = span <= kLargestSpan ? span : broadcast(std::numeric_limits<float>::quiet_NaN());
    for (i64 tap = 0; tap < taps_of(conv_); ++tap) {
      float* entries = conv_.weights + tap * pairs_ + first;
      u32 doubtful = true_lanes(~(magnitude(load(entries, count)) * kMostOverEntry >= span));
      for (; doubtful; doubtful &= doubtful - 1) {
        const i64 lane = __builtin_ctz(doubtful), pair = first + lane;
        const double enough = double{span[lane]} / kMostOverTerms;
        if (ordinary.reach(enough)) continue;
        if (budget < 0) return false;
        budget -= sum_entry(conv_, tap, pair / conv_.out_channels, pair % conv_.out_channels,
                            enough, entries[lane]);
      }
    }
  }
  return true;
}

void GradientGuard::add_stages(Builder& builder) const {
  const i64 tasks = builder.threads_for(weight_count(conv_) / 4, divide_up(pairs_, kLanes));
  // A term takes several cycles here, so this is about half the time of the direct way.
  const i64 budget = direct_cycles(conv_) / 16 / tasks;
  const SharedScratch gave_up = builder.shared_scratch(tasks);
  builder.stage(tasks, [*this, tasks, budget, gave_up](i64 task, float*) {
    gave_up.data()[task] = !repair(part_of(pairs_, tasks, task, kLanes), budget);
  });
  prepare_direct_weights(conv_, builder, [tasks, gave_up] {
    return std::count(gave_up.data(), gave_up.data() + tasks, 1.0f) > 0;
  });
}

}  // namespace ct::cpu::winograd
