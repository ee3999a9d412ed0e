// The ends of a step: moving samples into and out of a batch, and the metric and counter update.
#include "cpu/array.hpp"

namespace ct::cpu {
namespace {

i64 sample_number(const BatchArgs& arguments, i64 row) {
  const i64 position = i64{*arguments.cursor} + row;
  return arguments.order ? arguments.order[position] : position;
}

bool is_plain(const BatchArray& array) {
  return array.samples.dtype == array.batch.dtype && !is_narrow(array.batch);
}

// So short a loop has many samples on their way from memory at once.
void load_single_words(const BatchArgs& arguments, const BatchArray array, Range rows) {
  const i64 cursor = *arguments.cursor;
  const i32* order = arguments.order;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const i64 sample = order ? order[cursor + row] : cursor + row;
    static_cast<u32*>(array.batch.data)[row] = static_cast<const u32*>(array.samples.data)[sample];
  }
}

void load_part(const BatchArgs& arguments, const BatchArray array, Range rows, Range columns) {
  // Samples lie anywhere in memory, so the processor cannot foresee them.
  const i64 rows_ahead = columns.size() > kCacheLineFloats ? 4 : 16;
  const auto source_of = [&](i64 row) {
    return array.samples + (sample_number(arguments, row) * array.width + columns.begin);
  };
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const Array batch = array.batch + (row * array.width + columns.begin);
    const float* upcoming = words_of(source_of(std::min(row + rows_ahead, rows.end - 1)));
    if (!is_plain(array)) {
      prefetch_run(upcoming, divide_up(columns.size() * size_of(array.samples.dtype), 4));
      convert_run(batch, source_of(row), columns.size());
      continue;
    }
    const float* source = words_of(source_of(row));
    float* target = words_of(batch);
    for_each_vector(columns.size(), [&](i64 i, i64 count) CT_LAMBDA {
      prefetch_run(upcoming + i, 1);
      store(target + i, load(source + i, count), count);
    });
  }
}

// A batch of few, wide rows is shared by columns, as the GEMM that reads it will be.
void load_share(const BatchArgs& arguments, i64 parts, i64 part) {
  constexpr i64 kLeastColumns = 128;
  const i64 rows = arguments.rows;
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray& array = arguments.arrays[number];
    if (array.width == 1 && is_plain(array)) {
      load_single_words(arguments, array, part_of(rows, parts, part));
    } else if (array.width >= std::max(4 * rows, kLeastColumns * parts)) {
      load_part(arguments, array, {0, rows}, part_of(array.width, parts, part, kCacheLineFloats));
    } else {
      load_part(arguments, array, part_of(rows, parts, part), {0, array.width});
    }
  }
}

void store_share(const BatchArgs& arguments, i64 parts, i64 part) {
  const Range rows = part_of(arguments.rows, parts, part);
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray array = arguments.arrays[number];
    for (i64 row = rows.begin; row < rows.end; ++row) {
      convert_run(array.samples + sample_number(arguments, row) * array.width,
                  array.batch + row * array.width, array.width);
    }
  }
}

i64 parts_of(const BatchArgs& arguments, const Builder& builder) {
  i64 row_cycles = 0;
  for (int number = 0; number < arguments.count; ++number) {
    // A row's first line comes from main memory.
    row_cycles += 100 + arguments.arrays[number].width / 2;
  }
  return builder.threads_for(arguments.rows * row_cycles, arguments.rows);
}

void update_metrics(const MetricUpdateArgs& arguments) {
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
  builder.reads(arguments.cursor, 1);
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray& array = arguments.arrays[number];
    builder.writes(array.batch, {0, arguments.rows * array.width});
  }
  const i64 parts = parts_of(arguments, builder);
  builder.stage(parts, [=](i64 part, float*) { load_share(arguments, parts, part); });
}

void prepare_store_batch(const BatchArgs& arguments, Builder& builder) {
  // The samples' extent is unknown, so this declares nothing and runs alone.
  const i64 parts = parts_of(arguments, builder);
  builder.stage(parts, [=](i64 part, float*) { store_share(arguments, parts, part); });
}

void prepare_update_metrics(const MetricUpdateArgs& arguments, Builder& builder) {
  for (int number = 0; number < arguments.total_count; ++number) {
    builder.reads(arguments.totals[number].values, arguments.totals[number].size);
    builder.writes(arguments.totals[number].total, 1);
  }
  for (int number = 0; number < arguments.counter_count; ++number) {
    builder.writes(arguments.counters[number].value, 1);
  }
  builder.stage(1, [arguments](i64, float*) { update_metrics(arguments); });
}

}  // namespace ct::cpu
