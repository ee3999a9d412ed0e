// Channels-last images, the blocks that work on them is cut into, and copies of their parts.
#pragma once

#include <vector>

#include "cpu/rows.hpp"

namespace ct::cpu {

// A stack of images in memory. Strides count floats.
struct Images {
  float* data;
  i64 height;
  i64 width;
  i64 channels;

  i64 row_stride() const { return width * channels; }
  i64 image_stride() const { return height * row_stride(); }
  i64 index(i64 image, i64 row, i64 column) const {
    return ((image * height + row) * width + column) * channels;
  }
  float* at(i64 image, i64 row, i64 column) const { return data + index(image, row, column); }
};

inline Images inputs_of(const ConvArgs& conv) {
  return {conv.x, conv.height.input, conv.width.input, conv.in_channels};
}
inline Images outputs_of(const ConvArgs& conv) {
  return {conv.y, conv.height.output, conv.width.output, conv.out_channels};
}
inline i64 taps_of(const ConvArgs& conv) { return i64{conv.height.size} * conv.width.size; }
inline i64 weight_count(const ConvArgs& conv) {
  return taps_of(conv) * (conv.in_channels / conv.groups) * conv.out_channels;
}

enum class Pass { forward, data, weights };

struct Block {
  Range images;
  Range rows;
  Range columns;

  i64 cells() const { return images.size() * rows.size() * columns.size(); }
};

// How a range of cells lies over [0, extent).
struct Overlap {
  i64 before;
  i64 inside;
  i64 after;
};

inline Overlap overlap_of(Range cells, i64 extent) {
  const i64 before = std::clamp<i64>(-cells.begin, 0, cells.size());
  const i64 end = std::clamp<i64>(extent - cells.begin, before, cells.size());
  return {before, end - before, cells.size() - end};
}

// The epilogue of the part of an output that starts at `index`, without its bias.
inline Epilogue epilogue_at(Epilogue epilogue, i64 index) {
  epilogue.bias = nullptr;
  if (epilogue.addend) epilogue.addend += index;
  if (epilogue.forward_output) epilogue.forward_output += index;
  return epilogue;
}

// Whether its activations are relu or none, which are short enough for an inner loop.
inline bool is_piecewise_linear(const Epilogue& epilogue) {
  return epilogue.activation <= Activation::relu &&
         epilogue.backward_activation <= Activation::relu;
}

// Sends `values` through the epilogue to a row of the target, counted through the whole batch.
void finish_row(const Epilogue& epilogue, const float* values, const Images& target, i64 row);

inline void repeat_row(float* line, const float* row, i64 size, i64 times) {
  for (i64 copy = 0; copy < times; ++copy) copy_run(line + copy * size, row, size);
}

// sums (columns) += the sum of `rows` rows that lie `stride` apart.
void add_rows(float* sums, const float* values, i64 stride, i64 rows, i64 columns);

// How many tasks to cut long, even work into: up to 16 for each thread that is worth using, so that
// others can take over from one that falls behind.
inline i64 task_count(const Builder& builder, i64 cycles, i64 pieces) {
  constexpr i64 kTaskCycles = 16'000;
  const i64 threads = builder.threads_for(cycles, pieces);
  if (threads < builder.threads()) return threads;
  return threads * std::clamp<i64>(std::min(cycles / kTaskCycles, pieces) / threads, 1, 16);
}

// 0, stride, 2 · stride, ...
inline std::vector<i64> multiples(i64 count, i64 stride) {
  std::vector<i64> offsets(count);
  for (i64 i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

}  // namespace ct::cpu
