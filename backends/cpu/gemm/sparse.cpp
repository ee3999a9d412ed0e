#include "cpu/gemm/sparse.hpp"

#include "cpu/gemm/sparse_update.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

// A block of results that is summed over all of k before the next. It bounds the scratch memory.
constexpr i64 kBlockLines = 512;
constexpr i64 kBlockVectors = 480 / kLanes;

bool can_update_rows(const GemmArgs& g, const Region& region) {
  // It takes a short run from each row, which the prefetcher follows only at a short stride.
  constexpr i64 kMostColumns = 512;
  const bool is_one_chunk = region.steps.size() == g.k && g.k <= kChunkSteps;
  return g.update.optimizer != Optimizer::none && is_one_chunk && g.n <= kMostColumns;
}

// The GEMM as sums (lines, across), where the lines are the sparse operand's. If that is b, the
// sums are the transpose of the results.
struct Orientation {
  bool transposed;
  Range lines;
  Range across;
  Range steps;
  bool updates_lines;  // an optimizer can take each line's sums as they are made

  Orientation(const GemmArgs& g, const Region& region, bool is_b_sparse)
      : transposed(is_b_sparse),
        lines(region.rows),
        across(region.columns),
        steps(region.steps),
        updates_lines(!transposed && can_update_rows(g, region)) {
    if (transposed) std::swap(lines, across);
  }

  Strip sparse(const GemmArgs& g) const { return transposed ? Strip::of_b(g) : Strip::of_a(g); }
  Strip dense(const GemmArgs& g) const { return transposed ? Strip::of_a(g) : Strip::of_b(g); }

  EvenCuts line_blocks() const { return {lines.size(), kBlockLines}; }
  EvenCuts panels() const {
    return {divide_up(across.size(), kLanes), updates_lines ? kUpdateVectors : kPanelVectors};
  }
  i64 block_panels() const {
    return EvenCuts(panels().count(), divide_up(kBlockVectors, panels().largest())).largest();
  }
};

bool can_skip(const GemmArgs& g, const Region& region) {
  // Below this many multiply-adds, looking for zeros would cost a dense GEMM over a hundredth.
  constexpr i64 kLeastWork = 64'000 * kLanes;
  const bool has_runs = (g.a_strides.row == 1 || g.a_strides.column == 1) &&
                        (g.b_strides.column == 1 || (g.b_strides.row == 1 && !g.column_sums));
  const i64 rows = region.rows.size(), columns = region.columns.size(), steps = region.steps.size();
  return g.outer * g.inner == 1 && has_runs && std::min({rows, columns, steps}) >= kLanes &&
         1.0 * rows * columns * steps >= kLeastWork;
}

// The share of values that may be other than zero before tiles are as fast. Costs are in cycles,
// for one line against one panel, and fit a processor that loads as fast as it multiplies.
double break_even(const Orientation& o, const Plan& plan) {
  constexpr double kTileCycles = 0.56;  // a vector's multiply-add
  // Arm's larger cores have more multipliers than loaders.
  constexpr double kLoadCycles = kLanes == 4 && kVectorRegisters == 32 ? 0.9 : 0.58;
  constexpr double kLatency = 4, kLineCycles = 12, kCopyCycles = 4, kFinishCycles = 2;
  const double vectors = 1.0 * divide_up(o.across.size(), kLanes) / o.panels().count();
  const double steps = std::min<i64>(o.steps.size(), plan.block_k);
  const double chunks = divide_up(steps, kChunkSteps);
  const double copies =
      steps * (vectors / o.line_blocks().largest() + 1.5 / kLanes / o.block_panels());
  const double finishing = (o.transposed ? 2 : 1) * vectors * steps / o.steps.size();
  const double fixed =
      chunks * (kLineCycles + vectors) + copies * kCopyCycles + finishing * kFinishCycles;
  const double term = std::max(kLatency, (vectors + 1) * kLoadCycles);
  return (steps * vectors * kTileCycles - fixed) / (steps * term);
}

