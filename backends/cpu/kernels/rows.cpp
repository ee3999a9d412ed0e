// Softmax and layer normalization, along each row of (rows, columns). Threads take whole rows.
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

void softmax_row(const RowArgs& arguments, i64 row) {
  const i64 size = arguments.columns;
  const float* x = arguments.x + row * size;
  float* y = arguments.y + row * size;
  const Vec largest = largest_of(x, size);
  const Vec sum = sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
    const Vec power = maths::exp(load(x + i, count) - largest);
    store(y + i, power, count);
    return keep_first(power, count);
  });
  const Vec scale = 1.0f / sum_across(sum);
  for_each_vector(
      size, [&](i64 i, i64 count) CT_LAMBDA { store(y + i, load(y + i, count) * scale, count); });
}

void softmax_backward_row(const RowArgs& arguments, i64 row) {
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

CT_INLINE Vec mean_of(const float* values, i64 size) {
  const Vec sum =
      sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA { return load(values + i, count); });
  return sum_across(sum) / static_cast<float>(size);
}

void layer_norm_row(const RowArgs& arguments, i64 row) {
  const i64 size = arguments.columns;
  const float* x = arguments.x + row * size;
  float* y = arguments.y + row * size;
  const Vec mean = mean_of(x, size);
  const Vec squares = sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
    const Vec deviation = keep_first(load(x + i, count) - mean, count);
    return deviation * deviation;
  });
  const float scale = 1.0f / __builtin_sqrtf(sum_lanes(squares) / size + arguments.epsilon);
  arguments.inverse_deviation[row] = scale;
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
    store(y + i, (load(x + i, count) - mean) * scale, count);
  });
}

void layer_norm_backward_row(const RowArgs& arguments, i64 row) {
  const i64 size = arguments.columns;
  const float* y = arguments.y + row * size;
  const float* gradient = arguments.gradient + row * size;
  float* x = arguments.x + row * size;
  const Vec mean = mean_of(gradient, size);
  const Vec products = sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
    return load(y + i, count) * load(gradient + i, count);
  });
  const Vec along = sum_across(products) / static_cast<float>(size);
  const float scale = arguments.inverse_deviation[row];
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
    store(x + i, (load(gradient + i, count) - mean - load(y + i, count) * along) * scale, count);
  });
}

template <void kRow(const RowArgs&, i64)>
void prepare_rows(const RowArgs& arguments, Builder& builder, bool is_backward,
                  i64 cycles_per_vector) {
  const i64 row_cycles = 20 + divide_up(arguments.columns, kLanes) * cycles_per_vector;
  builder.split_rows(
      arguments.rows, arguments.rows * row_cycles,
      [arguments](Range rows, float*) {
        for (i64 row = rows.begin; row < rows.end; ++row) kRow(arguments, row);
      },
      [&](Range rows, Footprint& footprint) {
        const Range elements = rows * arguments.columns;
        if (is_backward) {
          footprint.reads(arguments.y, elements);
          footprint.reads(arguments.gradient, elements);
          footprint.reads(arguments.inverse_deviation, rows);
          footprint.writes(arguments.x, elements);
        } else {
          footprint.reads(arguments.x, elements);
          footprint.writes(arguments.y, elements);
          footprint.writes(arguments.inverse_deviation, rows);
        }
      });
}

}  // namespace

void prepare_softmax(const RowArgs& arguments, Builder& builder) {
  prepare_rows<softmax_row>(arguments, builder, false, 14);
}

void prepare_softmax_backward(const RowArgs& arguments, Builder& builder) {
  prepare_rows<softmax_backward_row>(arguments, builder, true, 5);
}

void prepare_layer_norm(const RowArgs& arguments, Builder& builder) {
  prepare_rows<layer_norm_row>(arguments, builder, false, 6);
}

void prepare_layer_norm_backward(const RowArgs& arguments, Builder& builder) {
  prepare_rows<layer_norm_backward_row>(arguments, builder, true, 6);
}

}  // namespace ct::cpu
