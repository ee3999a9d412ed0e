// Kernels over images keep their offsets in 32 bits, so a large batch goes in several chunks.
#pragma once

#include "gpu/launch/planner.hpp"

namespace ct::gpu {

struct Chunk {
  i64 images;
  i64 x_offset;
  i64 y_offset;
};

inline std::vector<Chunk> chunks_of(const Planner& planner, i64 batch, const WindowAxis& height,
                                    const WindowAxis& width, i64 x_channels, i64 y_channels) {
  for (const WindowAxis& axis : {height, width}) {
    const i64 windows = i64{axis.output} * axis.stride + i64{axis.size} * axis.dilation;
    planner.narrow(std::max<i64>(axis.input, windows) + std::abs(axis.padding),
                   "cells along a padded image", kMaxAxisSpan - 1);
  }
  const i64 x_floats = i64{height.input} * width.input * x_channels;
  const i64 y_floats = i64{height.output} * width.output * y_channels;
  const i64 most = planner.items_per_launch(std::max(x_floats, y_floats), "values in an image");
  std::vector<Chunk> chunks;
  for (i64 first = 0; first < batch; first += most) {
    chunks.push_back({std::min(most, batch - first), first * x_floats, first * y_floats});
  }
  return chunks;
}

inline std::vector<Chunk> chunks_of(const Planner& planner, const ConvArgs& call) {
  planner.narrow(i64{call.height.size} * call.width.size * (call.in_channels / call.groups) *
                     call.out_channels,
                 "weights", kMaxLaunchFloats);
  return chunks_of(planner, call.batch, call.height, call.width, call.in_channels,
                   call.out_channels);
}

inline Cells cells_of(i64 images, const WindowAxis& height, const WindowAxis& width, bool inputs,
                      i64 vectors) {
  const i64 down = inputs ? height.input : height.output;
  const i64 across = inputs ? width.input : width.output;
  return {u32(images * down * across * vectors), divisor(vectors), divisor(across), divisor(down)};
}

template <class Arguments>
Arguments for_chunk(Arguments call, const Chunk& chunk, bool backward, DType result_dtype) {
  call.x = advanced(call.x, chunk.x_offset, backward ? result_dtype : call.dtype);
  call.y = advanced(call.y, chunk.y_offset, backward ? call.dtype : result_dtype);
  call.epilogue = advanced(call.epilogue, backward ? chunk.x_offset : chunk.y_offset, result_dtype);
  return call;
}

inline bool is_depthwise(const ConvArgs& call) {
  return call.groups > 1 && call.groups == call.in_channels;
}

}  // namespace ct::gpu
