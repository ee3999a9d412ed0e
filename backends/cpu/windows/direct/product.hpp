// The register-tiled product under every convolution:
//   c[c_rows[r] + j] = epilogue(start + Σ_k a[a_rows[r] + a_steps[k]] · b[k][j])
// Because `a` is read through two tables of offsets, any window, stride, dilation or group is only
// a table, and no image is ever unfolded.
#pragma once

#include "cpu/epilogue.hpp"
#include "cpu/windows/panels.hpp"

namespace ct::cpu {

struct Product {
  const float* a;
  const i64* a_rows;
  const i64* a_steps;
  const float* b;  // its rows are whole vectors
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

}  // namespace ct::cpu
