// Derives, at compile time, the matrices of a fast correlation along one axis:
//   outputs = resultsᵀ ((weights · taps) ⊙ (data · inputs))
// which spends one product per point, in place of one per output and tap.
#pragma once

#include <initializer_list>

#include "cpu/conv/winograd/methods.hpp"

namespace ct::cpu::winograd {

// Each has a row per point.
struct Matrices {
  Matrix data;
  Matrix weights;
  Matrix results;
};

// Toom and Cook's construction, at the given points and, if they are one too few, at infinity.
constexpr Matrices toom_cook(int outputs, int taps, std::initializer_list<double> finite) {
  const int points = outputs + taps - 1;
  Matrices result{{points, points, {}}, {points, taps, {}}, {points, outputs, {}}};
  for (int row = 0; row < points; ++row) {
    const bool is_finite = row < static_cast<int>(finite.size());
    const double point = is_finite ? finite.begin()[row] : 0;
    // The polynomial whose roots are all the other points, and its value at this one.
    double polynomial[kMostPoints] = {1};
    double value = 1;
    for (const double root : finite) {
      if (is_finite && root == point) continue;
      for (int i = points - 1; i >= 0; --i) {
        polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - root * polynomial[i];
      }
      value *= point - root;
    }
    double power = 1;
    for (int i = 0; i < points; ++i, power *= point) {
      result.data.at[row][i] = polynomial[i];
      if (i < taps) result.weights.at[row][i] = is_finite ? power / value : i == taps - 1;
      if (i < outputs) result.results.at[row][i] = is_finite ? power : i == outputs - 1;
    }
  }
  return result;
}

// A single tap: each output is a point.
constexpr Matrices plain(int outputs) {
  Matrices result{{outputs, outputs, {}}, {outputs, 1, {}}, {outputs, outputs, {}}};
  for (int i = 0; i < outputs; ++i) {
    result.data.at[i][i] = result.weights.at[i][0] = result.results.at[i][i] = 1;
  }
  return result;
}

// Where a phase's columns go among those of the whole.
struct Placement {
  int first;
  int step;
};

constexpr void append(Matrix& whole, const Matrix& phase, Placement placement) {
  for (int column = 0; column < phase.columns; ++column) {
    const int target = placement.first + column * placement.step;
    whole.columns = std::max(whole.columns, target + 1);
    for (int row = 0; row < phase.rows; ++row) {
      whole.at[whole.rows + row][target] = phase.at[row][column];
    }
  }
  whole.rows += phase.rows;
}

// Adds the points of a phase that sees only some of the inputs, the taps and the outputs.
constexpr Matrices with_phase(Matrices whole, const Matrices& phase, Placement inputs,
                              Placement taps, Placement outputs) {
  append(whole.data, phase.data, inputs);
  append(whole.weights, phase.weights, taps);
  append(whole.results, phase.results, outputs);
  return whole;
}

// The rows of opposite points differ only in signs, so they are the sum and the difference of two
// rows that are half zeros.
struct Factored {
  Matrix core;
  bool starts_pair[kMostPoints];
};

constexpr Factored factor(const Matrix& matrix) {
  Factored result{matrix, {}};
  for (int row = 0; row + 1 < matrix.rows; ++row) {
    const auto& upper = matrix.at[row];
    const auto& lower = matrix.at[row + 1];
    bool is_pair = true;
    for (int i = 0; i < matrix.columns; ++i)
      is_pair &= upper[i] == lower[i] || upper[i] == -lower[i];
    if (!is_pair) continue;
    for (int i = 0; i < matrix.columns; ++i) {
      result.core.at[row][i] = (upper[i] + lower[i]) / 2;
      result.core.at[row + 1][i] = (upper[i] - lower[i]) / 2;
    }
    result.starts_pair[row++] = true;
  }
  return result;
}

}  // namespace ct::cpu::winograd
