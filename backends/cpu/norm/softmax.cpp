// Softmax along each row of (rows, columns). Threads take whole rows.
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

// One row is a long chain of dependent steps. Taking each pass over several rows lets them overlap.
void softmax_rows(const SoftmaxArgs& arguments, Range rows) {
  constexpr i64 kRowsAtOnce = 8;
  const i64 size = arguments.columns;
  for (i64 first = rows.begin; first < rows.end; first += kRowsAtOnce) {
    const float* x = arguments.x + first * size;
    float* y = arguments.y + first * size;
    const i64 height = std::min(kRowsAtOnce, rows.end - first);
    Vec found[kRowsAtOnce];  // each row's largest value, then its sums, then its scale
    for (i64 row = 0; row < height; ++row) found[row] = largest_of(x + row * size, size);
    for (i64 row = 0; row < height; ++row) {
      found[row] = sum_vectors(size, [&, largest = found[row]](i64 i, i64 count) CT_LAMBDA {
        const Vec power = maths::exp(load(x + row * size + i, count) - largest);
        store(y + row * size + i, power, count);
        return keep_first(power, count);
      });
    }
    for (i64 row = 0; row < height; ++row) found[row] = 1.0f / sum_across(found[row]);
    for (i64 row = 0; row < height; ++row, y += size) {
      for_each_vector(size, [&, scale = found[row]](i64 i, i64 count)
                                CT_LAMBDA { store(y + i, load(y + i, count) * scale, count); });
    }
  }
}

void softmax_backward_row(const SoftmaxArgs& arguments, i64 row) {
  const i64 size = arguments.columns;
  const float* y = arguments.y + row * size;
  const float* gradient = arguments.gradient + row * size;
  float* x = arguments.x + row * size;
  const Vec along = sum_across(sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
    return load(y + i, count) * load(gradient + i, count);
  }));
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
    store(x + i, load(y + i, count) * (load(gradient + i, count) - along), count);
  });
}

template <void kRow(const SoftmaxArgs&, i64)>
void each_row(const SoftmaxArgs& arguments, Range rows) {
  for (i64 row = rows.begin; row < rows.end; ++row) kRow(arguments, row);
}

template <void kRows(const SoftmaxArgs&, Range)>
void prepare_rows(const SoftmaxArgs& arguments, Builder& builder, bool is_backward,
                  i64 cycles_per_vector) {
  const i64 row_cycles = 20 + divide_up(arguments.columns, kLanes) * cycles_per_vector;
  builder.split_rows(
      arguments.rows, arguments.rows * row_cycles,
      [arguments](Range rows, float*) { kRows(arguments, rows); },
      [&](Range rows, Footprint& footprint) {
        const Range elements = rows * arguments.columns;
        if (is_backward) {
          footprint.reads(arguments.y, elements);
          footprint.reads(arguments.gradient, elements);
          footprint.writes(arguments.x, elements);
        } else {
          footprint.reads(arguments.x, elements);
          footprint.writes(arguments.y, elements);
        }
      });
}

}  // namespace

void prepare_softmax(const SoftmaxArgs& arguments, Builder& builder) {
  prepare_rows<softmax_rows>(arguments, builder, false, 14);
}

void prepare_softmax_backward(const SoftmaxArgs& arguments, Builder& builder) {
  prepare_rows<each_row<softmax_backward_row>>(arguments, builder, true, 5);
}

}  // namespace ct::cpu
