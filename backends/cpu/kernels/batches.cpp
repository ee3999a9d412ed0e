// The ends of a step: moving samples into and out of a batch, and the tally.
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

i64 sample_number(const BatchArgs& arguments, i64 row) {
  const i64 position = i64{*arguments.cursor} + row;
  return arguments.order ? arguments.order[position] : position;
}

void widen_bytes(float* target, const u8* source, i64 size) {
  typedef u8 Bytes __attribute__((vector_size(kLanes), aligned(1)));
  i64 i = 0;
  for (; i + kLanes <= size; i += kLanes) {
    const IntVec whole =
        __builtin_convertvector(*reinterpret_cast<const Bytes*>(source + i), IntVec);
    store(target + i, Lanes<Vec>::from_int(whole));
  }
  for (; i < size; ++i) target[i] = source[i];
}

// So short a loop has many samples on their way from memory at once.
void load_single_words(const BatchArgs& arguments, const BatchArray array, Range rows) {
  const i64 cursor = *arguments.cursor;
  const i32* order = arguments.order;
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const i64 sample = order ? order[cursor + row] : cursor + row;
    static_cast<u32*>(array.batch)[row] = static_cast<const u32*>(array.samples)[sample];
  }
}

void load_part(const BatchArgs& arguments, const BatchArray array, Range rows, Range columns) {
  // Samples lie anywhere in memory, so the processor cannot foresee them.
  const i64 rows_ahead = columns.size() > kCacheLineFloats ? 4 : 16;
  const bool is_bytes = array.dtype == DType::uint8;
  const auto source_of = [&](i64 row) {
    const i64 start = sample_number(arguments, row) * array.width + columns.begin;
    return static_cast<const u8*>(array.samples) + start * (is_bytes ? 1 : sizeof(float));
  };
  for (i64 row = rows.begin; row < rows.end; ++row) {
    float* target = static_cast<float*>(array.batch) + row * array.width + columns.begin;
    const auto* upcoming =
        reinterpret_cast<const float*>(source_of(std::min(row + rows_ahead, rows.end - 1)));
    if (is_bytes) {
      prefetch_run(upcoming, divide_up(columns.size(), sizeof(float)));
      widen_bytes(target, source_of(row), columns.size());
      continue;
    }
    const auto* source = reinterpret_cast<const float*>(source_of(row));
    for_each_vector(columns.size(), [&](i64 i, i64 count) CT_LAMBDA {
      prefetch_run(upcoming + i, 1);
      store(target + i, load(source + i, count), count);
    });
  }
}

// A batch of few, wide rows is shared by columns, as the matrix product that reads it will be.
void load_share(const BatchArgs& arguments, i64 parts, i64 part) {
  constexpr i64 kLeastColumns = 128;
  const i64 rows = arguments.rows;
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray& array = arguments.arrays[number];
    if (array.width == 1 && array.dtype != DType::uint8) {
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
      copy_run(static_cast<float*>(array.samples) + sample_number(arguments, row) * array.width,
               static_cast<const float*>(array.batch) + row * array.width, array.width);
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
  builder.reads(arguments.cursor, 1);
  for (int number = 0; number < arguments.count; ++number) {
    const BatchArray& array = arguments.arrays[number];
    builder.writes(static_cast<float*>(array.batch), arguments.rows * array.width);
  }
  const i64 parts = parts_of(arguments, builder);
  builder.stage(parts, [=](i64 part, float*) { load_share(arguments, parts, part); });
}

void prepare_store_batch(const BatchArgs& arguments, Builder& builder) {
  // The samples' extent is unknown, so this declares nothing and runs alone.
  const i64 parts = parts_of(arguments, builder);
  builder.stage(parts, [=](i64 part, float*) { store_share(arguments, parts, part); });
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
