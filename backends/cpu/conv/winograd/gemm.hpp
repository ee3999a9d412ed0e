// The GEMMs at one point of a block of tiles. They are short, so unlike the direct
// product they have no tables to read and no epilogue to test.
#pragma once

#include "cpu/conv/panels.hpp"

namespace ct::cpu::winograd {

// A matrix with a row for each tile.
struct TileRows {
  float* data;
  i64 stride;
};

// results (tiles, panel) = or += inputs (tiles, K) · weights (K, panel)
void apply_weights(TileRows inputs, const float* weights, TileRows results, i64 tiles, i64 k_count,
                   i64 vectors, bool accumulates);

// sums (channels, panel) = or += inputs (tiles, channels)ᵀ · gradients (tiles, panel)
void correlate_tiles(TileRows inputs, TileRows gradients, float* sums, i64 tiles, i64 channels,
                     i64 vectors, bool accumulates);

}  // namespace ct::cpu::winograd
