// Where finished sums go: through an epilogue, or into an optimizer.
#pragma once

#include "cpu/epilogue.hpp"
#include "cpu/gemm/microkernel.hpp"
#include "cpu/optimizer.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {

struct Destination {
  Trained arrays;  // `value` is the output; the moments are null without an optimizer
  i64 stride;
  Epilogue epilogue;
  const UpdateRule* rule;  // optional
  StepSizes sizes;

  static Destination plain(float* output, i64 stride) {
    return {{output, {}, {}}, stride, {}, {}, {}};
  }

  static Destination of_gemm(const GemmArgs& g) {
    const bool updates = g.update.optimizer != Optimizer::none;
    return {{g.c, g.first_moment, g.second_moment},
            g.c_strides.row,
            g.epilogue,
            updates ? &g.update : nullptr,
            updates ? step_sizes(g.update) : StepSizes{}};
  }

  Destination of_column_sums(const GemmArgs& g) const {
    return {{g.column_sums, g.bias_first_moment, g.bias_second_moment}, 0, {}, rule, sizes};
  }

  // Whether a tile can do all of it while the sums are still in registers.
  bool suits_tiles() const {
    if (rule) return rule->optimizer == Optimizer::sgd;
    return epilogue.activation <= Activation::relu &&
           epilogue.backward_activation <= Activation::relu;
  }

  // `index` is the offset in the output of the first result, which lies in `column`.
  void aim(Tile& tile, i64 index, i64 column) const {
    tile.bias = epilogue.bias ? epilogue.bias + column : nullptr;
    tile.addend = epilogue.addend ? epilogue.addend + index : nullptr;
    tile.relu = epilogue.activation == Activation::relu;
    tile.relu_output = epilogue.forward_output ? epilogue.forward_output + index : nullptr;
    tile.descent = rule ? &sizes : nullptr;
    tile.c = arrays.value + index;
    tile.c_stride = stride;
  }

  void finish(const float* sums, i64 sums_stride, i64 index, i64 column, i64 rows,
              i64 columns) const {
    if (sums_stride == columns && stride == columns && !epilogue.bias) {
      columns *= rows;
      rows = 1;
    }
    if (rule) {
      update_block(*rule, sizes, sums, sums_stride, arrays, index, stride, rows, columns);
    } else {
      finish_block(epilogue, sums, sums_stride, arrays.value, index, stride, column, rows, columns);
    }
  }

  // The sums lie as (columns, rows), with both padded to whole vectors. `transposed` has room for a
  // vector of each column.
  void finish_transposed(const float* sums, Range rows, Range columns, float* transposed) const {
    if (rule) {
      return update_transposed(*rule, sizes, sums, arrays, rows.begin * stride + columns.begin,
                               stride, rows.size(), columns.size());
    }
    const i64 height = round_up(rows.size(), kLanes), pitch = round_up(columns.size(), kLanes);
    for (i64 row = rows.begin; row < rows.end; row += kLanes, sums += kLanes) {
      const i64 index = row * stride + columns.begin, count = std::min<i64>(kLanes, rows.end - row);
      for (i64 i = 0; i < columns.size(); i += kLanes) {
        const i64 width = std::min<i64>(kLanes, columns.size() - i);
        if (is_empty(epilogue)) {
          transpose_strip(sums + i * height, height, width, count, arrays.value + index + i, stride,
                          width);
        } else {
          transpose_strip(sums + i * height, height, width, kLanes, transposed + i, pitch, kLanes);
        }
      }
      if (!is_empty(epilogue))
        finish(transposed, pitch, index, columns.begin, count, columns.size());
    }
  }

  // Lists the start of each row that finishing will touch, and returns the list's new end.
  const float** list_rows(const float** list, i64 index, i64 rows) const {
    const float* addend = epilogue.addend == arrays.value ? nullptr : epilogue.addend;
    for (const float* array :
         std::initializer_list<const float*>{arrays.value, rule ? arrays.first : addend,
                                             rule ? arrays.second : epilogue.forward_output}) {
      for (i64 row = 0; array && row < rows; ++row) *list++ = array + index + row * stride;
    }
    return list;
  }
  static constexpr int kMostListed = 3 * kMaxHeight;
};

}  // namespace ct::cpu::gemm
