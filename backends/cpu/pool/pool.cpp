// Pooling and its gradient. Each result gathers a few terms: a window its cells, and a cell the
// windows that cover it. The terms are listed beforehand for each axis, and columns with equal
// lists are done together, so the loops test no bounds. Tasks take rows of the result.
#include <map>
#include <memory>
#include <tuple>

#include "cpu/conv/images.hpp"
#include "cpu/conv/prefetch.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu {
namespace {

struct Term {
  i64 offset;    // in floats, from the first term
  i32 tap;       // this axis's share of a winner's number
  float weight;  // in an average

  bool operator<(const Term& other) const {
    return std::tie(offset, tap, weight) < std::tie(other.offset, other.tap, other.weight);
  }
};
using Terms = std::vector<Term>;

// The positions along one axis of the result, by kind.
struct AxisTerms {
  struct Position {
    i64 first;  // the first term's offset in the source
    i64 kind;
  };
  std::vector<Position> positions;
  std::vector<Terms> kinds;
};

AxisTerms list_terms(const WindowAxis& axis, PoolMode mode, bool is_backward, i64 source_stride,
                     i32 tap_stride) {
  const auto corner_of = [&](i64 window) { return window * axis.stride - axis.padding; };
  const auto cells_in = [&](i64 window) {
    return Range{std::max<i64>(corner_of(window), 0),
                 std::min<i64>(corner_of(window) + axis.size, axis.input)};
  };
  const auto windows_on = [&](i64 cell) {
    return Range{divide_up(std::max<i64>(cell + axis.padding - axis.size + 1, 0), axis.stride),
                 std::min<i64>((cell + axis.padding) / axis.stride + 1, axis.output)};
  };
  AxisTerms result;
  std::map<Terms, i64> numbers;
  Terms terms;
  for (i64 position = 0; position < (is_backward ? axis.input : axis.output); ++position) {
    const Range sources = is_backward ? windows_on(position) : cells_in(position);
    terms.clear();
    for (i64 source = sources.begin; source < sources.end; ++source) {
      const i64 window = is_backward ? source : position;
      const i32 tap = (is_backward ? position : source) - corner_of(window);
      const i64 offset = (source - sources.begin) * source_stride;
      terms.push_back(mode == PoolMode::max ? Term{offset, tap * tap_stride, 1}
                                            : Term{offset, 0, 1.0f / cells_in(window).size()});
    }
    const auto [entry, is_new] = numbers.try_emplace(terms, numbers.size());
    if (is_new) result.kinds.push_back(terms);
    result.positions.push_back({terms.empty() ? 0 : sources.begin * source_stride, entry->second});
  }
  return result;
}

Term joined(const Term& down, const Term& across) {
  return {down.offset + across.offset, down.tap + across.tap, down.weight * across.weight};
}

// One vector of a row of results.
struct Slot {
  i64 source;
  i64 target;
};

// Winners are moved as floats, bit for bit.
struct Row {
  const float* source;
  float* target;
  float* argmax;
};

// A rule starts from nothing, adds the terms of a slot in order, and writes its result.
template <bool kHeedsNan>
struct Maximum {
  Vec best = broadcast(-maths::infinity<float>());
  Vec sum{};  // shows a NaN at the cost of one addition
  IntVec winner;

  CT_INLINE explicit Maximum(i32 first_tap) : winner(IntVec{} + first_tap) {}
  CT_INLINE void add(const Row& row, i64 at, const Term& term, i64 count) {
    const Vec cell = load(row.source + at, count);
    const IntVec wins = kHeedsNan ? displaces(cell, best) : cell > best;
    winner = wins ? IntVec{} + term.tap : winner;
    best = kHeedsNan ? (wins ? cell : best) : first_if_greater(cell, best);
    sum += cell;
  }
  CT_INLINE void end_line() {}
  CT_INLINE Vec write(const Row& row, i64 at, i64 count) const {
    store(row.target + at, best, count);
    if (row.argmax) store(row.argmax + at, bit_cast<Vec>(winner), count);
    return sum;
  }
};

struct ToWinners {
  Vec sum{};

