#include "cpu/gemm/plan.hpp"

#include <cstdlib>
#include <limits>
#include <numeric>

#include "cpu/gemm/narrow.hpp"

namespace ct::cpu::gemm {
namespace {

// Rough costs in cycles. They only have to rank the ways of sharing the work.
constexpr double kProductCycles = 0.5 / kLanes;  // one multiply-add
constexpr double kFetchCycles = 0.25;            // one float from beyond the core's own cache
constexpr double kStageCycles = 2000;
// Below this, a task that another thread takes over costs more in lost cache than it saves.
constexpr double kLeastSpareCycles = 100'000;
constexpr i64 kMostTasksPerThread = 5;
// Prefetchers run on past the end of a shorter run, into lines that another thread is using.
constexpr i64 kLeastPrivateRun = 512;

// The threads that share one matrix.
struct Grid {
  i64 rows = 1;
  i64 columns = 1;
  i64 slices = 1;
  i64 size() const { return rows * columns * slices; }
};

i64 output_arrays(const GemmArgs& g) {
  return 1 + (g.first_moment != nullptr) + (g.second_moment != nullptr) +
         (g.epilogue.forward_output != nullptr) + (g.epilogue.addend && g.epilogue.addend != g.c);
}

double matrix_cycles(const GemmArgs& g) {
  const bool is_slow_to_finish =
      g.update.optimizer == Optimizer::adam || g.epilogue.activation > Activation::relu;
  const double results = static_cast<double>(g.m) * round_up(g.n, kLanes);
  return 100 + results * (g.k + (is_slow_to_finish ? 24 : 4)) * kProductCycles +
         static_cast<double>(g.k) * g.n / kLanes;
}

// The slowest thread's arithmetic, and the data that it has to fetch. For a layer whose weights
// outweigh its batch, the cheapest grid hands out rows of the weights in all three GEMMs: it
// cuts k going forward, n for the input's gradient, and m for the update. So each thread keeps the
// same weights and moments in its own cache from step to step.
double grid_cycles(const GemmArgs& g, const Plan& plan, Grid grid, bool is_b_cached) {
  const double rows = divide_up(g.m, grid.rows);
  const double columns =
      static_cast<double>(g.n) * divide_up(plan.panels.count(), grid.columns) / plan.panels.count();
  const double k_count = static_cast<double>(g.k) / grid.slices;
  const double touched = std::min<double>(g.n, std::max<double>(columns, kLeastPrivateRun));
  double fetched = rows * k_count + rows * touched * output_arrays(g) / grid.slices;
  if (!is_b_cached || g.b_strides.column != 1) {
    fetched += k_count * (g.b_strides.column == 1 ? touched : columns);
  }
  if (grid.slices > 1) fetched += 2 * rows * columns + kStageCycles / kFetchCycles;
  return matrix_cycles(g) * rows / g.m * columns / g.n / grid.slices + fetched * kFetchCycles;
}

Grid choose_grid(const GemmArgs& g, const Plan& plan, i64 threads, bool is_b_cached) {
  constexpr i64 kLeastSliceK = 32;
  const i64 most_slices = g.outer * g.inner > 1 ? 1 : std::max<i64>(1, g.k / kLeastSliceK);
  // A lower band could not keep the multipliers busy.
  const i64 most_row_parts = std::max<i64>(1, g.m / 4);
  Grid best;
  double least = std::numeric_limits<double>::infinity();
  for (i64 slices = 1; slices <= std::min(threads, most_slices); ++slices) {
    for (i64 columns = 1; columns <= std::min(threads / slices, plan.panels.count()); ++columns) {
      const Grid grid{std::min(threads / slices / columns, most_row_parts), columns, slices};
      if (const double cycles = grid_cycles(g, plan, grid, is_b_cached); cycles < least) {
        least = cycles;
        best = grid;
      }
    }
  }
  return best;
}

// Halves what remains, again and again. A thread that finishes early takes over another's last and
// smallest tasks, so cores of unequal speed end together although there are few tasks.
void taper(std::vector<Piece>& pieces, Piece piece, Range Piece::* axis, i64 tasks) {
  Range rest = piece.*axis;
  for (i64 task = 0; task < tasks; ++task) {
    const i64 end = task == tasks - 1 ? rest.end : rest.begin + divide_up(rest.size(), 2);
    piece.*axis = {rest.begin, end};
    pieces.push_back(piece);
    rest.begin = end;
  }
}

void share_out(const GemmArgs& g, Plan& plan, Grid grid, i64 groups) {
  const i64 matrices = g.outer * g.inner;
  const i64 bands = plan.bands.count() / grid.rows;
  const i64 panels = plan.panels.count() / grid.columns;
  // Tasks that share columns each pack the same b, and tasks that share rows each fetch the same a.
  constexpr i64 kLeastBandsPerPacking = 16;
  constexpr i64 kLeastTaskColumns = 64;
  i64 row_parts = plan.packs_b && !plan.tiles_pack_b ? bands / kLeastBandsPerPacking : bands;
  // A small batch stays whole, or each task would fetch all the weights for a few rows.
  constexpr i64 kSmallBatch = 64;
  if (g.m <= kSmallBatch && g.n > g.m) row_parts = 1;
  const i64 column_parts = panels * kMaxWidth / kLeastTaskColumns;
  Range Piece::* axis = &Piece::panels;
  i64 parts = column_parts;
  if (matrices > groups) {
    axis = &Piece::matrices;
    parts = matrices / groups;
  } else if (row_parts > column_parts && panels < 2 * plan.block_panels) {
    axis = &Piece::bands;
    parts = row_parts;
  }
  const double cycles = matrix_cycles(g) * matrices / (groups * grid.size());
  i64 tasks = 1;
  while (plan.threads > 1 && tasks < kMostTasksPerThread && parts >> tasks > 0 &&
         cycles / (1 << tasks) >= kLeastSpareCycles) {
    ++tasks;
  }
  // Two halves would help only beside a core of half the speed.
  if (tasks == 2) tasks = 1;
  for (i64 number = 0; number < groups * grid.size(); ++number) {
    const i64 cell = number % grid.size();
    const Piece piece{part_of(matrices, groups, number / grid.size()),
                      part_of(plan.bands.count(), grid.rows, cell / grid.columns % grid.rows),
                      part_of(plan.panels.count(), grid.columns, cell % grid.columns),
                      cell / grid.columns / grid.rows};
    taper(plan.pieces, piece, axis, tasks);
  }
}

// A narrow GEMM passes over a once more. Beside tiles, that pays only while a is in the cache
// and the vector that it saves is one of few.
i64 narrow_columns(const GemmArgs& g, i64 cache_bytes) {
  const i64 rest = g.n % kLanes;
  const bool has_rows = g.a_strides.column == 1;
  const bool has_columns = g.a_strides.row == 1 && g.m >= kLanes;
  if (rest > kMaxNarrowColumns || !(has_rows || has_columns)) return 0;
  // Half a vector is saved only in long sums, and is lost again if it leaves a panel of one vector.
  const bool is_long = has_rows && g.k >= 32 * kLanes;
  if (rest > kLanes / 4 && (!is_long || g.n / kLanes % 2 == 1)) return 0;
  if (g.n == rest) return g.k >= kLanes * rest ? rest : 0;
  const bool is_cached = g.m * g.k * i64{sizeof(float)} <= cache_bytes / 4;
  return g.n > 2 * kLanes && g.n < 16 * kLanes && g.k >= 64 && is_cached ? rest : 0;
}

void choose_packing(const GemmArgs& g, Plan& plan, Grid grid, Caches caches) {
  // A copy pays once each of its elements is used this often.
  constexpr i64 kLeastUsesOfA = 256;
  constexpr i64 kLeastUsesOfB = 128;
  const auto bytes_spanned = [&](i64 step) {
    return divide_up(g.k, grid.slices) * std::abs(step) * i64{sizeof(float)};
  };
  const bool has_vectors = g.b_strides.column == 1 && g.n >= kLanes;
  const bool is_b_scattered = bytes_spanned(g.b_strides.row) > caches.level1 &&
                              std::abs(g.b_strides.row) > plan.panels.largest() * kLanes;
  const bool straddles_lines = g.b_strides.row % kLanes != 0;
  const bool repays_copy =
      (is_b_scattered || straddles_lines) && divide_up(g.m, grid.rows) >= kLeastUsesOfB;
  // Tiles can copy as they go, which pays much sooner, unless the prefetcher follows the stride.
  constexpr i64 kLeastBandsPerCopy = 3, kFollowedStride = 128;
  const bool repays_copy_by_tiles =
      (straddles_lines || (is_b_scattered && std::abs(g.b_strides.row) > kFollowedStride)) &&
      plan.bands.count() / grid.rows >= kLeastBandsPerCopy;
  const bool has_tiles = plan.tiled_columns > 0 && !plan.is_one_row;
  plan.packs_b = has_tiles && (!has_vectors || repays_copy || repays_copy_by_tiles);
  plan.tiles_pack_b = plan.packs_b && has_vectors && !repays_copy;
  // Walking down a's columns touches a line for each few floats, and at a long stride those lines
  // compete for a few cache sets.
  const bool can_pack_a = g.a_strides.row == 1 && g.outer * g.inner == 1 &&
                          g.m >= 4 * plan.bands.count() && plan.tiled_columns == g.n;
  plan.packs_a =
      can_pack_a && g.n >= kLeastUsesOfA && bytes_spanned(g.a_strides.column) > caches.level2;
  // At a multiple of this stride, they are gone from the first level before the next panel.
  constexpr i64 kCrowdedStride = 256;
  constexpr i64 kLeastPanelsPerCopy = 5;
  const bool is_crowded = g.a_strides.row == 1 && g.a_strides.column != 0 &&
                          g.a_strides.column % kCrowdedStride == 0 &&
                          plan.panels.count() / grid.columns >= kLeastPanelsPerCopy;
  plan.copies_a = is_crowded && !plan.packs_a;
}

void choose_blocks(const GemmArgs& g, Plan& plan, Grid grid, Caches caches) {
  const i64 k_count = divide_up(g.k, grid.slices);
  const i64 panels = divide_up(plan.panels.count(), grid.columns);
  const i64 width = plan.panels.largest() * kLanes;
  const i64 level2 = caches.level2 / sizeof(float);
  constexpr i64 kLeastBlockColumns = 128;
  constexpr i64 kLeastK = 64;
  constexpr i64 kMostK = 1024;
  // An operand that is read in place must fit with the gaps between its rows.
  const i64 step = std::max({plan.packs_a ? 1 : std::abs(g.a_strides.column),
                             plan.packs_b ? 1 : std::abs(g.b_strides.row), i64{1}});
  const i64 fitting = std::min(level2 / 2 / kLeastBlockColumns, level2 / 4 / step);
  plan.block_k = EvenCuts(k_count, std::clamp(fitting, kLeastK, kMostK)).largest();
  // A block of b leaves room for a and c to pass through, and more room for an optimizer's state if
  // that passes with every block.
  const bool always_updates = g.update.optimizer != Optimizer::none && plan.block_k == k_count;
  const i64 block_floats = level2 / (always_updates ? 4 : 2);
  const i64 most_panels = std::max<i64>(1, block_floats / (plan.block_k * width));
  plan.block_panels = EvenCuts(panels, most_panels).largest();
  // This bounds the memory for unfinished sums.
  constexpr i64 kMostBlockRows = 1024;
  plan.block_bands = divide_up(kMostBlockRows, plan.bands.largest());
  plan.block_bands = std::min(plan.block_bands, divide_up(plan.bands.count(), grid.rows));
  plan.output_is_cold = g.outer * g.inner * g.m * g.n * output_arrays(g) > level2 * plan.threads;
}

}  // namespace

Plan make_plan(const GemmArgs& g, const Builder& builder) {
  Plan plan{};
  const i64 matrices = g.outer * g.inner;
  const double cycles = std::min(matrix_cycles(g) * matrices, 1e15);
  const i64 threads = builder.threads_to_follow(static_cast<i64>(cycles), builder.threads());
  plan.is_one_row = g.m == 1 && g.n >= kLanes && g.k >= kLanes && !g.column_sums &&
                    (g.b_strides.row == 1 || g.b_strides.column == 1);
  const i64 cache_bytes = builder.caches().level2 * threads;
  plan.tiled_columns = plan.is_one_row ? g.n : g.n - narrow_columns(g, cache_bytes);
  plan.panels = EvenCuts(std::max<i64>(1, divide_up(plan.tiled_columns, kLanes)), kMaxVectors);
  // Groups of threads take whole matrices, if there are enough to go round evenly.
  const i64 groups = matrices >= 4 * threads ? threads : std::gcd(matrices, threads);
  // A recurrent layer's weights are read at every timestep, so every thread can keep all of them.
  const bool is_b_cached = builder.earlier_reads(g.b) >= 4 &&
                           g.k * g.n * i64{sizeof(float)} <= builder.caches().level2 / 2;
  const Grid grid = choose_grid(g, plan, threads / groups, is_b_cached);
  plan.bands = EvenCuts(g.m, most_rows(plan.panels.largest()), grid.rows);
  plan.threads = groups * grid.size();
  plan.slices = grid.slices;
  choose_packing(g, plan, grid, builder.caches());
  choose_blocks(g, plan, grid, builder.caches());
  share_out(g, plan, grid, groups);
  return plan;
}

}  // namespace ct::cpu::gemm
