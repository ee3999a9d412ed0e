// Convolution with one input channel to a group. No sum crosses channels, so tiles would stand
// empty: a thread computes a vector of channels at one position, and neighbours share taps in
// cache. Vectors of four need as many output channels as input channels.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

// The input under an output's tap, or -1.
CT_INLINE i32 input_under(const WindowAxis& axis, i32 output, i32 tap) {
  const i32 input = output * axis.stride + tap * axis.dilation - axis.padding;
  return u32(input) < u32(axis.input) ? input : -1;
}

// The output whose tap lies over an input, or -1.
CT_INLINE i32 output_over(const WindowAxis& axis, const Divisor& stride, i32 input, i32 tap) {
  const i32 distance = input + axis.padding - tap * axis.dilation;
  const Division output = divide(distance, stride);
  const bool exists = distance >= 0 && output.remainder == 0 && output.quotient < u32(axis.output);
  return exists ? i32(output.quotient) : -1;
}

template <int kWidth>
CT_INLINE void add_product(Vector<kWidth>& sum, const float* a, const float* b) {
  const Vector<kWidth> left = load_vector<kWidth>(a), right = load_vector<kWidth>(b);
  CT_EACH(i, kWidth) sum[i] += left[i] * right[i];
}

template <int kWidth>
CT_INLINE Vector<kWidth> depthwise_forward(const DepthwiseParameters& p, const Cell& cell) {
  const ConvArgs& conv = p.conv;
  const i32 channel = cell.vector * kWidth;
  const float* source = conv.x + divide(channel, p.multiplier).quotient;
  Vector<kWidth> sum{};
  CT_ROLLED for (i32 down = 0; down < conv.height.size; ++down) {
    const i32 y = input_under(conv.height, cell.y, down);
    if (y < 0) continue;
    const i32 row = (cell.image * conv.height.input + y) * conv.width.input;
    CT_ROLLED for (i32 across = 0; across < conv.width.size; ++across) {
      const i32 x = input_under(conv.width, cell.x, across);
      if (x < 0) continue;
      add_product(sum, source + (row + x) * conv.in_channels,
                  conv.weights + (down * conv.width.size + across) * conv.out_channels + channel);
    }
  }
  return sum;
}

template <int kWidth>
CT_INLINE Vector<kWidth> depthwise_backward(const DepthwiseParameters& p, const Cell& cell) {
  const ConvArgs& conv = p.conv;
  const i32 copies = kWidth == 1 ? p.multiplier.value : 1, channel = cell.vector * kWidth * copies;
  Vector<kWidth> sum{};
  CT_ROLLED for (i32 down = 0; down < conv.height.size; ++down) {
    const i32 y = output_over(conv.height, p.height_stride, cell.y, down);
    if (y < 0) continue;
    const i32 row = (cell.image * conv.height.output + y) * conv.width.output;
    CT_ROLLED for (i32 across = 0; across < conv.width.size; ++across) {
      const i32 x = output_over(conv.width, p.width_stride, cell.x, across);
      if (x < 0) continue;
      const float* gradient = conv.y + (row + x) * conv.out_channels + channel;
      const float* weights =
          conv.weights + (down * conv.width.size + across) * conv.out_channels + channel;
      CT_ROLLED for (i32 copy = 0; copy < copies; ++copy) {
        add_product(sum, gradient + copy, weights + copy);
      }
    }
  }
  return sum;
}

template <int kWidth>
CT_INLINE void depthwise(const DepthwiseParameters& p, u32 block) {
  const u32 index = block * kBlockThreads + device::thread_index();
  if (index >= p.cells.count) return;
  const Cell cell = cell_at(p.cells, index);
  finish(p.conv.epilogue, p.backward ? p.conv.x : p.conv.y, index * kWidth, cell.vector * kWidth,
         p.backward ? depthwise_backward<kWidth>(p, cell) : depthwise_forward<kWidth>(p, cell));
}
CT_EITHER_WIDTH(ct_depthwise, DepthwiseParameters, depthwise)

// A reduction group sums one tap of a vector of channels over one split of the positions.
template <int kWidth>
CT_INLINE void depthwise_weights(const DepthwiseWeightsParameters& p, u32 block) {
  const ConvArgs& conv = p.conv;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const Division line = divide(lane.line, p.taps);
  const Division tap = divide(line.remainder, p.window_width);
  const bool bias = i32(tap.quotient) == conv.height.size;
  const u32 channel = lane.column * kWidth, source_channel = divide(channel, p.multiplier).quotient;
  const u32 begin = line.quotient * p.split_positions;
  const u32 end = lane.active ? lesser(begin + p.split_positions, p.positions.count) : 0;

  Vector<kWidth> sum{};
  CT_ROLLED for (u32 position = begin + lane.member; position < end; position += lane.members) {
    const float* gradient = conv.y + (position * conv.out_channels + channel);
    const Cell cell = cell_at(p.positions, position);
    const i32 y = input_under(conv.height, cell.y, tap.quotient);
    const i32 x = input_under(conv.width, cell.x, tap.remainder);
    if (bias) {
      sum += load_vector<kWidth>(gradient);
    } else if (y >= 0 && x >= 0) {
      const i32 source = (cell.image * conv.height.input + y) * conv.width.input + x;
      add_product(sum, conv.x + (source * conv.in_channels + source_channel), gradient);
    }
  }
  sum = group_sum(p.groups, sum);
  if (!lane.leads()) return;
  float* target = bias ? conv.bias_gradient : conv.weights + line.remainder * conv.out_channels;
  store_vector(target + line.quotient * p.split_stride + channel, sum);
}
CT_EITHER_WIDTH(ct_depthwise_weights, DepthwiseWeightsParameters, depthwise_weights)

}  // namespace ct::kernels

CT_ENTRY(ct_depthwise, 256, DepthwiseParameters)
CT_ENTRY(ct_depthwise_weights, 256, DepthwiseWeightsParameters)
