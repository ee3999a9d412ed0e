#include "cpu/conv/winograd/weight_scales.hpp"

#include "cpu/conv/winograd/magnitudes.hpp"
#include "cpu/conv/winograd/methods.hpp"

namespace ct::cpu::winograd {
namespace {

constexpr float kChannelRange = 0x1p24f;
// The taps of ordinary filters differ by less.
constexpr float kTapRange = 32;
// The transforms together magnify by less than 2^24.
constexpr float kLargestTerm = 0x1p103f;

}  // namespace

WeightScales::WeightScales(const ConvArgs& conv, bool is_backward, i64 cells, Builder& builder)
    : taps_(taps_of(conv)),
      channel_count_(is_backward ? conv.out_channels : conv.in_channels),
      k_count_(channel_count_ / conv.groups),
      cells_(cells),
      panels_(make_panels(conv, is_backward)),
      pieces_(panels_.size() * divide_up(k_count_, kLanes)),
      records_(builder.shared_scratch(pieces_ * record_floats())),
      channels_(builder.shared_scratch(cells * channel_count_ + kLanes)),
      summary_(builder.shared_scratch(taps_ + 2)) {}

void WeightScales::record(i64 piece, i64 sources, const float* taps, i64 stride) const {
  float* record = record_of(piece);
  const i64 width = panels_[piece % panels_.size()].width();
  Vec of_sources[kLanes] = {};
  for (i64 tap = 0; tap < taps_; ++tap) {
    for (i64 j = 0; j < width; j += kLanes) {
      Vec of_filters{};
      CT_UNROLL
      for (int k = 0; k < kLanes; ++k) {
        if (k >= sources) break;
        const Vec size = magnitude(load(taps + tap * stride + k * width + j));
        of_sources[k] = larger(of_sources[k], size);
        of_filters = larger(of_filters, size);
      }
      store(record + kLanes + tap * kPanelColumns + j, of_filters);
    }
  }
  transpose(of_sources);
  Vec largest{};
  CT_UNROLL
  for (int k = 0; k < kLanes; ++k) largest = larger(largest, of_sources[k]);
  store(record, largest);
}

void WeightScales::add_stage(Builder& builder) const {
  builder.stage(1, [*this](i64, float*) {
    settle_channels();
    settle_taps();
  });
}

void WeightScales::settle_channels() const {
  float* scales = channels_.data();
  fill_run(scales, Vec{}, cells_ * channel_count_ + kLanes);
  Vec overall{};
  for (i64 piece = 0; piece < pieces_; ++piece) {
    float* some = scales + panels_[piece % panels_.size()].source + piece / panels_.size() * kLanes;
    store(some, larger(load(some), load(record_of(piece))));
    overall = larger(overall, load(record_of(piece)));
  }
  const float largest = largest_lane(overall);
  const float gain = largest * k_count_;
  summary_.data()[taps_ + 1] = gain <= kLargestTerm ? kLargestTerm / std::max(gain, 1.0f) : -1;
  for_each_vector(channel_count_, [&](i64 c, i64 count) CT_LAMBDA {
    store(scales + c, first_if_greater(load(scales + c) / largest * kChannelRange, broadcast(1)),
          count);
  });
  repeat_row(scales + channel_count_, scales, channel_count_, cells_ - 1);
}

void WeightScales::settle_taps() const {
  constexpr float kUnused = 2;
  Vec least_shares[kMostPoints * kMostPoints];
  std::fill_n(least_shares, taps_, broadcast(kUnused));
  const i64 panels = panels_.size();
  for (i64 panel = 0; panel < panels; ++panel) {
    for (i64 j = 0; j < panels_[panel].width(); j += kLanes) {
      Vec sizes[kMostPoints * kMostPoints];
      Vec strongest{};
      for (i64 tap = 0; tap < taps_; ++tap) {
        Vec size{};
        for (i64 piece = panel; piece < pieces_; piece += panels) {
          size = larger(size, load(record_of(piece) + kLanes + tap * kPanelColumns + j));
        }
        sizes[tap] = size;
        strongest = larger(strongest, size);
      }
      // A zero does not count, or pruned weights would leave no tap that all filters use.
      for (i64 tap = 0; tap < taps_; ++tap) {
        const Vec share = sizes[tap] / strongest;
        const IntVec is_less = (sizes[tap] > 0.0f) & (share < least_shares[tap]);
        least_shares[tap] = is_less ? share : least_shares[tap];
      }
    }
  }
  float* strengths = summary_.data();
  for (i64 tap = 0; tap < taps_; ++tap) {
    const float share =
        fold_lanes(least_shares[tap], [](Vec a, Vec b) { return a < b ? a : b; })[0];
    strengths[tap] = share == kUnused ? 0 : std::min(1.0f, share * kTapRange);
  }
  strengths[taps_] = *std::min_element(strengths, strengths + taps_);
}

}  // namespace ct::cpu::winograd
