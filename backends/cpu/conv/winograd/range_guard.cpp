#include "cpu/conv/winograd/range_guard.hpp"

#include <limits>

#include "cpu/conv/direct/microkernel.hpp"
#include "cpu/conv/winograd/magnitudes.hpp"

namespace ct::cpu::winograd {
namespace {

// How far a tile's peak may lie above a window's.
constexpr float kWidestRange = 128;
constexpr float kWidestCoarseRange = 32;

bool is_same(Range a, Range b) { return a.begin == b.begin && a.end == b.end; }
bool holds(Range range, i64 i) { return i >= range.begin && i < range.end; }
bool is_all_reached(const Band& band) { return is_same(band.reached, band.targets); }

}  // namespace

RangeGuard::RangeGuard(const ConvArgs& conv, bool is_backward, const Tiling& tiling,
                       const WeightScales& scales)
    : conv_(conv),
      is_backward_(is_backward),
      scales_(scales),
      source_(is_backward ? outputs_of(conv) : inputs_of(conv)),
      down_(conv.height, is_backward, tiling.down, tiling.scatters, 1),
      across_(conv.width, is_backward, tiling.across, tiling.scatters, tiling.run_tiles),
      run_tiles_(tiling.run_tiles),
      k_count_(source_.channels / conv.groups),
      filters_((is_backward ? conv.in_channels : conv.out_channels) / conv.groups),
      widest_range_(tiling.is_coarse() ? kWidestCoarseRange : kWidestRange),
      map_stride_(round_up(across_.most_positions() + kLanes, kCacheLineFloats)),
      panels_(make_panels(conv, is_backward)),
      steps_(multiples(k_count_, 1)) {}

// The list of cells, and then either the map or a tap's weights and two tables of offsets.
i64 RangeGuard::scratch_floats() const {
  return round_up(2 * most_cells(), kCacheLineFloats) +
         std::max(map_floats(), k_count_ * kPanelColumns + 4 * most_cells());
}

// The largest lane is the cell's scaled magnitude.
CT_INLINE Vec RangeGuard::magnitudes(const float* cell, i64 group) const {
  const float* values = cell + group * k_count_;
  const float* scales = scales_.channels() + group * k_count_;
  Vec largest{};
  for_each_vector(k_count_, [&](i64 c, i64 count) CT_LAMBDA {
    largest = larger(largest, magnitude(load(values + c, count)) * load(scales + c));
  });
  return largest;
}

bool RangeGuard::passes_probes(const Region& region, float peak) const {
  if (!(peak <= scales_.limit())) return false;
  const float allowed = widest_range_ * scales_.weakest_tap();
  for (const i64 row : region.rows.probes) {
    const float* cells = source_.at(region.image, row, 0);
    for (const i64 column : region.columns.probes) {
      const Vec sizes = magnitudes(cells + column * source_.channels, region.group);
      if (!true_lanes(sizes * allowed >= peak)) return false;
    }
  }
  return true;
}

bool RangeGuard::may_need_repair(const Run& run, float peak) const {
  for (i64 group = 0; group < conv_.groups; ++group) {
    const Region region = region_of(run, group);
    if (!is_all_reached(region.rows) || !is_all_reached(region.columns)) return true;
    if (!passes_probes(region, peak)) return true;
  }
  return false;
}

void RangeGuard::repair(const Run& run, float peak, Sums sums, float* scratch) const {
  Cell* spoilt = reinterpret_cast<Cell*>(scratch);
  scratch += round_up(2 * most_cells(), kCacheLineFloats);
  for (i64 group = 0; group < conv_.groups; ++group) {
    const Region region = region_of(run, group);
    if (!passes_probes(region, peak)) {
      const i64 count = examine(region, sums, scratch, spoilt);
      if (count > 0) sum_directly(region, spoilt, count, sums, scratch);
      continue;
    }
    const Range columns = region.columns.targets;
    for (i32 row = region.rows.targets.begin; row < region.rows.targets.end; ++row) {
      const Range kept = holds(region.rows.reached, row) ? region.columns.reached
                                                         : Range{columns.end, columns.end};
      for (i32 j = columns.begin; j < kept.begin; ++j) clear(region, sums, {row, j});
      for (i32 j = kept.end; j < columns.end; ++j) clear(region, sums, {row, j});
    }
  }
}

CT_INLINE void RangeGuard::clear(const Region& region, Sums sums, Cell cell) const {
  fill_run(sums.data + (cell.row - region.rows.targets.begin) * sums.row_stride +
               (cell.column - region.columns.targets.begin) * sums.cell_stride +
               region.group * filters_,
           Vec{}, filters_);
}

// The magnitude at each of the region's positions.
void RangeGuard::draw_map(const Region& region, float* map) const {
  const Band &rows = region.rows, &columns = region.columns;
  fill_run(map, Vec{}, rows.positions.size() * map_stride_);
  for (i64 i = rows.sources.begin; i < rows.sources.end; ++i) {
    float* line = map + (down_.position_of(i) - rows.positions.begin) * map_stride_;
    const float* cells = source_.at(region.image, i, 0);
    for (i64 j = columns.sources.begin; j < columns.sources.end; ++j) {
      line[across_.position_of(j) - columns.positions.begin] =
          largest_lane(magnitudes(cells + j * source_.channels, region.group));
    }
  }
}

// For a row of targets into which `rows` are mixed, the peak of what is mixed into each, at the
// place of its window. A NaN stands for a peak that may overflow. It works in the line after
// `peaks`.
void RangeGuard::find_tile_peaks(const Region& region, Range rows, const float* map,
                                 float* peaks) const {
  const Band& columns = region.columns;
  float* of_columns = peaks + map_stride_;
  for (i64 j = 0; j < map_stride_; j += kLanes) {
    Vec largest{};
    for (i64 i = rows.begin; i < rows.end; ++i) {
      const i64 line = down_.position_of(i) - region.rows.positions.begin;
      largest = larger(largest, load(map + line * map_stride_ + j));
    }
    store(of_columns + j, largest);
    store(peaks + j, Vec{});
  }
  Range mixed{-1, -1};
  float peak = 0;
  for (i64 target = columns.targets.begin; target < columns.targets.end; ++target) {
    if (!is_same(mixed, across_.mixed_into(target))) {
      mixed = across_.mixed_into(target);
      peak = 0;
      for (i64 j = mixed.begin; j < mixed.end; ++j) {
        peak = larger(peak, of_columns[across_.position_of(j) - columns.positions.begin]);
      }
      if (!(peak <= scales_.limit())) peak = std::numeric_limits<float>::quiet_NaN();
    }
    peaks[(target - columns.targets.begin) * across_.step()] = peak;
  }
}

// Clears the results of blank windows, and those that it lists as spoilt. Returns their number.
i64 RangeGuard::examine(const Region& region, Sums sums, float* map, Cell* spoilt) const {
  const Band &rows = region.rows, &columns = region.columns;
  draw_map(region, map);
  float* peaks = map + rows.positions.size() * map_stride_;
  const i32 places = columns.targets.size() * across_.step(), step = across_.step();
  const i64 left = across_.window_of(columns.targets.begin) - columns.positions.begin;
  Range mixed{-1, -1};
  i64 count = 0;
  for (i32 row = rows.targets.begin; row < rows.targets.end; ++row) {
    if (!is_same(mixed, down_.mixed_into(row))) {
      mixed = down_.mixed_into(row);
      find_tile_peaks(region, mixed, map, peaks);
    }
    const float* corner = map + (down_.window_of(row) - rows.positions.begin) * map_stride_ + left;
    for (i32 place = 0; place < places; place += kLanes) {
      const Vec peak = load(peaks + place);
      Vec weighed{};
      IntVec filled{}, large{};  // minus the number of such cells
      for (i64 i = 0; i < down_.size(); ++i) {
        for (i64 j = 0; j < across_.size(); ++j) {
          const Vec sizes = load(corner + i * map_stride_ + place + j);
          filled += sizes != 0.0f;
          large += sizes * widest_range_ >= peak;
          weighed = larger(weighed, sizes * scales_.tap(i * across_.size() + j));
        }
      }
      const u32 blank = true_lanes((filled == 0) & (peak == peak));
      // A window with only a few large cells may hold them where a filter's weights are small.
      const IntVec is_sound = (weighed * widest_range_ >= peak) & (2 * large <= filled);
      for (u32 wrong = true_lanes(~is_sound & (peak != 0.0f)); wrong; wrong &= wrong - 1) {
        const i32 lane = __builtin_ctz(wrong);
        const Cell cell{row, static_cast<i32>(columns.targets.begin) + (place + lane) / step};
        clear(region, sums, cell);
        if (!(blank >> lane & 1)) spoilt[count++] = cell;
      }
    }
  }
  return count;
}

// One product for each tap and panel, over the cells for which that tap meets a source.
void RangeGuard::sum_directly(const Region& region, const Cell* cells, i64 count, Sums sums,
                              float* scratch) const {
  i64* sources = reinterpret_cast<i64*>(scratch + k_count_ * kPanelColumns);
  i64* targets = sources + count;
  const Range panels = part_of(panels_.size(), conv_.groups, region.group);
  Prefetcher nothing(1);
  Product product{};
  product.a_rows = sources;
  product.a_steps = steps_.data();
  product.b = scratch;
  product.c_rows = targets;
  product.k_count = k_count_;
  product.prefetcher = &nothing;
  for (i64 i = 0; i < down_.size(); ++i) {
    for (i64 j = 0; j < across_.size(); ++j) {
      product.rows = 0;
      for (const Cell* cell = cells; cell < cells + count; ++cell) {
        const i64 row = down_.source_at(down_.window_of(cell->row) + i);
        const i64 column = across_.source_at(across_.window_of(cell->column) + j);
        if (row < 0 || column < 0) continue;
        sources[product.rows] = source_.index(region.image, row, column);
        targets[product.rows++] = (cell->row - region.rows.targets.begin) * sums.row_stride +
                                  (cell->column - region.columns.targets.begin) * sums.cell_stride;
      }
      const i64 tap = down_.tap_at(i) * across_.size() + across_.tap_at(j);
      for (i64 number = panels.begin; number < panels.end && product.rows > 0; ++number) {
        const Panel& panel = panels_[number];
        pack_tap(conv_, is_backward_, panel, tap, {0, k_count_}, scratch);
        product.a = source_.data + panel.source;
        product.epilogue.addend = product.c = sums.data + panel.target;
        product.columns = panel.columns;
        multiply(product);
      }
    }
  }
}

}  // namespace ct::cpu::winograd
