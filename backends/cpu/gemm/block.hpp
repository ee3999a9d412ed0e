// A GEMM on blocks that are already in the cache, for kernels that chain several.
#pragma once

#include "cpu/builder.hpp"
#include "cpu/gemm/microkernel.hpp"

namespace ct::cpu::gemm {

// c (rows, columns) = a (rows, k) · b (k, columns), or with `adds`, c plus that. `columns` is a
// whole number of vectors.
struct BlockGemm {
  const float* a;
  i64 a_row_stride;
  i64 a_step;
  const float* b;
  i64 b_stride;
  float* c;
  i64 c_stride;

  void operator()(i64 rows, i64 columns, i64 k, bool adds = false) const {
    Tile tile{};
    tile.a_step = a_step;
    tile.b_step = b_stride;
    tile.k_count = k;
    tile.c_stride = tile.earlier_stride = c_stride;
    for (int row = 0; row < kMaxHeight; ++row) tile.a_rows[row] = row * a_row_stride;
    for (i64 column = 0; column < columns; column += kMaxWidth) {
      const int vectors = std::min<i64>(kMaxWidth, columns - column) / kLanes;
      tile.b = b + column;
      tile.last_vector = (vectors - 1) * kLanes;
      const i64 bands = divide_up(rows, most_rows(vectors)), height = rows / bands,
                taller = rows % bands;
      for (i64 band = 0, row = 0; band < bands; row += height + (band++ < taller)) {
        tile.a = a + row * a_row_stride;
        tile.c = c + row * c_stride + column;
        tile.earlier = adds ? tile.c : nullptr;
        run_microkernel(tile, height + (band < taller), vectors);
      }
    }
  }
};

}  // namespace ct::cpu::gemm
