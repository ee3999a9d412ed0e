// The weights as a matrix for each point, in panels.
#pragma once

#include "cpu/conv/winograd/gemm.hpp"
#include "cpu/conv/winograd/tiling.hpp"
#include "cpu/conv/winograd/weight_scales.hpp"

namespace ct::cpu::winograd {

class PointWeights {
 public:
  // Adds the stages that transform and measure them.
  PointWeights(const ConvArgs& conv, bool is_backward, const Tiling& tiling, Builder& builder);

  // results (tiles, target channels) = inputs (tiles, source channels) · the weights of a point
  void apply(i64 point, TileRows inputs, TileRows results, i64 tiles) const;

  const WeightScales& scales() const { return scales_; }

 private:
  // A piece is one vector of a panel's K.
  void transform(i64 piece, float* scratch) const;

  ConvArgs conv_;
  bool is_backward_;
  Tiling tiling_;
  i64 k_count_;
  std::vector<Panel> panels_;
  i64 point_stride_;
  SharedScratch matrices_;  // (points, panels, K, panel width)
  WeightScales scales_;
};

}  // namespace ct::cpu::winograd
