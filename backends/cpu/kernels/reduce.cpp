// y (outer, inner) from x (outer, extent, inner). Long extents are halved recursively, so a sum's
// error grows with their logarithm. Threads share the results; where the results are few, they
// share the extent instead, and a second stage reduces what they found.
#include "cpu/array.hpp"

namespace ct::cpu {
namespace {

// The columns that are reduced together when `inner` is more than 1.
constexpr i64 kStripFloats = 1024;

// Vectors hold registers: int32 bits for integers, and otherwise floats.
template <ReduceOp kOp, bool kInteger, bool kNarrow>
struct Fold {
  static constexpr bool kIsScaled = kOp == ReduceOp::sum && !kInteger;

  static CT_INLINE Vec identity() {
    if (kOp == ReduceOp::sum) return Vec{};
    if (kOp == ReduceOp::product) return kInteger ? bit_cast<Vec>(IntVec{} + 1) : broadcast(1);
    const Vec lowest =
        kInteger ? bit_cast<Vec>(BitsVec{} + maths::kSignBit) : -maths::infinity<Vec>();
    return kOp == ReduceOp::max ? lowest : kInteger ? bit_cast<Vec>(~bits_of(lowest)) : -lowest;
  }

  // For a maximum or a minimum: where `candidate`, seen later, replaces `best`.
  static CT_INLINE IntVec wins(Vec candidate, Vec best) {
    if (!kInteger)
      return kOp == ReduceOp::max ? displaces(candidate, best) : displaces(-candidate, -best);
    const IntVec a = int_bits_of(candidate), b = int_bits_of(best);
    return kOp == ReduceOp::max ? a > b : a < b;
  }

  static CT_INLINE Vec combine(Vec a, Vec b) {
    if (kOp == ReduceOp::sum) return kInteger ? bit_cast<Vec>(bits_of(a) + bits_of(b)) : a + b;
    if (kOp == ReduceOp::product) return kInteger ? bit_cast<Vec>(bits_of(a) * bits_of(b)) : a * b;
    if (kInteger) return wins(b, a) ? b : a;
    return kOp == ReduceOp::max ? maths::maximum(a, b) : maths::minimum(a, b);
  }

  static CT_INLINE Vec read(const Array& x, i64 index, i64 count) {
    return load<kNarrow>(x, index, count);
  }

  static Vec along_lanes(const Array& array, i64 size) {
    constexpr i64 kLongestLeaf = 128 * kLanes;
    if (size > kLongestLeaf) {
      const i64 half = round_up(size / 2, kCacheLineFloats);
      const Vec first = along_lanes(array, half);
      return combine(first, along_lanes(array + half, size - half));
    }
    float widened[kNarrow ? kLongestLeaf : 1];
    if (kNarrow) load_registers(array, 1, size, widened);
    const float* x = kNarrow ? widened : words_of(array);
    Vec total = identity();
    for (; size >= 4 * kLanes; size -= 4 * kLanes, x += 4 * kLanes) {
      total = combine(total, combine(combine(load(x), load(x + kLanes)),
                                     combine(load(x + 2 * kLanes), load(x + 3 * kLanes))));
    }
    for (; size > 0; size -= kLanes, x += kLanes) {
      total = combine(total, lane_numbers() < i32(size) ? load(x, size) : identity());
    }
    return total;
  }

  // The index of the first element that the best does not beat.
  static i64 find(const Array& x, i64 size, Vec best) {
    for (i64 i = 0; i < size; i += kLanes) {
      const int lane = first_true(~wins(best, read(x, i, size - i)));
      if (lane < kLanes) return i + lane;
    }
    return 0;
  }

  // In every lane.
  static CT_INLINE Vec along_row(const Array& x, i64 size) {
    return fold_lanes(along_lanes(x, size), [](Vec a, Vec b) CT_LAMBDA { return combine(a, b); });
  }

