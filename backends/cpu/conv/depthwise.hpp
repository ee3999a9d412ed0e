#pragma once

#include "cpu/conv/images.hpp"

namespace ct::cpu {

// Runs a depthwise convolution whose window has a usual width and stride. For any other
// convolution it returns false, and adds nothing.
bool prepare_sliding_depthwise(const ConvArgs& conv, Pass pass, Builder& builder);

}  // namespace ct::cpu
