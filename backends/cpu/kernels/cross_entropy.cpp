// Softmax cross-entropy, with its gradient and accuracy. Threads take whole rows.
#include "cpu/array.hpp"
#include "cpu/real.hpp"

namespace ct::cpu {
namespace {

void cross_entropy_row(const CrossEntropyArgs& arguments, i64 row, const float* logits,
                       float* gradient) {
  const i64 size = arguments.classes;
  const float* targets = arguments.targets ? arguments.targets + row * size : nullptr;
  i64 label = targets ? 0 : arguments.labels[row];
  if (label < 0 || label >= size) {
    raise_fault(arguments.fault);
    if (arguments.loss) arguments.loss[row] = 0;
    if (arguments.hit) arguments.hit[row] = 0;
    if (gradient) fill_run(gradient, Vec{}, size);
    return;
  }
  const Vec largest = largest_of(logits, size);
  const float sum = sum_lanes(sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
    const Vec power = maths::exp(load(logits + i, count) - largest);
    if (gradient) store(gradient + i, power, count);
    return keep_first(power, count);
  }));
  if (arguments.hit) {
    if (targets) label = find_first(targets, size, largest_of(targets, size));
    arguments.hit[row] = find_first(logits, size, largest) == label;
  }
  if (arguments.loss) {
    const float log_sum = maths::log(sum);
    arguments.loss[row] = !targets ? log_sum - (logits[label] - largest[0])
                                   : sum_lanes(sum_vectors(size, [&](i64 i, i64 count) CT_LAMBDA {
                                       const Vec target = load(targets + i, count);
                                       const Vec surprise =
                                           log_sum - (load(logits + i, count) - largest);
                                       return target != 0.0f ? target * surprise : Vec{};
                                     }));
  }
  if (!gradient) return;
  const float scale = arguments.scale * (arguments.row_scales ? arguments.row_scales[row] : 1.0f);
  if (scale == 0) return fill_run(gradient, Vec{}, size);
  const auto target_at = [&](i64 i, i64 count) CT_LAMBDA {
    return targets ? load(targets + i, count)
                   : truth<Vec>(lane_numbers() == static_cast<i32>(label - i));
  };
  const float share = (targets ? sum_lanes(sum_vectors(size, target_at)) : 1.0f) / sum;
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
    const Vec error = load(gradient + i, count) * share - target_at(i, count);
    store(gradient + i, error * scale, count);
  });
}

// A row of 16 bits passes through two rows of scratch.
void cross_entropy_rows(const CrossEntropyArgs& arguments, Range rows, float* scratch) {
  const i64 size = arguments.classes;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const i64 start = row * (size + arguments.padding);
    const Array logits = array_of(arguments.logits, arguments.dtype) + start;
    const Array gradient = array_of(arguments.gradient, arguments.dtype) + start;
    if (!is_narrow(logits)) {
      cross_entropy_row(arguments, row, words_of(logits), words_of(gradient));
      continue;
    }
    load_registers(logits, 1, size, scratch);
    cross_entropy_row(arguments, row, scratch, gradient.data ? scratch + size : nullptr);
    if (gradient.data) store_registers(gradient, 1, size, scratch + size);
  }
}

}  // namespace

void prepare_cross_entropy(const CrossEntropyArgs& arguments, Builder& builder) {
  const i64 row_cycles = 60 + divide_up(arguments.classes, kLanes) * 20;
  builder.split_rows(
      arguments.rows, arguments.rows * row_cycles,
      [arguments](Range rows, float* scratch) { cross_entropy_rows(arguments, rows, scratch); },
      [&](Range rows, Footprint& footprint) {
        const Range elements = rows * (arguments.classes + arguments.padding);
        footprint.reads(array_of(arguments.logits, arguments.dtype), elements);
        footprint.reads(arguments.row_scales, rows);
        footprint.reads(arguments.labels, rows);
        footprint.reads(arguments.targets, rows * arguments.classes);
        footprint.writes(arguments.loss, rows);
        footprint.writes(array_of(arguments.gradient, arguments.dtype), elements);
        footprint.writes(arguments.hit, rows);
        footprint.writes(arguments.fault, 1);
      },
      arguments.dtype == DType::float32 ? 0 : 2 * arguments.classes);
}

}  // namespace ct::cpu
