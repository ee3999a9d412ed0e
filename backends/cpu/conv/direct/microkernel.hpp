// The register-tiled product under every convolution:
//   c[c_rows[r] + j] = epilogue(start + Σ_k a[a_rows[r] + a_steps[k]] · b[k][j])
// Because `a` is read through two tables of offsets, any window, stride, dilation or group is only
// a table, and no image is ever unfolded.
#pragma once

#include "cpu/conv/panels.hpp"
#include "cpu/conv/prefetch.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu {

// Each row takes a general register for its address, and x86 has ten to spare.
constexpr int most_rows(int vectors) { return std::min(10, kVectorRegisters * 3 / 4 / vectors); }

// How many register tiles it takes to cover some panels.
inline i64 count_tiles(i64 rows, const std::vector<Panel>& panels, Range some) {
  return some.size() * divide_up(rows, most_rows(panels[some.begin].vectors()));
}

struct Product {
  const float* a;
  const i64* a_rows;
  const i64* a_steps;
  const float* b;  // its rows are whole vectors
  float* c;
  const i64* c_rows;
  i64 rows;
  i64 columns;  // at most kPanelColumns
  i64 k_count;
  const float* start;  // optional, and readable like b
  i64 start_stride;
  Epilogue epilogue;       // without a bias; its addend and forward_output are offset like c
  Prefetcher* prefetcher;  // fetches a portion before each register tile
};

void multiply(const Product& product);

// The same with a[... + j] in column j, which is a depthwise convolution. At most kLanes columns.
void multiply_lanewise(const Product& product);

}  // namespace ct::cpu
