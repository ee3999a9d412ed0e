// A window of zeros sums to exactly zero by definition, but through a transform to rounding noise
// from the rest of its tile. After a relu that noise would decide whether a gradient passes, on
// every background cell of an image. So such windows are found, and their sums are cleared.
#pragma once

#include "cpu/windows/winograd/tiling.hpp"

namespace ct::cpu::winograd {

// Tests only a few cells of the outputs' windows, so it may say yes in vain.
bool may_have_blank_windows(const ConvArgs& conv, const Block& outputs);

// `sums` holds the outputs' rows, `stride` apart.
void clear_blank_windows(const ConvArgs& conv, const Block& outputs, float* sums, i64 stride);

}  // namespace ct::cpu::winograd
