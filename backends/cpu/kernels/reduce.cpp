// y (outer, inner) from x (outer, extent, inner). Long extents are halved recursively, so a sum's
// error grows with their logarithm. Threads share the results; where the results are few, they
// share the extent instead, and a second stage reduces what they found.
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

// The columns that are reduced together when `inner` is more than 1.
constexpr i64 kStripFloats = 1024;

template <ReduceOp kOp>
struct Fold {
  static CT_INLINE float identity() {
    if (kOp == ReduceOp::sum) return 0;
    if (kOp == ReduceOp::product) return 1;
    return kOp == ReduceOp::max ? -maths::infinity<float>() : maths::infinity<float>();
  }

  static CT_INLINE Vec combine(Vec a, Vec b) {
    if (kOp == ReduceOp::sum) return a + b;
    if (kOp == ReduceOp::product) return a * b;
    return kOp == ReduceOp::max ? maths::maximum(a, b) : maths::minimum(a, b);
  }

  static Vec along_lanes(const float* x, i64 size) {
    constexpr i64 kLongestLeaf = 128 * kLanes;
    if (size > kLongestLeaf) {
      const i64 half = round_up(size / 2, kCacheLineFloats);
      const Vec first = along_lanes(x, half);
      return combine(first, along_lanes(x + half, size - half));
    }
    Vec total = broadcast(identity());
    for (; size >= 4 * kLanes; size -= 4 * kLanes, x += 4 * kLanes) {
      total = combine(total, combine(combine(load(x), load(x + kLanes)),
                                     combine(load(x + 2 * kLanes), load(x + 3 * kLanes))));
    }
    for (; size > 0; size -= kLanes, x += kLanes)
      total = combine(total, load_or(x, size, identity()));
    return total;
  }

  // In every lane.
  static CT_INLINE Vec along_row(const float* x, i64 size) {
    return fold_lanes(along_lanes(x, size), [](Vec a, Vec b) CT_LAMBDA { return combine(a, b); });
  }

  // Leaves the result in the first strip of `strips`, and uses one more for each halving.
  static void down_columns(const float* x, i64 stride, i64 rows, i64 columns, float* strips) {
    constexpr i64 kTallestLeaf = 32;
    constexpr i64 kRowsAtOnce = 8;  // more could collide in one set of the cache
    if (rows > kTallestLeaf) {
      const i64 half = round_up(rows / 2, kRowsAtOnce);
      float* second = strips + kStripFloats;
      down_columns(x, stride, half, columns, strips);
      down_columns(x + half * stride, stride, rows - half, columns, second);
      for (i64 i = 0; i < columns; i += kLanes) {
        store(strips + i, combine(load(strips + i), load(second + i)));
      }
      return;
    }
    for (i64 first = 0; first < rows; first += kRowsAtOnce) {
      const i64 end = std::min(rows, first + kRowsAtOnce);
      for_each_vector(columns, [&](i64 i, i64 count) CT_LAMBDA {
        Vec total = first == 0 ? broadcast(identity()) : load(strips + i);
        for (i64 row = first; row < end; ++row) {
          total = combine(total, load(x + row * stride + i, count));
        }
        store(strips + i, total);
      });
    }
  }
};

// A piece is a row if `inner` is 1, and otherwise a strip of one outer slice.
i64 strips_of(const ReduceArgs& r) { return divide_up(r.inner, kStripFloats); }

Range columns_of(const ReduceArgs& r, i64 strip) {
  return part_of(r.inner, strips_of(r), strip, kCacheLineFloats);
}

template <ReduceOp kOp>
void fold_pieces(const ReduceArgs r, Range pieces, float* scratch) {
  float* y = static_cast<float*>(r.y);
  const auto scaled = [&](Vec total)
                          CT_LAMBDA { return kOp == ReduceOp::sum ? total * r.scale : total; };
  for (i64 piece = pieces.begin; piece < pieces.end; ++piece) {
    if (r.inner == 1) {
      y[piece] = scaled(Fold<kOp>::along_row(r.x + piece * r.extent, r.extent))[0];
      continue;
    }
    const i64 outer = piece / strips_of(r);
    const Range columns = columns_of(r, piece % strips_of(r));
    Fold<kOp>::down_columns(r.x + outer * r.extent * r.inner + columns.begin, r.inner, r.extent,
                            columns.size(), scratch);
    for_each_vector(columns.size(), [&](i64 i, i64 count) CT_LAMBDA {
      store(y + outer * r.inner + columns.begin + i, scaled(load(scratch + i)), count);
    });
  }
}

