// The ends of a step: moving samples into and out of a batch, and the tally.
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

i64 sample_number(const BatchArgs& arguments, i64 row) {
  const i64 position = i64{*arguments.cursor} + row;
  return arguments.order ? arguments.order[position] : position;
}

void widen_bytes(float* target, const u8* source, i64 size) {
  using Bytes = u8 __attribute__((vector_size(kLanes), aligned(1)));
  i64 i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    const IntVec whole =
        __builtin_convertvector(*reinterpret_cast<const Bytes*>(source + i), IntVec);
    store(target + i, Lanes<Vec>::from_int(whole));
  }
  for (; i < size; ++i) target[i] = source[i];
}

void load_rows(const BatchArgs& arguments, Range rows) {
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray array = arguments.arrays[number];
    for (i64 row = rows.begin; row < rows.end; ++row) {
      const i64 start = sample_number(arguments, row) * array.width;
      float* target = static_cast<float*>(array.batch) + row * array.width;
      if (array.dtype == DType::uint8) {
        widen_bytes(target, static_cast<const u8*>(array.samples) + start, array.width);
      } else {
        copy_run(target, static_cast<const float*>(array.samples) + start, array.width);
      }
    }
  }
}

void store_rows(const BatchArgs& arguments, Range rows) {
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray array = arguments.arrays[number];
    for (i64 row = rows.begin; row < rows.end; ++row) {
      copy_run(static_cast<float*>(array.samples) + sample_number(arguments, row) * array.width,
               static_cast<const float*>(array.batch) + row * array.width, array.width);
    }
  }
}

// The samples' extent is unknown, so these calls declare nothing and run alone.
void prepare_batch(const BatchArgs& arguments, Builder& builder,
                   void (*move)(const BatchArgs&, Range)) {
  i64 row_cycles = 0;
  for (int number = 0; number < arguments.count; ++number) {
    row_cycles += 20 + arguments.arrays[number].width / 2;
  }
  builder.split(arguments.rows, 1, arguments.rows * row_cycles,
                [arguments, move](Range rows, float*) { move(arguments, rows); });
}

void tally(const TallyArgs& arguments) {
  for (int number = 0; number < arguments.total_count; ++number) {
    const Total& total = arguments.totals[number];
    const Vec sum = sum_vectors(
        total.size, [&](i64 i, i64 count) CT_LAMBDA { return load(total.values + i, count); });
    *total.total += double{total.scale} * sum_lanes(sum);
  }
  for (int number = 0; number < arguments.counter_count; ++number) {
    *arguments.counters[number].value += arguments.counters[number].increment;
  }
}

}  // namespace

void prepare_load_batch(const BatchArgs& arguments, Builder& builder) {
  prepare_batch(arguments, builder, load_rows);
}

void prepare_store_batch(const BatchArgs& arguments, Builder& builder) {
  prepare_batch(arguments, builder, store_rows);
}

void prepare_tally(const TallyArgs& arguments, Builder& builder) {
  for (int number = 0; number < arguments.total_count; ++number) {
    builder.reads(arguments.totals[number].values, arguments.totals[number].size);
    builder.writes(arguments.totals[number].total, 1);
  }
  for (int number = 0; number < arguments.counter_count; ++number) {
    builder.writes(arguments.counters[number].value, 1);
  }
  builder.stage(1, [arguments](i64, float*) { tally(arguments); });
}

}  // namespace ct::cpu