  // Leaves the result in the first strip of `strips`, and uses one more for each halving.
  static void down_columns(const Array& x, i64 stride, i64 rows, i64 columns, float* strips) {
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
        Vec total = first == 0 ? identity() : load(strips + i);
        for (i64 row = first; row < end; ++row) {
          total = combine(total, read(x, row * stride + i, count));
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

template <class Fold>
void fold_pieces(const ReduceArgs r, Range pieces, float* scratch) {
  float* y = static_cast<float*>(r.y);
  const auto scaled = [&](Vec total)
                          CT_LAMBDA { return Fold::kIsScaled ? total * r.scale : total; };
  for (i64 piece = pieces.begin; piece < pieces.end; ++piece) {
    if (r.inner == 1) {
      y[piece] = scaled(Fold::along_row(r.x + piece * r.extent, r.extent))[0];
      continue;
    }
    const i64 outer = piece / strips_of(r);
    const Range columns = columns_of(r, piece % strips_of(r));
    Fold::down_columns(r.x + outer * r.extent * r.inner + columns.begin, r.inner, r.extent,
                       columns.size(), scratch);
    for_each_vector(columns.size(), [&](i64 i, i64 count) CT_LAMBDA {
      store(y + outer * r.inner + columns.begin + i, scaled(load(scratch + i)), count);
    });
  }
}

template <class Fold>
void choose_pieces(const ReduceArgs r, Range pieces, float*) {
  i32* y = static_cast<i32*>(r.y);
  for (i64 piece = pieces.begin; piece < pieces.end; ++piece) {
    if (r.inner == 1) {
      const Array row = r.x + piece * r.extent;
      y[piece] = Fold::find(row, r.extent, Fold::along_row(row, r.extent));
      continue;
    }
    const i64 outer = piece / strips_of(r);
    const Range columns = columns_of(r, piece % strips_of(r));
    const Array x = r.x + (outer * r.extent * r.inner + columns.begin);
    for (i64 i = 0; i < columns.size(); i += kLanes) {
      const i64 count = columns.size() - i;
      Vec best = Fold::identity();
      IntVec choice{};
      for (i64 row = 0; row < r.extent; ++row) {
        const Vec candidate = Fold::read(x, row * r.inner + i, count);
        const IntVec wins = Fold::wins(candidate, best);
        best = wins ? candidate : best;
        choice = wins ? IntVec{} + static_cast<i32>(row) : choice;
      }
      store(reinterpret_cast<float*>(y + outer * r.inner + columns.begin + i),
            bit_cast<Vec>(choice), count);
    }
  }
}

using ReducePieces = void (*)(ReduceArgs, Range, float*);

template <bool kInteger, bool kNarrow>
ReducePieces reducer_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::sum:
      return fold_pieces<Fold<ReduceOp::sum, kInteger, kNarrow>>;
    case ReduceOp::product:
      return fold_pieces<Fold<ReduceOp::product, kInteger, kNarrow>>;
    case ReduceOp::max:
      return fold_pieces<Fold<ReduceOp::max, kInteger, kNarrow>>;
    case ReduceOp::min:
      return fold_pieces<Fold<ReduceOp::min, kInteger, kNarrow>>;
    case ReduceOp::argmax:
      return choose_pieces<Fold<ReduceOp::max, kInteger, kNarrow>>;
    default:
      return choose_pieces<Fold<ReduceOp::min, kInteger, kNarrow>>;
  }
}

ReducePieces reducer_of(ReduceOp op, const Array& x) {
  if (is_integer(x.dtype))
    return (is_narrow(x) ? reducer_of<true, true> : reducer_of<true, false>)(op);
  return (is_narrow(x) ? reducer_of<false, true> : reducer_of<false, false>)(op);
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
  const ReducePieces reduce = reducer_of(r.op, r.x);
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
  builder.reads(r.x, {0, r.outer * r.extent * r.inner});
  builder.writes(static_cast<float*>(r.y), r.outer * r.inner);
  const SharedScratch found = builder.shared_scratch(r.outer * slices * r.inner);
  builder.stage(
      r.outer * slices,
      [=](i64 task, float* scratch) {
        const Range rows = part_of(r.extent, slices, task % slices);
        const Array x = r.x + (task / slices * r.extent + rows.begin) * r.inner;
        reduce({x, found.data() + task * r.inner, 1, rows.size(), r.inner, r.op, 1},
               {0, strips_of(r)}, scratch);
      },
      scratch_floats(r));
  const DType partial = is_integer(r.x.dtype) ? DType::int32 : DType::float32;
  const ReducePieces merge = reducer_of(r.op, {nullptr, partial});
  builder.split(
      pieces, 1, r.outer * slices * r.inner / 4,
      [=](Range part, float* scratch) {
        merge({{found.data(), partial}, r.y, r.outer, slices, r.inner, r.op, r.scale}, part,
              scratch);
      },
      scratch_floats(r));
}

}  // namespace ct::cpu
