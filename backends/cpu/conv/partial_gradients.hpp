// Each part of a batch has gradients of its own for the weights and the bias, and a last stage adds
// them in order. The first part's are the call's outputs.
#pragma once

#include "cpu/conv/images.hpp"

namespace ct::cpu {

// Tells a stage's tasks, when they run, whether they are needed. If it is empty they always are.
using Condition = std::function<bool()>;

class PartialGradients {
 public:
  PartialGradients() = default;
  PartialGradients(const ConvArgs& conv, i64 parts, Builder& builder);

  // How many parts `threads` can have in modest memory: a multiple of `threads` if it reaches that.
  static i64 affordable(const ConvArgs& conv, i64 threads, i64 wanted);

  i64 parts() const { return parts_; }
  float* weights(i64 part) const {
    return part == 0 ? weights_ : others_.data() + (part - 1) * stride_;
  }
  float* bias(i64 part) const { return part == 0 ? bias_ : weights(part) + weight_count_; }

  void add_stage(Builder& builder, const Condition& condition = {}) const;

 private:
  void add(float* total, const float* second, Range range) const;

  float* weights_;
  float* bias_;
  i64 weight_count_;
  i64 bias_count_;
  i64 parts_;
  i64 stride_;
  SharedScratch others_;
};

}  // namespace ct::cpu
