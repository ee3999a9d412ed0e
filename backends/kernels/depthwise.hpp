// Convolution with one input channel to a group. No sum crosses channels, so tiles would stand
// empty. A thread takes a vector of channels at a strip of positions along a row, and slides the
// strip's sources through its registers from tap to tap. Vectors need as many output channels as
// input channels.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

// The sources under one tap of a strip, `step` cells apart. Those outside the row are zero.
template <int kWidth>
class SlidingWindow {
 public:
  Vector<kWidth> cells[kStrip] = {};

  CT_INLINE SlidingWindow(const Real* array, DType dtype, i32 row, i32 extent, i32 channels,
                          i32 step)
      : array_(array),
        dtype_(dtype),
        row_(row),
        extent_(extent),
        channels_(channels),
        step_(step) {}

  CT_INLINE void move_to(i32 first) {
    const bool slides = has_begun_ && first == first_ + step_;
    CT_EACH(i, kStrip)
    cells[i] = slides && i + 1 < kStrip ? cells[(i + 1) % kStrip] : read(first + i * step_);
    first_ = first;
    has_begun_ = true;
  }

 private:
  CT_INLINE Vector<kWidth> read(i32 x) const {
    return u32(x) < u32(extent_) ? load_real<kWidth>(array_, dtype_, row_ + x * channels_)
                                 : Vector<kWidth>{};
  }

  const Real* const array_;
  const DType dtype_;
  const i32 row_, extent_, channels_, step_;
  i32 first_ = 0;
  bool has_begun_ = false;
};

// The input under an output's tap, which may lie outside.
CT_INLINE i32 input_under(const WindowAxis& axis, i32 output, i32 tap) {
  return output * axis.stride + tap * axis.dilation - axis.padding;
}

// Finds the output whose tap lies over an input, if the stride allows one. It may lie outside.
CT_INLINE bool output_over(const WindowAxis& axis, const Divisor& stride, i32 input, i32 tap,
                           i32& output) {
  const i32 distance = input + axis.padding - tap * axis.dilation;
  const Division size = divide(distance < 0 ? -distance : distance, stride);
  output = distance < 0 ? -i32(size.quotient) : i32(size.quotient);
  return size.remainder == 0;
}

// Going backward, a strip's positions lie a stride apart, so that they share their taps.
template <int kWidth>
CT_INLINE void depthwise(const DepthwiseParameters& p, u32 block) {
  const ConvArgs& conv = p.conv;
  const u32 index = block * kBlockThreads + device::thread_index();
  if (index >= p.cells.count) return;
  const Cell cell = cell_at(p.cells, index);
  const DType dtype = dtype_at<kWidth>(conv.dtype);
  const bool backward = p.backward;
  const i32 channel = cell.vector * kWidth,
            copies = kWidth == 1 && backward ? p.multiplier.value : 1;
  const i32 spacing = backward ? conv.width.stride : 1;
  const Division strip = divide(cell.x, p.width_stride);
  const i32 first_x =
      backward ? strip.quotient * kStrip * spacing + strip.remainder : cell.x * kStrip;
  const i32 height = backward ? conv.height.output : conv.height.input;
  const i32 width = backward ? conv.width.output : conv.width.input;
  const i32 channels = backward ? conv.out_channels : conv.in_channels;

  Vector<kWidth> sums[kStrip] = {};
  CT_ROLLED for (i32 own = channel * copies; own < (channel + 1) * copies; ++own) {
    const i32 source_channel = backward ? own : divide(own, p.multiplier).quotient;
    CT_ROLLED for (i32 down = 0; down < conv.height.size; ++down) {
      i32 y = input_under(conv.height, cell.y, down);
      if (backward && !output_over(conv.height, p.height_stride, cell.y, down, y)) continue;
      if (u32(y) >= u32(height)) continue;
      SlidingWindow<kWidth> window(backward ? conv.y : conv.x, dtype,
                                   (cell.image * height + y) * width * channels + source_channel,
                                   width, channels, backward ? 1 : conv.width.stride);
      CT_ROLLED for (i32 i = 0; i < conv.width.size; ++i) {
        const i32 across = backward ? conv.width.size - 1 - i : i;
        i32 x = input_under(conv.width, first_x, across);
        if (backward && !output_over(conv.width, p.width_stride, first_x, across, x)) continue;
        const auto weights = load_real<kWidth>(
            conv.weights, dtype, (down * conv.width.size + across) * conv.out_channels + own);
        window.move_to(x);
        CT_EACH(s, kStrip) CT_EACH(j, kWidth) sums[s][j] += window.cells[s][j] * weights[j];
      }
    }
  }

  const i32 target_width = backward ? conv.width.input : conv.width.output;
  const i32 row = (cell.image * p.cells.height.value + cell.y) * target_width;
  const DType result_dtype = kWidth == 4 ? DType::float32 : conv.result_dtype;
  // Rotating the sums keeps one copy of the epilogue.
  CT_ROLLED for (i32 x = first_x; x < lesser(first_x + kStrip * spacing, target_width);
                 x += spacing) {
    finish(conv.epilogue, backward ? conv.x : conv.y, result_dtype,
           (row + x) * p.cells.vectors.value * kWidth + channel, channel, sums[0]);
    CT_EACH(s, kStrip - 1) sums[s] = sums[s + 1];
  }
}
CT_ANY_WIDTH(ct_depthwise, DepthwiseParameters, depthwise)

