// Keeps each entry of a weight gradient as accurate as its own terms allow.
//
// A large cell enters the sums at all of its tile's points, and leaves them again in the transform
// to taps wherever it met padding or a zero. Its rounding error stays. So an entry that is far
// smaller than the point sums that it came from is in doubt. Unless those are of the size of an
// ordinary entry's terms, or of its own, it is summed again directly. If that takes long, the whole
// gradient is.
#pragma once

#include "cpu/conv/winograd/tiling.hpp"

namespace ct::cpu::winograd {

class GradientGuard {
 public:
  GradientGuard() = default;
  GradientGuard(const ConvArgs& conv, i64 parts, Builder& builder);

  // Where a part leaves, for each pair of channels, the summed magnitudes of the point sums that
  // made its taps. It is laid out like one tap of the weights.
  float* spans(i64 part) const { return spans_.data() + part * pairs_; }

  // Adds the stages that check and repair the whole gradient, once the parts are added.
  void add_stages(Builder& builder) const;

 private:
  // Returns false if it gives up.
  bool repair(Range pairs, i64 budget) const;

  ConvArgs conv_;
  i64 parts_;
  i64 pairs_;
  SharedScratch spans_;
};

}  // namespace ct::cpu::winograd
