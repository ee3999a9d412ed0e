// Sorts each row as 64-bit keys: a value's order, then its column, which makes the sort stable.
#include "cpu/array.hpp"

namespace ct::cpu {
namespace {

void sort_row(const SortArgs& call, i64 row, float* scratch) {
  u64* keys = reinterpret_cast<u64*>(scratch);
  float* values = scratch + 2 * call.columns;
  load_registers(call.x + row * call.columns, 1, call.columns, values);
  const u32 flipped_bits = call.descending ? ~0u : 0;
  for (i64 i = 0; i < call.columns; ++i) {
    keys[i] = u64{sort_key(call.x.dtype, values[i]) ^ flipped_bits} << 32 | i;
  }
  std::nth_element(keys, keys + call.count, keys + call.columns);
  std::sort(keys, keys + call.count);
  for (i64 i = 0; i < call.count; ++i) call.indices[row * call.count + i] = i32(keys[i]);
}

}  // namespace

void prepare_sort(const SortArgs& call, Builder& builder) {
  builder.split_rows(
      call.rows, call.rows * (20 * call.columns + 100 * call.count),
      [call](Range rows, float* scratch) {
        for (i64 row = rows.begin; row < rows.end; ++row) sort_row(call, row, scratch);
      },
      [&](Range rows, Footprint& footprint) {
        footprint.reads(call.x, rows * call.columns);
        footprint.writes(call.indices, rows * call.count);
      },
      3 * call.columns);
}

}  // namespace ct::cpu