// A reduction group sums a few neighbouring taps of a vector of channels, over one split of the
// strips. That of the first taps sums the bias's gradient too.
template <int kWidth>
CT_INLINE void depthwise_weights(const DepthwiseWeightsParameters& p, u32 block) {
  const ConvArgs& conv = p.conv;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const DType dtype = dtype_at<kWidth>(conv.dtype);
  const Division line = divide(lane.line, p.tap_sets);
  const Division set = divide(line.remainder, p.sets_across);
  const i32 down = set.quotient, first_tap = set.remainder * kTapsAtOnce;
  const u32 channel = lane.column * kWidth, source_channel = divide(channel, p.multiplier).quotient;
  const u32 begin = line.quotient * p.split_strips;
  const u32 end = lane.active ? lesser(begin + p.split_strips, p.strips.count) : 0;

  Vector<kWidth> sums[kTapsAtOnce + 1] = {};
  CT_ROLLED for (u32 strip = begin + lane.member; strip < end; strip += lane.members) {
    const Cell cell = cell_at(p.strips, strip);
    const i32 output_row = (cell.image * conv.height.output + cell.y) * conv.width.output;
    SlidingWindow<kWidth> gradients(conv.y, dtype, output_row * conv.out_channels + channel,
                                    conv.width.output, conv.out_channels, 1);
    gradients.move_to(cell.x * kStrip);
    CT_EACH(s, kStrip) sums[kTapsAtOnce] += gradients.cells[s];
    const i32 y = input_under(conv.height, cell.y, down);
    if (u32(y) >= u32(conv.height.input)) continue;
    const i32 input_row = (cell.image * conv.height.input + y) * conv.width.input;
    SlidingWindow<kWidth> window(conv.x, dtype, input_row * conv.in_channels + source_channel,
                                 conv.width.input, conv.in_channels, conv.width.stride);
    CT_EACH(tap, kTapsAtOnce) {
      window.move_to(input_under(conv.width, cell.x * kStrip, first_tap + tap));
      CT_EACH(s, kStrip) {
        if (cell.x * kStrip + s >= conv.width.output) continue;
        CT_EACH(j, kWidth) sums[tap][j] += window.cells[s][j] * gradients.cells[s][j];
      }
    }
  }
  const i64 first = line.quotient * p.split_stride + channel;
  CT_ROLLED for (int tap = 0; tap <= kTapsAtOnce; ++tap) {
    const Vector<kWidth> sum = group_sum(p.groups, sums[0]);
    CT_EACH(i, kTapsAtOnce) sums[i] = sums[i + 1];
    if (!lane.leads()) continue;
    if (tap == kTapsAtOnce) {
      if (conv.bias_gradient && line.remainder == 0) store_vector(conv.bias_gradient + first, sum);
    } else if (first_tap + tap < conv.width.size) {
      const i32 row = down * conv.width.size + first_tap + tap;
      store_real(conv.weights, conv.result_dtype, first + row * conv.out_channels, sum);
    }
  }
}
CT_ANY_WIDTH(ct_depthwise_weights, DepthwiseWeightsParameters, depthwise_weights)

}  // namespace ct::kernels

CT_ENTRY(ct_depthwise, 256, DepthwiseParameters)
CT_ENTRY(ct_depthwise_x8, 256, DepthwiseParameters)
CT_ENTRY(ct_depthwise_weights, 256, DepthwiseWeightsParameters)
CT_ENTRY(ct_depthwise_weights_x8, 256, DepthwiseWeightsParameters)
