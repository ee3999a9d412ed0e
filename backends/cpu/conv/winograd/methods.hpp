// The fast correlations along one axis, as loops over vectors. A tile combines any two of them.
#pragma once

#include <vector>

#include "cpu/builder.hpp"

namespace ct::cpu::winograd {

constexpr int kMostPoints = 9;

struct Matrix {
  int rows;
  int columns;
  float at[kMostPoints][kMostPoints];

  constexpr Matrix transposed() const {
    Matrix result{columns, rows, {}};
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) result.at[column][row] = at[row][column];
    }
    return result;
  }
};

// The distances between a transform's operands, and those between its repetitions.
struct Strides {
  i64 operand;
  i64 tile;
  i64 run;
};

// A transform across each tile of each run, on whole vectors of channels. Within a tile the last
// vector goes first, so cells may lie closer than whole vectors: what spills is overwritten.
struct Sweep {
  const float* from;
  Strides from_strides;
  float* to;
  Strides to_strides;
  i64 runs;
  i64 tiles;
  i64 vectors;
};

// From cells to points.
struct Spread {
  int cells;
  int step;  // from a tile's first cell to the next tile's
  // Reads `count` floats of each of the rows, and writes whole vectors.
  void (*down)(const float* const* rows, i64 count, float* to, i64 to_stride);
  // The same, and returns the largest magnitude that it read, each times its column's scale.
  float (*down_to_peak)(const float* const* rows, i64 count, float* to, i64 to_stride,
                        const float* scales);
  void (*across)(const Sweep& sweep);
};

// From points to cells.
struct Collect {
  // Writes `count` floats to each of the first `rows` rows. The epilogue's bias is as long as a
  // row, and its activations are relu or none.
  void (*down)(const float* from, i64 from_stride, i64 count, float* to, i64 to_stride, i64 rows,
               const Epilogue& epilogue);
  void (*across)(const Sweep& sweep);
};

struct Method {
  Matrix weights;  // (points, taps)
  Spread inputs;
  Spread gradients;  // its cells are the outputs
  Collect outputs;
  void (*add_to_inputs)(const Sweep& sweep);  // the transpose of `inputs`, on unshared vectors

  int points() const { return weights.rows; }
  int taps() const { return weights.columns; }
  int cells() const { return gradients.cells; }
};

struct AxisMethod {
  const Method* method;
  i64 origin;      // the first source cell of the first tile
  bool is_coarse;  // whether it rounds several times worse than a direct sum
};

// Every way to run an axis of a convolution, or of its data gradient, whose taps run backwards.
std::vector<AxisMethod> methods_for(const WindowAxis& axis, bool is_backward);

// to[i] = Σ_j matrix[i][j] · from[j], on runs of `count` floats, a whole number of vectors.
void combine(const Matrix& matrix, const float* from, i64 from_stride, float* to, i64 to_stride,
             i64 count);

}  // namespace ct::cpu::winograd
