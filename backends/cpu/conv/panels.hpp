// The weights of a convolution, cut into panels that a register tile can span.
#pragma once

#include "cpu/conv/images.hpp"

namespace ct::cpu {

constexpr int kPanelVectors = kVectorRegisters / 8;
constexpr int kPanelColumns = kPanelVectors * kLanes;

// Loops over a register tile of kRows by kVectors.
#define CT_FOR_TILE(r, v) \
  CT_UNROLL for (int r = 0; r < kRows; ++r) CT_UNROLL for (int v = 0; v < kVectors; ++v)

// Calls body with a panel's number of vectors as a constant.
template <int kVectors = kPanelVectors, class Body>
CT_INLINE void with_vectors(i64 vectors, Body body) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return with_vectors<kVectors - 1>(vectors, body);
  }
  body(std::integral_constant<int, kVectors>{});
}

// Neighbouring channels of a result, all in one group unless the convolution is depthwise.
struct Panel {
  i64 source;  // the first channel that they read
  i64 target;
  i64 columns;
  i64 offset;  // the widths of the panels before this one

  i64 vectors() const { return divide_up(columns, kLanes); }
  i64 width() const { return vectors() * kLanes; }
};

inline bool is_depthwise(const ConvArgs& conv) {
  return conv.groups > 1 && conv.groups == conv.in_channels && conv.groups == conv.out_channels;
}

// How many channels of a cell a panel reads.
inline i64 panel_sources(const ConvArgs& conv, const Images& source) {
  return is_depthwise(conv) ? kLanes : source.channels / conv.groups;
}

// Of the output channels, or backward of the input channels.
std::vector<Panel> make_panels(const ConvArgs& conv, bool is_backward);

inline i64 total_width(const std::vector<Panel>& panels) {
  return panels.back().offset + panels.back().width();
}

// Writes a row of the panel's width for each of `sources`, which count within the panel's group.
void pack_tap(const ConvArgs& conv, bool is_backward, const Panel& panel, i64 tap, Range sources,
              float* packed);

}  // namespace ct::cpu