// The share of values that are not zero, in vectors from all over the sparse operand.
double sampled_density(const Orientation& o, const Strip& sparse) {
  constexpr int kSamples = 32, kEnoughWithoutZeros = 8;
  const bool along_steps = sparse.steps.is_contiguous();
  const u64 lines = o.lines.size() - (along_steps ? 0 : kLanes - 1);
  const u64 steps = o.steps.size() - (along_steps ? kLanes - 1 : 0);
  int found = 0;
  for (u32 sample = 1; sample <= kSamples; ++sample) {
    // Multiples of these two fractions of 2^32 cover a square evenly.
    const i64 line = (sample * 3242174889u) * lines >> 32;
    const i64 step = (sample * 2447445414u) * steps >> 32;
    const float* place = sparse.at(o.lines.begin + line, o.steps.begin + step);
    found += __builtin_popcount(nonzero_lanes(load(place)));
    if (sample == kEnoughWithoutZeros && found == kEnoughWithoutZeros * kLanes) return 1;
  }
  return 1.0 * found / (kSamples * kLanes);
}

// Where the parts of the scratch memory start, in floats.
struct Layout {
  i64 panel_sums;  // the distance from one panel's sums to the next's
  i64 values = kChunkSteps * kPanelVectors * kLanes;
  i64 masks, transposed, running, earlier, end;

  Layout(const Orientation& o, const Plan& plan) {
    const i64 lines = round_up(o.line_blocks().largest(), kCacheLineFloats);
    const bool has_chunks = std::min(o.steps.size(), plan.block_k) > kChunkSteps;
    const bool has_blocks = o.steps.size() > plan.block_k;
    const i64 floats = lines * o.panels().largest() * kLanes;
    panel_sums = has_chunks || has_blocks ? floats : 0;
    masks = values + lines * kChunkSteps;
    transposed = masks + 2 * lines;
    running = transposed + kLanes * lines;
    earlier = running + (o.block_panels() - 1) * panel_sums + floats;
    end = earlier + (has_blocks ? o.block_panels() * panel_sums : 0);
  }
};

class SparseMultiplier {
 public:
  SparseMultiplier(const GemmArgs& g, const Orientation& orientation, const Plan& plan,
                   const Destination& results, float* scratch)
      : o_(orientation),
        sparse_(orientation.sparse(g)),
        dense_(orientation.dense(g)),
        block_k_(plan.block_k),
        results_(results),
        layout_(orientation, plan),
        panels_(orientation.panels()),
        scratch_(scratch) {}

  void run() {
    const EvenCuts blocks = o_.line_blocks();
    const i64 block_panels = o_.block_panels();
    for (i64 block = 0; block < blocks.count(); ++block) {
      const i64 first_line = o_.lines.begin + blocks.begin(block);
      for (i64 panel = 0; panel < panels_.count(); panel += block_panels) {
        multiply_block({first_line, first_line + blocks.size(block)},
                       {panel, std::min(panel + block_panels, panels_.count())});
      }
    }
  }

 private:
  void multiply_block(Range lines, Range panels) {
    for (i64 first = o_.steps.begin; first < o_.steps.end; first += block_k_) {
      const Range stretch{first, std::min(first + block_k_, o_.steps.end)};
      const EvenCuts chunks(stretch.size(), kChunkSteps);
      for (i64 chunk = 0; chunk < chunks.count(); ++chunk) {
        const i64 step = first + chunks.begin(chunk);
        multiply_steps(lines, panels, stretch, {step, step + chunks.size(chunk)});
      }
    }
  }

