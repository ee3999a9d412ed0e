// Softmax cross-entropy, with its gradient and accuracy. Threads take whole rows.
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

void cross_entropy_row(const CrossEntropyArgs& arguments, i64 row) {
  const i64 size = arguments.classes;
  const float* logits = arguments.logits + row * size;
  const float* targets = arguments.targets ? arguments.targets + row * size : nullptr;
  float* gradient = arguments.gradient ? arguments.gradient + row * size : nullptr;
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
  const auto target_at = [&](i64 i, i64 count) CT_LAMBDA {
    return targets ? load(targets + i, count)
                   : truth<Vec>(lane_numbers() == static_cast<i32>(label - i));
  };
  const float share = (targets ? sum_lanes(sum_vectors(size, target_at)) : 1.0f) / sum;
  for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
    const Vec error = load(gradient + i, count) * share - target_at(i, count);
    store(gradient + i, error * arguments.scale, count);
  });
}

}  // namespace

void prepare_cross_entropy(const CrossEntropyArgs& arguments, Builder& builder) {
  const i64 row_cycles = 60 + divide_up(arguments.classes, kLanes) * 20;
  builder.split_rows(
      arguments.rows, arguments.rows * row_cycles,
      [arguments](Range rows, float*) {
        for (i64 row = rows.begin; row < rows.end; ++row) cross_entropy_row(arguments, row);
      },
      [&](Range rows, Footprint& footprint) {
        footprint.reads(arguments.logits, rows * arguments.classes);
        footprint.reads(arguments.labels, rows);
        footprint.reads(arguments.targets, rows * arguments.classes);
        footprint.writes(arguments.loss, rows);
        footprint.writes(arguments.gradient, rows * arguments.classes);
        footprint.writes(arguments.hit, rows);
        footprint.writes(arguments.fault, 1);
      });
}

}  // namespace ct::cpu
