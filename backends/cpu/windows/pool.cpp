// Pooling and its gradient. Each result gathers a few terms: a window its cells, and a cell the
// windows that cover it. The terms are listed beforehand for each axis, and columns with equal
// lists are done together, so the loops test no bounds. Tasks take rows of the result.
#include <map>
#include <memory>
#include <tuple>

#include "cpu/epilogue.hpp"
#include "cpu/windows/images.hpp"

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

// One vector of a row of results. Several are done together, to hide the latency of each.
struct Slot {
  i64 source;
  i64 target;
};
constexpr int kTogether = 4;
#define CT_FOR_SLOTS(s) CT_UNROLL for (int s = 0; s < kTogether; ++s)

// Winners are moved as floats, bit for bit.
struct RowPointers {
  const float* source;
  float* target;
  float* winners;
};

struct Maximum {
  static CT_INLINE void gather(RowPointers row, const Slot* slots, const Terms& down,
                               const Terms& across, i64 count) {
    Vec best[kTogether];
    IntVec winner[kTogether];
    CT_FOR_SLOTS(s) {
      best[s] = broadcast(-maths::infinity<float>());
      winner[s] = IntVec{} + (down[0].tap + across[0].tap);
    }
    for (const Term& i : down) {
      for (const Term& j : across) {
        const IntVec tap = IntVec{} + (i.tap + j.tap);
        CT_FOR_SLOTS(s) {
          const Vec cell = load(row.source + (i.offset + j.offset) + slots[s].source, count);
          // `displaces`, with one comparison fewer.
          const IntVec stays = (cell <= best[s]) | (best[s] != best[s]);
          best[s] = stays ? best[s] : cell;
          winner[s] = stays ? winner[s] : tap;
        }
      }
    }
    CT_FOR_SLOTS(s) {
      store(row.target + slots[s].target, best[s], count);
      if (row.winners) store(row.winners + slots[s].target, bit_cast<Vec>(winner[s]), count);
    }
  }
};

struct ToWinners {
  static CT_INLINE void gather(RowPointers row, const Slot* slots, const Terms& down,
                               const Terms& across, i64 count) {
    Vec sums[kTogether] = {};
    for (const Term& i : down) {
      for (const Term& j : across) {
        CT_FOR_SLOTS(s) {
          const i64 at = i.offset + j.offset + slots[s].source;
          const IntVec winner = bit_cast<IntVec>(load(row.winners + at, count));
          const Vec gradient = load(row.source + at, count);
          sums[s] += winner == i.tap + j.tap ? gradient : Vec{};
        }
      }
    }
    CT_FOR_SLOTS(s) store(row.target + slots[s].target, sums[s], count);
  }
};

struct Average {
  static CT_INLINE void gather(RowPointers row, const Slot* slots, const Terms& down,
                               const Terms& across, i64 count) {
    Vec sums[kTogether] = {};
    for (const Term& i : down) {
      Vec lines[kTogether] = {};
      for (const Term& j : across) {
        CT_FOR_SLOTS(s) {
          lines[s] += load(row.source + (i.offset + j.offset) + slots[s].source, count) * j.weight;
        }
      }
      CT_FOR_SLOTS(s) sums[s] += lines[s] * i.weight;
    }
    CT_FOR_SLOTS(s) store(row.target + slots[s].target, sums[s], count);
  }
};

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
    // Doing a slot twice is harmless. So a cell's last vector overlaps the one before it, rather
    // than being partial, and a list is filled up with repeats.
    slots_.resize(across_.kinds.size());
    for (i64 column = 0; column < target_.width; ++column) {
      const auto [first, kind] = across_.positions[column];
      for (i64 c = 0; c < pool.channels; c += kLanes) {
        const i64 channel = std::min<i64>(c, std::max(0, pool.channels - kLanes));
        slots_[kind].push_back({first + channel, column * pool.channels + channel});
      }
    }
    for (std::vector<Slot>& slots : slots_)
      slots.resize(round_up(slots.size(), kTogether), Slot{slots.back()});
  }

  const Images& source() const { return source_; }
  const Images& target() const { return target_; }

  void run(Range rows, float* scratch) const {
    if (pool_.mode == PoolMode::average) return run<Average>(rows, scratch);
    is_backward_ ? run<ToWinners>(rows, scratch) : run<Maximum>(rows, scratch);
  }

 private:
  template <class Rule>
  void run(Range rows, float* scratch) const {
    const Epilogue& epilogue = pool_.epilogue;
    float* const winners = reinterpret_cast<float*>(pool_.winners);
    i64 image = rows.begin / target_.height;
    i64 row = rows.begin % target_.height;
    for (i64 number = rows.begin; number < rows.end; ++number) {
      const auto [first, kind] = down_.positions[row];
      const i64 from = image * source_.image_stride() + first;
      const i64 to = number * target_.row_stride();
      const RowPointers pointers{source_.data + from,
                                 is_empty(epilogue) ? target_.data + to : scratch,
                                 winners ? winners + (is_backward_ ? from : to) : nullptr};
      pool_.channels < kLanes ? gather_row<Rule, true>(pointers, down_.kinds[kind])
                              : gather_row<Rule, false>(pointers, down_.kinds[kind]);
      if (epilogue.bias) {
        finish_block(epilogue, scratch, pool_.channels, target_.data, to, pool_.channels, 0,
                     target_.width, pool_.channels);
      } else if (!is_empty(epilogue)) {
        finish_block(epilogue, scratch, 0, target_.data, to, 0, 0, 1, target_.row_stride());
      }
      if (++row == target_.height) row = 0, ++image;
    }
  }

  template <class Rule, bool kIsNarrow>
  __attribute__((noinline)) void gather_row(RowPointers pointers, const Terms& down) const {
    const i64 count = kIsNarrow ? std::min(pool_.channels, kLanes - 1) : kLanes;
    for (size_t kind = 0; kind < slots_.size(); ++kind) {
      const Slot* const end = slots_[kind].data() + slots_[kind].size();
      for (const Slot* slots = slots_[kind].data(); slots != end; slots += kTogether) {
        Rule::gather(pointers, slots, down, across_.kinds[kind], count);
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
  is_backward ? builder.reads(pool.winners, sources) : builder.writes(pool.winners, targets);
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
