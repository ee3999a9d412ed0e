// The register-tiled product under every convolution:
//   c[c_rows[r] + j] = epilogue(start + Σ_k a[a_rows[r] + a_steps[k]] · b[k · b_stride + j])
// Because `a` is read through two tables of offsets, any window, stride, dilation or group is only
// a table, and no image is ever unfolded.
#pragma once

#include "cpu/epilogue.hpp"

namespace ct::cpu {

// The widest panel of b that a tile holds in registers.
constexpr int kPanelVectors = kVectorRegisters / 8;
constexpr int kPanelColumns = kPanelVectors * kLanes;

struct Product {
  const float* a;
  const i64* a_rows;
  const i64* a_steps;
  const float* b;  // readable up to a whole number of vectors
  i64 b_stride;
  float* c;
  const i64* c_rows;
  i64 rows;
  i64 columns;  // at most kPanelColumns
  i64 depth;
  const float* start;  // optional, and readable like b
  i64 start_stride;
  Epilogue epilogue;  // without a bias; its addend and gate are offset like c
};

void multiply(const Product& product);

// The same with a[... + j] in column j, which is a depthwise convolution. At most kLanes columns.
void multiply_lanewise(const Product& product);

// The epilogue of the part of an output that starts at `index`, without its bias.
inline Epilogue epilogue_at(Epilogue epilogue, i64 index) {
  epilogue.bias = nullptr;
  if (epilogue.addend) epilogue.addend += index;
  if (epilogue.gate) epilogue.gate += index;
  return epilogue;
}

}  // namespace ct::cpu
