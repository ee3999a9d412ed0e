// Convolution by its definition, for every shape.
#pragma once

#include "cpu/conv/direct/microkernel.hpp"
#include "cpu/conv/partial_gradients.hpp"

namespace ct::cpu {

void prepare_direct(const ConvArgs& conv, bool is_backward, Builder& builder);
void prepare_direct_weights(const ConvArgs& conv, Builder& builder,
                            const Condition& condition = {});

inline i64 direct_cycles(const ConvArgs& conv) {
  return conv.batch * conv.height.output * conv.width.output * weight_count(conv) / kLanes;
}

}  // namespace ct::cpu
