// The optimizer's step. The parameters are taken end to end, and each thread gets an equal stretch.
#include "cpu/array.hpp"
#include "cpu/optimizer.hpp"

namespace ct::cpu {
namespace {

template <class Update>
void update_rows(const Update update, const float* gradients, i64 gradients_stride, i64 index,
                 i64 stride, i64 rows, i64 columns) {
  for (i64 row = 0; row < rows; ++row, gradients += gradients_stride, index += stride) {
    for_each_vector(columns, [&](i64 i, i64 count) CT_LAMBDA {
      update(load(gradients + i, count), index + i, count);
    });
  }
}

// Four rows at a time, so that Adam's wait for the divider hides the transposing.
template <class Update>
void update_quads(const Update update, const float* gradients, i64 index, i64 stride, i64 rows,
                  i64 columns) {
  const i64 pitch = round_up(rows, kLanes);
  const auto update_four = [&](i64 row, i64 height) CT_LAMBDA {
    for_each_vector(columns, [&](i64 column, i64 count) CT_LAMBDA {
      Vec four[4];
      const float* from = gradients + column * pitch + row;
      CT_UNROLL
      for (int i = 0; i < 4; ++i) four[i] = load_quads(from + i * pitch, 4 * pitch);
      transpose_quads(four);
      i64 place = index + row * stride + column;
      CT_UNROLL
      for (int i = 0; i < 4; ++i, place += stride) {
        if (i < height) update(four[i], place, count);
      }
    });
  };
  i64 row = 0;
  for (; row + 4 <= rows; row += 4) update_four(row, 4);
  if (row < rows) update_four(row, rows - row);
}

i64 padded_size(const Parameter& parameter) { return round_up(parameter.size, kCacheLineFloats); }

void update_stretch(const UpdateArgs& arguments, Range stretch) {
  const StepSizes sizes = step_sizes(arguments.rule);
  const float scale = arguments.gradient_scale ? *arguments.gradient_scale : 1;
  constexpr i64 kBlock = 256;
  float scaled[kBlock];
  i64 start = 0;
  for (int number = 0; number < arguments.count; ++number) {
    const Parameter& parameter = arguments.parameters[number];
    const i64 begin = std::max<i64>(stretch.begin - start, 0);
    const i64 end = std::min(stretch.end - start, parameter.size);
    start += padded_size(parameter);
    if (begin >= end) continue;
    const Trained trained{parameter.value, parameter.first_moment, parameter.second_moment};
    // Scaling and narrowing find a block in the first-level cache.
    const i64 block = scale != 1 || parameter.narrow.data ? kBlock : end - begin;
    for (i64 first = begin; first < end; first += block) {
      const i64 size = std::min(block, end - first);
      const float* gradient = parameter.gradient + first;
      if (scale != 1) {
        for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
          store(scaled + i, load(gradient + i, count) * scale);
        });
      }
      if (scale != 0)
        update_block(arguments.rule, sizes, scale == 1 ? gradient : scaled, 0, trained, first, 0, 1,
                     size);
      if (parameter.narrow.data)
        store_registers(parameter.narrow + first, 1, size, parameter.value + first);
    }
  }
}

}  // namespace

void update_block(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                  i64 gradients_stride, const Trained& trained, i64 index, i64 stride, i64 rows,
                  i64 columns) {
  with_updater(rule, sizes, trained, [&](auto update) {
    update_rows(update, gradients, gradients_stride, index, stride, rows, columns);
  });
}

void update_transposed(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                       const Trained& trained, i64 index, i64 stride, i64 rows, i64 columns) {
  with_updater(rule, sizes, trained,
               [&](auto update) { update_quads(update, gradients, index, stride, rows, columns); });
}

void prepare_update(const UpdateArgs& arguments, Builder& builder) {
  declare_reads(builder, arguments.rule);
  builder.reads(arguments.gradient_scale, 1);
  i64 elements = 0;
  for (int number = 0; number < arguments.count; ++number) {
    const Parameter& parameter = arguments.parameters[number];
    builder.reads(parameter.gradient, parameter.size);
    declare_writes(builder, {parameter.value, parameter.first_moment, parameter.second_moment},
                   {0, parameter.size});
    builder.writes(parameter.narrow, {0, parameter.size});
    elements += padded_size(parameter);
  }
  if (elements == 0) return;
  const i64 cycles_per_vector = arguments.rule.optimizer == Optimizer::adam ? 12 : 6;
  builder.split(elements, kCacheLineFloats, elements / kLanes * cycles_per_vector,
                [arguments](Range stretch, float*) { update_stretch(arguments, stretch); });
}

}  // namespace ct::cpu