  CT_INLINE explicit ToWinners(i32) {}
  CT_INLINE void add(const Row& row, i64 at, const Term& term, i64 count) {
    const Vec more = sum + load(row.source + at, count);
    sum = bit_cast<IntVec>(load(row.argmax + at, count)) == term.tap ? more : sum;
  }
  CT_INLINE void end_line() {}
  CT_INLINE Vec write(const Row& row, i64 at, i64 count) const {
    store(row.target + at, sum, count);
    return Vec{};
  }
};

// Lines are summed apart, so that rounding errors grow slowly in a large window.
struct Average {
  Vec sum{};
  Vec line{};

  CT_INLINE explicit Average(i32) {}
  CT_INLINE void add(const Row& row, i64 at, const Term& term, i64 count) {
    line += load(row.source + at, count) * term.weight;
  }
  CT_INLINE void end_line() { sum += std::exchange(line, Vec{}); }
  CT_INLINE Vec write(const Row& row, i64 at, i64 count) const {
    store(row.target + at, sum, count);
    return Vec{};
  }
};

// Both return the sum of what the rule's `write` returns.
template <class Rule, bool kIsNarrow>
Vec gather_any(Row row, const std::vector<Slot>& slots, const Terms& down, const Terms& across,
               i64 channels) {
  const i64 count = kIsNarrow ? std::min<i64>(channels, kLanes - 1) : kLanes;
  const i32 first_tap = down.empty() || across.empty() ? 0 : down[0].tap + across[0].tap;
  Vec total{};
  for (const Slot slot : slots) {
    Rule rule(first_tap);
    for (const Term& i : down) {
      for (const Term& j : across)
        rule.add(row, slot.source + i.offset + j.offset, joined(i, j), count);
      rule.end_line();
    }
    total += rule.write(row, slot.target, count);
  }
  return total;
}

// A few terms stay in registers.
template <class Rule, int kTerms>
Vec gather_few(Row row, const std::vector<Slot>& slots, const Terms& down, const Terms& across) {
  Term terms[kTerms] = {};
  Term* next = terms;
  for (const Term& i : down) {
    for (const Term& j : across) *next++ = joined(i, j);
  }
  Term kept[kTerms];
  CT_UNROLL
  for (int i = 0; i < kTerms; ++i) kept[i] = terms[i];
  Vec total{};
  for (const Slot slot : slots) {
    prefetch_ahead(row.target + slot.target);
    Rule rule(kept[0].tap);
    CT_UNROLL
    for (int i = 0; i < kTerms; ++i) rule.add(row, slot.source + kept[i].offset, kept[i], kLanes);
    rule.end_line();
    total += rule.write(row, slot.target, kLanes);
  }
  return total;
}

template <class Rule>
Vec gather(Row row, const std::vector<Slot>& slots, const Terms& down, const Terms& across,
           i64 channels) {
  if (channels < kLanes) return gather_any<Rule, true>(row, slots, down, across, channels);
  switch (down.size() * across.size()) {
    case 1:
      return gather_few<Rule, 1>(row, slots, down, across);
    case 2:
      return gather_few<Rule, 2>(row, slots, down, across);
    case 4:
      return gather_few<Rule, 4>(row, slots, down, across);
    case 9:
      return gather_few<Rule, 9>(row, slots, down, across);
    default:
      return gather_any<Rule, false>(row, slots, down, across, channels);
  }
}

class Pooling {
 public:
  Pooling(const PoolArgs& pool, bool is_backward)
      : pool_(pool),
        is_backward_(is_backward),
        source_{pool.x, pool.height.input, pool.width.input, pool.channels},
        target_{pool.y, pool.height.output, pool.width.output, pool.channels} {
    if (is_backward) std::swap(source_, target_);
    down_ = list_terms(pool.height, pool.mode, is_backward, source_.row_stride(), pool.width.size);
    across_ = list_terms(pool.width, pool.mode, is_backward, pool.channels, 1);
    // A cell's last vector overlaps the one before it, rather than being partial.
    slots_.resize(across_.kinds.size());
    for (i64 column = 0; column < target_.width; ++column) {
      const auto [first, kind] = across_.positions[column];
      for (i64 c = 0; c < pool.channels; c += kLanes) {
        const i64 channel = std::min<i64>(c, std::max(0, pool.channels - kLanes));
        slots_[kind].push_back({first + channel, column * pool.channels + channel});
      }
    }
  }

