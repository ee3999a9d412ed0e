#include "cpu/conv/partial_gradients.hpp"

namespace ct::cpu {

PartialGradients::PartialGradients(const ConvArgs& conv, i64 parts, Builder& builder)
    : weights_(conv.weights),
      bias_(conv.bias_gradient),
      weight_count_(weight_count(conv)),
      bias_count_(conv.out_channels),
      parts_(parts),
      stride_(round_up(weight_count_ + bias_count_, 2 * kCacheLineFloats)),
      others_(builder.shared_scratch((parts - 1) * stride_)) {}

i64 PartialGradients::affordable(const ConvArgs& conv, i64 threads, i64 wanted) {
  constexpr i64 kFloatsPerThread = 1 << 17;
  const i64 parts =
      std::max<i64>(1, std::min(wanted, threads * kFloatsPerThread / weight_count(conv)));
  return parts > threads ? parts - parts % threads : parts;
}

void PartialGradients::add_stage(Builder& builder, const Condition& condition) const {
  if (parts_ == 1) return;
  const auto add_parts = [*this, condition](Range range, float*) {
    if (condition && !condition()) return;
    add(weights_, weights(1), range);
    if (bias_ && range.begin == 0) add(bias_, bias(1), {0, bias_count_});
  };
  builder.split(weight_count_, kCacheLineFloats, weight_count_ * parts_ / 4, add_parts);
}

void PartialGradients::add(float* total, const float* second, Range range) const {
  for (i64 i = range.begin; i < range.end; i += kLanes) {
    const i64 count = range.end - i;
    Vec sum = load(total + i, count);
    for (i64 part = 0; part < parts_ - 1; ++part) sum += load(second + part * stride_ + i, count);
    store(total + i, sum, count);
  }
}

}  // namespace ct::cpu
