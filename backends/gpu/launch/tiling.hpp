// What the tiled GEMMs share: the choice of tile and split, and the sum that ends a split.
#pragma once

#include "gpu/launch/planner.hpp"

namespace ct::gpu {

enum class Family { GemmParameters, ConvParameters, ConvWeightsParameters };

struct GemmShape {
  i64 rows;
  i64 columns;
  i64 k;
  i64 matrices;
  bool wide;  // both operands and the result can move four floats at a time
  DType dtype;
};

struct Tiling {
  Entry entry;
  TileGrid grid;
  i64 tile_rows;

  i64 splits() const { return grid.splits.value; }
  i64 blocks_per_matrix() const {
    return splits() * grid.row_tiles.value * grid.column_tiles.value;
  }

  Tiling with_rows(i64 rows) const {
    Tiling other = *this;
    other.grid.rows = i32(rows);
    other.grid.row_tiles = divisor(ceil_divide(rows, tile_rows));
    return other;
  }
};

// The tile and split that should take the least time.
Tiling choose_tiling(const Planner& planner, Family family, const GemmShape& shape);

std::vector<std::string> tile_names();

bool aligned(const Destination& destination);

// Where a GEMM's results belong: outer × inner matrices of rows × columns.
struct Result {
  Destination destination;
  i64 outer;
  i64 inner;
  i64 rows;
  i64 columns;
  MatrixStrides strides;
};

Result contiguous_result(Real* values, DType dtype, i64 rows, i64 columns, const Epilogue& epilogue,
                         float* column_sums = nullptr);

// Stands between a GEMM and its result. With one split, the GEMM writes the result itself.
// With more, it writes contiguous shares to workspace, and `finish` adds them up in order.
class SplitK {
 public:
  SplitK(Planner& planner, const Result& result, i64 splits);

  const Result& target() const { return target_; }
  i64 split_stride() const { return split_stride_; }
  void finish() const;

 private:
  Planner& planner_;
  const Result result_;
  const i64 splits_;
  Result target_;
  i64 split_stride_ = 0;
};

}  // namespace ct::gpu