  const Images& source() const { return source_; }
  const Images& target() const { return target_; }

  void run(Range rows, float* scratch) const {
    const Epilogue& epilogue = pool_.epilogue;
    float* const argmax = reinterpret_cast<float*>(pool_.argmax);
    i64 image = rows.begin / target_.height;
    i64 row = rows.begin % target_.height;
    for (i64 number = rows.begin; number < rows.end; ++number) {
      const auto [first, kind] = down_.positions[row];
      const i64 from = image * source_.image_stride() + first;
      const i64 to = number * target_.row_stride();
      const Row pointers{source_.data + from, is_empty(epilogue) ? target_.data + to : scratch,
                         argmax ? argmax + (is_backward_ ? from : to) : nullptr};
      if (!is_backward_ && target_.height > 1) {
        prefetch_run(pointers.source + pool_.height.size * source_.row_stride(),
                     std::min(pool_.height.size, pool_.height.stride) * source_.row_stride());
      }
      gather_row(pointers, down_.kinds[kind]);
      if (!is_empty(epilogue)) finish_row(epilogue, scratch, target_, number);
      if (++row == target_.height) row = 0, ++image;
    }
  }

 private:
  void gather_row(Row row, const Terms& down) const {
    for (size_t kind = 0; kind < slots_.size(); ++kind) {
      const std::vector<Slot>& slots = slots_[kind];
      const Terms& across = across_.kinds[kind];
      if (pool_.mode == PoolMode::average) {
        gather<Average>(row, slots, down, across, pool_.channels);
      } else if (is_backward_) {
        gather<ToWinners>(row, slots, down, across, pool_.channels);
      } else if (const Vec sum = gather<Maximum<false>>(row, slots, down, across, pool_.channels);
                 has_nonzero(sum != sum ? sum : Vec{})) {
        gather<Maximum<true>>(row, slots, down, across, pool_.channels);
      }
    }
  }

  PoolArgs pool_;
  bool is_backward_;
  Images source_;
  Images target_;
  AxisTerms down_;
  AxisTerms across_;
  std::vector<std::vector<Slot>> slots_;  // for each kind of column
};

void prepare_pooling(const PoolArgs& pool, bool is_backward, Builder& builder) {
  const auto plan = std::make_shared<const Pooling>(pool, is_backward);
  const i64 sources = pool.batch * plan->source().image_stride();
  const i64 targets = pool.batch * plan->target().image_stride();
  builder.reads(plan->source().data, sources);
  builder.writes(plan->target().data, targets);
  is_backward ? builder.reads(pool.argmax, sources) : builder.writes(pool.argmax, targets);
  declare_reads(builder, pool.epilogue, targets, pool.channels);
  const i64 rows = pool.batch * plan->target().height;
  const i64 tasks = task_count(builder, (sources + targets) / 4, rows);
  builder.stage(
      tasks, [=](i64 task, float* scratch) { plan->run(part_of(rows, tasks, task), scratch); },
      is_empty(pool.epilogue) ? 0 : plan->target().row_stride());
}

}  // namespace

void prepare_pool(const PoolArgs& pool, Builder& builder) { prepare_pooling(pool, false, builder); }

void prepare_pool_backward(const PoolArgs& pool, Builder& builder) {
  prepare_pooling(pool, true, builder);
}

}  // namespace ct::cpu
