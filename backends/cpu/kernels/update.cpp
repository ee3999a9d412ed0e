// The optimizer's step. The parameters are taken end to end, and each thread gets an equal stretch.
#include "cpu/optimizer.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

template <Optimizer kOptimizer>
void update_rows(const UpdateRule rule, StepSizes sizes, const float* gradients,
                 i64 gradients_stride, const Trained trained, i64 index, i64 stride, i64 rows,
                 i64 columns) {
  for (i64 row = 0; row < rows; ++row, gradients += gradients_stride, index += stride) {
    i64 i = 0;
    for (; i + kLanes <= columns; i += kLanes) {
      update_vector<kOptimizer>(rule, sizes, load(gradients + i), trained, index + i);
    }
    if (const i64 rest = columns - i; rest > 0) {
      update_vector<kOptimizer>(rule, sizes, load(gradients + i, rest), trained, index + i, rest);
    }
  }
}

// A square at a time, so that Adam's wait for the divider hides the transposing.
template <Optimizer kOptimizer>
void update_squares(const UpdateRule rule, StepSizes sizes, const float* gradients,
                    const Trained trained, i64 index, i64 stride, i64 rows, i64 columns) {
  const i64 pitch = round_up(rows, kLanes);
  for (i64 row = 0; row < rows; row += kLanes, gradients += kLanes, index += kLanes * stride) {
    const i64 height = std::min<i64>(kLanes, rows - row);
    const auto update_square = [&](i64 column, i64 height, i64 width) CT_LAMBDA {
      Vec square[kLanes];
      const float* from = gradients + column * pitch;
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i, from += pitch) square[i] = i < width ? load(from) : Vec{};
      transpose(square);
      i64 place = index + column;
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i, place += stride) {
        if (i < height) update_vector<kOptimizer>(rule, sizes, square[i], trained, place, width);
      }
    };
    i64 column = 0;
    for (; height == kLanes && column + kLanes <= columns; column += kLanes) {
      update_square(column, kLanes, kLanes);
    }
    for (; column < columns; column += kLanes) update_square(column, height, columns - column);
  }
}

// Calls body(constant) with the optimizer as a constant.
template <class Body>
void with_optimizer(Optimizer optimizer, Body body) {
  switch (optimizer) {
    case Optimizer::adam:
      return body(std::integral_constant<Optimizer, Optimizer::adam>{});
    case Optimizer::momentum:
      return body(std::integral_constant<Optimizer, Optimizer::momentum>{});
    case Optimizer::nesterov:
      return body(std::integral_constant<Optimizer, Optimizer::nesterov>{});
    default:
      return body(std::integral_constant<Optimizer, Optimizer::sgd>{});
  }
}

i64 padded_size(const Parameter& parameter) { return round_up(parameter.size, kCacheLineFloats); }

void update_stretch(const UpdateArgs& arguments, Range stretch) {
  const StepSizes sizes = step_sizes(arguments.rule);
  i64 start = 0;
  for (int number = 0; number < arguments.count; ++number) {
    const Parameter& parameter = arguments.parameters[number];
    const i64 begin = std::max<i64>(stretch.begin - start, 0);
    const i64 end = std::min(stretch.end - start, parameter.size);
    start += padded_size(parameter);
    if (begin >= end) continue;
    const Trained trained{parameter.value, parameter.first_moment, parameter.second_moment};
    update_block(arguments.rule, sizes, parameter.gradient + begin, 0, trained, begin, 0, 1,
                 end - begin);
  }
}

}  // namespace

void update_block(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                  i64 gradients_stride, const Trained& trained, i64 index, i64 stride, i64 rows,
                  i64 columns) {
  with_optimizer(rule.optimizer, [&](auto optimizer) {
    update_rows<optimizer>(rule, sizes, gradients, gradients_stride, trained, index, stride, rows,
                           columns);
  });
}

void update_transposed(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                       const Trained& trained, i64 index, i64 stride, i64 rows, i64 columns) {
  with_optimizer(rule.optimizer, [&](auto optimizer) {
    update_squares<optimizer>(rule, sizes, gradients, trained, index, stride, rows, columns);
  });
}

void prepare_update(const UpdateArgs& arguments, Builder& builder) {
  declare_reads(builder, arguments.rule);
  i64 elements = 0;
  for (int number = 0; number < arguments.count; ++number) {
    const Parameter& parameter = arguments.parameters[number];
    builder.reads(parameter.gradient, parameter.size);
    declare_writes(builder, {parameter.value, parameter.first_moment, parameter.second_moment},
                   {0, parameter.size});
    elements += padded_size(parameter);
  }
  if (elements == 0) return;
  const i64 cycles_per_vector = arguments.rule.optimizer == Optimizer::adam ? 12 : 6;
  builder.split(elements, kCacheLineFloats, elements / kLanes * cycles_per_vector,
                [arguments](Range stretch, float*) { update_stretch(arguments, stretch); });
}

}  // namespace ct::cpu
