// Convolution by Winograd's minimal filtering: tiles of the images and the weights are transformed
// into points, where the convolution is one GEMM per point.
#pragma once

#include <optional>

#include "cpu/conv/winograd/tiling.hpp"

namespace ct::cpu::winograd {

// The fastest tiling by estimate, unless the direct way is faster or no tiling fits.
std::optional<Tiling> choose_tiling(const ConvArgs& conv, Pass pass, const Builder& builder);

void prepare_correlation(const ConvArgs& conv, bool is_backward, const Tiling& tiling,
                         Builder& builder);
void prepare_scatter(const ConvArgs& conv, const Tiling& tiling, Builder& builder);
void prepare_weight_gradient(const ConvArgs& conv, const Tiling& tiling, Builder& builder);

}  // namespace ct::cpu::winograd
