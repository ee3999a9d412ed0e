// Moves rows between a table (outer, extent, inner) and a list of rows (outer, count, inner).
#include "cpu/array.hpp"

namespace ct::cpu {
namespace {

// `part` counts the rows of every outer slice, end to end.
void gather_rows(const IndexArgs arguments, Range part) {
  const i64 inner = arguments.inner;
  Array table = arguments.table + part.begin / arguments.count * arguments.extent * inner;
  i64 position = part.begin % arguments.count;
  for (i64 row = part.begin; row < part.end; ++row) {
    const Array target = arguments.rows + row * inner;
    const i64 index = arguments.indices[position];
    if (index < 0 || index >= arguments.extent) {
      raise_fault(arguments.fault);
      __builtin_memset(target.data, 0, inner * size_of(target.dtype));
    } else {
      convert_run(target, table + index * inner, inner);
    }
    if (++position == arguments.count) {
      position = 0;
      table = table + arguments.extent * inner;
    }
  }
}

void scatter_rows(const IndexArgs arguments, Range part) {
  for (i64 row = part.begin; row < part.end; ++row) {
    const i64 index = arguments.indices[row % arguments.count];
    if (index < 0 || index >= arguments.extent) {
      raise_fault(arguments.fault);
      continue;
    }
    const i64 target = row / arguments.count * arguments.extent + index;
    convert_run(arguments.table + target * arguments.inner, arguments.rows + row * arguments.inner,
                arguments.inner);
  }
}

// A thread owns some of the table's rows and passes over the indices of all others, so each sum
// keeps its order. `part` counts the table rows of every outer slice, end to end.
template <bool kNarrow>
void scatter_into(const IndexArgs arguments, Range part) {
  const i64 inner = arguments.inner;
  const i64 extent = arguments.extent;
  const bool are_integers = is_integer(arguments.rows.dtype);
  fill_run(words_of(arguments.table) + part.begin * inner, Vec{}, part.size() * inner);
  for (i64 outer = part.begin / extent; outer * extent < part.end; ++outer) {
    for (i64 position = 0; position < arguments.count; ++position) {
      const i64 index = arguments.indices[position];
      if (index < 0 || index >= extent) {
        raise_fault(arguments.fault);
        continue;
      }
      const i64 row = outer * extent + index;
      if (row < part.begin || row >= part.end) continue;
      float* target = words_of(arguments.table) + row * inner;
      const i64 source = (outer * arguments.count + position) * inner;
      for_each_vector(inner, [&](i64 i, i64 count) CT_LAMBDA {
        const Vec sum = load(target + i, count);
        const Vec term = load<kNarrow>(arguments.rows, source + i, count);
        store(target + i, are_integers ? bit_cast<Vec>(bits_of(sum) + bits_of(term)) : sum + term,
              count);
      });
    }
  }
}

i64 row_cycles(const IndexArgs& arguments) { return 4 + arguments.inner / 4; }

}  // namespace

void prepare_gather(const IndexArgs& arguments, Builder& builder) {
  const i64 rows = arguments.outer * arguments.count;
  builder.split_rows(
      rows, rows * row_cycles(arguments),
      [arguments](Range part, float*) { gather_rows(arguments, part); },
      [&](Range part, Footprint& footprint) {
        footprint.reads(arguments.table, {0, arguments.outer * arguments.extent * arguments.inner});
        footprint.reads(arguments.indices, arguments.count);
        footprint.writes(arguments.rows, part * arguments.inner);
        footprint.writes(arguments.fault, 1);
      });
}

void prepare_scatter(const IndexArgs& arguments, Builder& builder) {
  const i64 rows = arguments.outer * arguments.count;
  builder.reads(arguments.rows, {0, rows * arguments.inner});
  builder.reads(arguments.indices, arguments.count);
  builder.writes(arguments.table, {0, arguments.outer * arguments.extent * arguments.inner});
  builder.writes(arguments.fault, 1);
  builder.split(rows, 1, rows * row_cycles(arguments),
                [arguments](Range part, float*) { scatter_rows(arguments, part); });
}

void prepare_scatter_add(const IndexArgs& arguments, Builder& builder) {
  const i64 rows = arguments.outer * arguments.count;
  const i64 table_rows = arguments.outer * arguments.extent;
  builder.reads(arguments.rows, {0, rows * arguments.inner});
  builder.reads(arguments.indices, arguments.count);
  builder.writes(arguments.table, {0, table_rows * arguments.inner});
  builder.writes(arguments.fault, 1);
  const auto add = is_narrow(arguments.rows) ? scatter_into<true> : scatter_into<false>;
  builder.split(table_rows, 1, rows * row_cycles(arguments) + table_rows * arguments.inner / 8,
                [=](Range part, float*) { add(arguments, part); });
}

}  // namespace ct::cpu
