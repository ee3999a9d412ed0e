#include "cpu/conv/panels.hpp"

namespace ct::cpu {

std::vector<Panel> make_panels(const ConvArgs& conv, bool is_backward) {
  const i64 sources = (is_backward ? conv.out_channels : conv.in_channels) / conv.groups;
  const i64 targets = (is_backward ? conv.in_channels : conv.out_channels) / conv.groups;
  std::vector<Panel> panels;
  const auto add = [&](i64 source, i64 target, i64 columns) {
    panels.push_back({source, target, columns, panels.empty() ? 0 : total_width(panels)});
  };
  if (is_depthwise(conv)) {
    for (i64 c = 0; c < conv.groups; c += kLanes) add(c, c, std::min<i64>(kLanes, conv.groups - c));
    return panels;
  }
  const i64 count = divide_up(targets, kPanelColumns);
  for (i64 group = 0; group < conv.groups; ++group) {
    for (i64 panel = 0; panel < count; ++panel) {
      const Range columns = part_of(targets, count, panel, kLanes);
      add(group * sources, group * targets + columns.begin, columns.size());
    }
  }
  return panels;
}

void pack_tap(const ConvArgs& conv, bool is_backward, const Panel& panel, i64 tap, Range sources,
              float* packed) {
  const i64 stride = conv.out_channels;
  const i64 group_inputs = conv.in_channels / conv.groups;
  const i64 width = panel.width();
  const i64 columns = panel.columns;
  const float* weights = conv.weights + tap * group_inputs * stride;
  if (!is_backward || is_depthwise(conv)) {
    weights += sources.begin * stride + panel.target;
    for (i64 k = 0; k < sources.size(); ++k) {
      for (i64 j = 0; j < width; j += kLanes) {
        store(packed + k * width + j, load(weights + k * stride + j, columns - j));
      }
    }
    return;
  }
  weights += panel.target % group_inputs * stride + panel.source + sources.begin;
  for (i64 j = 0; j < columns; j += kLanes) {
    for (i64 k = 0; k < sources.size(); k += kLanes) {
      Vec square[kLanes];
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        square[i] =
            j + i < columns ? load(weights + (j + i) * stride + k, sources.size() - k) : Vec{};
      }
      transpose(square);
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (k + i < sources.size()) store(packed + (k + i) * width + j, square[i]);
      }
    }
  }
}

}  // namespace ct::cpu