template <ReduceOp kOp>
void choose_pieces(const ReduceArgs r, Range pieces, float*) {
  i32* y = static_cast<i32*>(r.y);
  for (i64 piece = pieces.begin; piece < pieces.end; ++piece) {
    if (r.inner == 1) {
      const float* row = r.x + piece * r.extent;
      y[piece] = find_first(row, r.extent, Fold<kOp>::along_row(row, r.extent));
      continue;
    }
    const i64 outer = piece / strips_of(r);
    const Range columns = columns_of(r, piece % strips_of(r));
    const float* x = r.x + outer * r.extent * r.inner + columns.begin;
    for (i64 i = 0; i < columns.size(); i += kLanes) {
      const i64 count = columns.size() - i;
      Vec best = broadcast(-maths::infinity<float>());
      IntVec choice{};
      for (i64 row = 0; row < r.extent; ++row) {
        const Vec value = load(x + row * r.inner + i, count);
        const Vec candidate = kOp == ReduceOp::max ? value : -value;
        const IntVec wins = displaces(candidate, best);
        best = wins ? candidate : best;
        choice = wins ? IntVec{} + static_cast<i32>(row) : choice;
      }
      store(reinterpret_cast<float*>(y + outer * r.inner + columns.begin + i),
            bit_cast<Vec>(choice), count);
    }
  }
}

using ReducePieces = void (*)(ReduceArgs, Range, float*);

ReducePieces reducer_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::sum:
      return fold_pieces<ReduceOp::sum>;
    case ReduceOp::product:
      return fold_pieces<ReduceOp::product>;
    case ReduceOp::max:
      return fold_pieces<ReduceOp::max>;
    case ReduceOp::min:
      return fold_pieces<ReduceOp::min>;
    case ReduceOp::argmax:
      return choose_pieces<ReduceOp::max>;
    default:
      return choose_pieces<ReduceOp::min>;
  }
}

i64 cycles_of(const ReduceArgs& r) {
  if (r.inner == 1) return r.outer * (12 + r.extent / 6);
  return r.outer * (40 + r.extent * round_up(r.inner, kLanes) / 6);
}

i64 scratch_floats(const ReduceArgs& r) {
  const int halvings = 64 - __builtin_clzll(r.extent);
  return (halvings + 1) * kStripFloats;
}

}  // namespace

void prepare_reduce(const ReduceArgs& r, Builder& builder) {
  const ReducePieces reduce = reducer_of(r.op);
  const i64 pieces = r.outer * strips_of(r);
  constexpr i64 kLeastSliceExtent = 16;
  const i64 slices = builder.threads_for(cycles_of(r), divide_up(r.extent, kLeastSliceExtent));
  const bool chooses = r.op == ReduceOp::argmax || r.op == ReduceOp::argmin;
  if (chooses || slices == 1 || r.outer >= slices) {
    builder.split_rows(
        pieces, cycles_of(r), [=](Range part, float* scratch) { reduce(r, part, scratch); },
        [&](Range part, Footprint& footprint) {
          const Range outer{part.begin / strips_of(r), divide_up(part.end, strips_of(r))};
          footprint.reads(r.x, outer * (r.extent * r.inner));
          footprint.writes(static_cast<float*>(r.y), outer * r.inner);
        },
        scratch_floats(r));
    return;
  }
  builder.reads(r.x, r.outer * r.extent * r.inner);
  builder.writes(static_cast<float*>(r.y), r.outer * r.inner);
  const SharedScratch found = builder.shared_scratch(r.outer * slices * r.inner);
  builder.stage(
      r.outer * slices,
      [=](i64 task, float* scratch) {
        const Range rows = part_of(r.extent, slices, task % slices);
        const float* x = r.x + (task / slices * r.extent + rows.begin) * r.inner;
        reduce({x, found.data() + task * r.inner, 1, rows.size(), r.inner, r.op, 1},
               {0, strips_of(r)}, scratch);
      },
      scratch_floats(r));
  builder.split(
      pieces, 1, r.outer * slices * r.inner / 4,
      [=](Range part, float* scratch) {
        reduce({found.data(), r.y, r.outer, slices, r.inner, r.op, r.scale}, part, scratch);
      },
      scratch_floats(r));
}

}  // namespace ct::cpu
