#include "cpu/conv/winograd/point_weights.hpp"

namespace ct::cpu::winograd {

PointWeights::PointWeights(const ConvArgs& conv, bool is_backward, const Tiling& tiling,
                           Builder& builder)
    : conv_(conv),
      is_backward_(is_backward),
      tiling_(tiling),
      k_count_((is_backward ? conv.out_channels : conv.in_channels) / conv.groups),
      panels_(make_panels(conv, is_backward)),
      point_stride_(uneven_stride(k_count_ * total_width(panels_))),
      matrices_(builder.shared_scratch(tiling.points() * point_stride_)),
      scales_(conv, is_backward, tiling.run_tiles * tiling.across.method->inputs.cells, builder) {
  const auto transform_pieces = [*this](Range pieces, float* scratch) {
    for (i64 piece = pieces.begin; piece < pieces.end; ++piece) transform(piece, scratch);
  };
  const i64 cycles = 6 * tiling.points() * point_stride_ / kLanes;
  builder.split(panels_.size() * divide_up(k_count_, kLanes), 1, cycles, transform_pieces,
                2 * tiling.points() * uneven_stride(kLanes * kPanelColumns));
  scales_.add_stage(builder);
}

void PointWeights::transform(i64 piece, float* scratch) const {
  const Method& down = *tiling_.down.method;
  const Method& across = *tiling_.across.method;
  const Panel& panel = panels_[piece % panels_.size()];
  const i64 first = piece / panels_.size() * kLanes;
  const Range sources{first, std::min(k_count_, first + kLanes)};
  const i64 count = sources.size() * panel.width();
  const i64 stride = uneven_stride(count);
  const bool is_reversed = is_backward_ && !tiling_.scatters;
  const i64 taps = taps_of(conv_);
  float* halfway = scratch + taps * stride;
  for (i64 row = 0; row < down.taps(); ++row) {
    for (i64 column = 0; column < across.taps(); ++column) {
      const i64 tap = row * across.taps() + column;
      pack_tap(conv_, is_backward_, panel, is_reversed ? taps - 1 - tap : tap, sources,
               scratch + tap * stride);
    }
    combine(across.weights, scratch + row * across.taps() * stride, stride,
            halfway + row * across.points() * stride, stride, count);
  }
  // The scales count taps as they lie in a window, where those of a data gradient run backwards.
  if (tiling_.scatters) {
    scales_.record(piece, sources.size(), scratch + (taps - 1) * stride, -stride);
  } else {
    scales_.record(piece, sources.size(), scratch, stride);
  }
  float* target = matrices_.data() + panel.offset * k_count_ + first * panel.width();
  for (i64 column = 0; column < across.points(); ++column) {
    combine(down.weights, halfway + column * stride, across.points() * stride,
            target + column * point_stride_, across.points() * point_stride_, count);
  }
}

void PointWeights::apply(i64 point, TileRows inputs, TileRows results, i64 tiles) const {
  // Sums start afresh this often. The transforms magnify their rounding, which grows with length.
  const i64 most_k = tiling_.is_coarse() ? 32 : 64;
  const float* matrix = matrices_.data() + point * point_stride_;
  for (const Panel& panel : panels_) {
    for (i64 first = 0; first < k_count_; first += most_k) {
      apply_weights({inputs.data + panel.source + first, inputs.stride},
                    matrix + panel.offset * k_count_ + first * panel.width(),
                    {results.data + panel.target, results.stride}, tiles,
                    std::min(most_k, k_count_ - first), panel.vectors(), first > 0);
    }
  }
}

}  // namespace ct::cpu::winograd