  // A stretch is what a tile would sum before it adds the earlier sums.
  void multiply_steps(Range lines, Range panels, Range stretch, Range steps) {
    float* values = scratch_ + layout_.values;
    u64* masks = reinterpret_cast<u64*>(scratch_ + layout_.masks);
    // With one chunk in all, the lines are still packed from the panels before.
    if (panels.begin == 0 || steps.size() < o_.steps.size()) {
      pack_lines(sparse_.from(lines.begin, steps.begin), lines.size(), steps.size(), values,
                 kChunkSteps, masks);
    }
    const bool ends_stretch = steps.end == stretch.end, is_last = steps.end == o_.steps.end;
    for (i64 panel = panels.begin; panel < panels.end; ++panel) {
      const i64 first = o_.across.begin + panels_.begin(panel) * kLanes;
      const Range across{first, std::min(first + panels_.size(panel) * kLanes, o_.across.end)};
      const bool is_finite =
          pack_panel(dense_.from(first, steps.begin), across.size(), steps.size(), scratch_);
      const i64 offset = (panel - panels.begin) * layout_.panel_sums;
      float* running = scratch_ + layout_.running + offset;
      float* earlier = scratch_ + layout_.earlier + offset;
      const u64 unskipped = is_finite ? 0 : every_step(steps.size());
      const Terms terms{values, kChunkSteps, masks, unskipped, lines.size(), scratch_};
      if (o_.updates_lines && across.size() % kLanes == 0) {
        update_lines(terms, panels_.size(panel), *results_.rule, results_.sizes, results_.arrays,
                     lines.begin * results_.stride + across.begin, results_.stride);
        continue;
      }
      multiply_chunk({terms, steps.begin == stretch.begin ? nullptr : running,
                      ends_stretch && stretch.begin > o_.steps.begin ? earlier : nullptr,
                      ends_stretch && !is_last ? earlier : running},
                     panels_.size(panel));
      if (is_last) finish(running, lines, across);
    }
  }

  void finish(const float* sums, Range lines, Range across) const {
    if (o_.transposed) {
      return results_.finish_transposed(sums, across, lines, scratch_ + layout_.transposed);
    }
    results_.finish(sums, round_up(across.size(), kLanes),
                    lines.begin * results_.stride + across.begin, across.begin, lines.size(),
                    across.size());
  }

  const Orientation& o_;
  const Strip sparse_;
  const Strip dense_;
  const i64 block_k_;
  const Destination& results_;
  const Layout layout_;
  const EvenCuts panels_;
  float* const scratch_;
};

// An operand is seldom sparser than this, so a GEMM that would need it to be is not sampled.
constexpr double kLeastDensity = 0.1;

}  // namespace

i64 sparse_scratch_floats(const GemmArgs& g, const Plan& plan, const Region& region) {
  if (!can_skip(g, region)) return 0;
  i64 floats = 0;
  for (const bool is_b_sparse : {false, true}) {
    const Orientation o(g, region, is_b_sparse);
    if (break_even(o, plan) > kLeastDensity) floats = std::max(floats, Layout(o, plan).end);
  }
  return floats;
}

bool multiply_sparse(const GemmArgs& g, const Plan& plan, const Region& region,
                     const Destination& results, float* scratch) {
  if (!can_skip(g, region)) return false;
  const Orientation choices[] = {{g, region, false}, {g, region, true}};
  const Orientation* best = nullptr;
  double widest_margin = 0;
  for (const Orientation& o : choices) {
    const double most = break_even(o, plan);
    const double margin = most > kLeastDensity ? most - sampled_density(o, o.sparse(g)) : 0;
    if (margin <= widest_margin) continue;
    widest_margin = margin;
    best = &o;
  }
  if (!best) return false;
  SparseMultiplier(g, *best, plan, results, scratch).run();
  return true;
}

void sum_columns(const GemmArgs& g, const Plan& plan, const Region& region,
                 const Destination& destination) {
  constexpr int kVectors = 8;
  constexpr i64 kColumns = kVectors * kLanes;
  const auto sum_some = [&](i64 column, i64 width) CT_LAMBDA {
    float sums[kColumns] = {};
    for (i64 first = region.steps.begin; first < region.steps.end; first += plan.block_k) {
      Vec stretch[kVectors] = {};
      for (i64 step = first; step < std::min(first + plan.block_k, region.steps.end); ++step) {
        const float* row = g.b + step * g.b_strides.row + column;
        CT_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if (v * kLanes < width) stretch[v] += load(row + v * kLanes, width - v * kLanes);
        }
      }
      CT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store(sums + v * kLanes, load(sums + v * kLanes) + stretch[v]);
      }
    }
    destination.finish(sums, 0, column, column, 1, width);
  };
  i64 column = region.columns.begin;
  for (; column + kColumns <= region.columns.end; column += kColumns) sum_some(column, kColumns);
  if (column < region.columns.end) sum_some(column, region.columns.end - column);
}

}  // namespace ct::cpu::gemm
