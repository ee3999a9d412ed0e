// An Epilogue on vectors. `index` is an element's offset in the output, and so in addend and
// forward_output.
#pragma once

#include "cpu/builder.hpp"
#include "cpu/real.hpp"
#include "crosstrain/formulas.hpp"

namespace ct::cpu {

inline bool is_empty(const Epilogue& epilogue) {
  return !epilogue.bias && !epilogue.addend && !epilogue.forward_output &&
         epilogue.activation == Activation::none;
}

// `activate`, kept out of line because sigmoid and tanh are long.
Vec activate_slowly(Activation activation, Vec x);

// The value to store for `count` consecutive elements and channels.
template <DType kDType = DType::float32>
CT_INLINE Vec finish(const Epilogue& epilogue, Vec x, i64 index, i64 channel, i64 count = kLanes) {
  if (epilogue.bias) x += load(epilogue.bias + channel, count);
  if (epilogue.addend) x += load_real<kDType>(epilogue.addend, index, count);
  if (epilogue.activation == Activation::relu) {
    x = activate(Activation::relu, x);
  } else if (epilogue.activation == Activation::relu6) {
    x = activate(Activation::relu6, x);
  } else if (epilogue.activation != Activation::none) {
    x = activate_slowly(epilogue.activation, x);
  }
  if (epilogue.forward_output)
    x = activation_backward(epilogue.backward_activation, x,
                            load_real<kDType>(epilogue.forward_output, index, count));
  return x;
}

// Sends a block of results through the epilogue to output[index + row · output_stride + column],
// whose channel is channel + column. `values` may be that same memory, unless the addend is too.
void finish_block(const Epilogue& epilogue, const float* values, i64 values_stride, float* output,
                  i64 index, i64 output_stride, i64 channel, i64 rows, i64 columns);

inline void declare_reads(Footprint& footprint, const Epilogue& epilogue, Range elements,
                          i64 channels, DType dtype = DType::float32) {
  footprint.reads(epilogue.bias, channels);
  footprint.reads(array_of(epilogue.addend, dtype), elements);
  footprint.reads(array_of(epilogue.forward_output, dtype), elements);
}

inline void declare_reads(Footprint& footprint, const Epilogue& epilogue, i64 elements,
                          i64 channels) {
  declare_reads(footprint, epilogue, Range{0, elements}, channels);
}

}  // namespace ct::cpu
