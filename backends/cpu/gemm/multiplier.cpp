// Works through one piece of a GEMM, by whichever method suits its shape and its data.
#include "cpu/gemm/gemm.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

i64 matrix_offset(const GemmArgs& g, const MatrixStrides& strides, i64 matrix) {
  return matrix / g.inner * strides.outer + matrix % g.inner * strides.inner;
}

class Multiplier {
 public:
  Multiplier(const Gemm& gemm, const Piece& piece, float* scratch)
      : gemm_(gemm),
        g_(gemm.arguments),
        plan_(gemm.plan),
        piece_(piece),
        packed_b_(scratch),
        strip_(packed_b_ + gemm.packed_b_floats()),
        sums_(strip_ + gemm.strip_floats()),
        unfinished_(sums_ + gemm.sums_floats()) {
    if (plan_.slices == 1) {
      results_ = Destination::of_gemm(g_);
      column_sums_ = results_.of_column_sums(g_);
    } else {
      float* slice = gemm.slices.data() + piece.slice * gemm.slice_floats();
      results_ = Destination::plain(slice, gemm.slice_stride());
      column_sums_ = Destination::plain(slice + g_.m * gemm.slice_stride(), 0);
    }
  }

  void run() {
    if (piece_.bands.size() == 0 || piece_.panels.size() == 0) return;
    const Range slice = part_of(g_.k, plan_.slices, piece_.slice);
    const bool has_narrow = plan_.tiled_columns < g_.n && piece_.panels.end == plan_.panels.count();
    for (i64 matrix = piece_.matrices.begin; matrix < piece_.matrices.end; ++matrix) {
      a_.first = g_.a + matrix_offset(g_, g_.a_strides, matrix);
      b_ = g_.b + matrix_offset(g_, g_.b_strides, matrix);
      c_offset_ = matrix_offset(g_, g_.c_strides, matrix);
      if (plan_.is_one_row) {
        multiply_one_row(slice);
      } else if (plan_.tiled_columns > 0 && !skips_zeros()) {
        multiply_panels(slice);
      }
      if (has_narrow) multiply_last_columns(slice);
    }
  }

 private:
  bool skips_zeros() {
    const Region region = gemm_.tiled_region(piece_);
    if (!multiply_sparse(g_, plan_, region, results_, packed_b_)) return false;
    if (g_.column_sums && region.rows.begin == 0) sum_columns(g_, plan_, region, column_sums_);
    return true;
  }

  void multiply_panels(Range slice) {
    const EvenCuts band_blocks(piece_.bands.size(), plan_.block_bands);
    for (i64 panel = piece_.panels.begin; panel < piece_.panels.end; panel = panels_.end) {
      panels_ = {panel, std::min(panel + plan_.block_panels, piece_.panels.end)};
      for (i64 block = 0; block < band_blocks.count(); ++block) {
        const i64 first_band = piece_.bands.begin + band_blocks.begin(block);
        for (i64 step = slice.begin; step < slice.end; step = steps_.end) {
          steps_ = {step, std::min(step + plan_.block_k, slice.end)};
          is_first_ = step == slice.begin;
          is_last_ = steps_.end == slice.end;
          const bool is_still_packed = block > 0 && is_first_ && is_last_;
          is_packed_ = plan_.packs_b && (is_still_packed || !plan_.tiles_pack_b);
          if (is_packed_ && !is_still_packed) {
            pack_b(g_, plan_, b_ + step * g_.b_strides.row, steps_.size(), panels_, packed_b_);
          }
          multiply_block({first_band, first_band + band_blocks.size(block)});
        }
      }
    }
  }

  void multiply_one_row(Range slice) {
    const MatrixStrides& strides = g_.b_strides;
    const i64 a_step = g_.a_strides.column;
    pack_columns(a_.at(0, slice.begin), {0, 0, a_step, 0}, slice.size(), 1, packed_b_);
    const Range columns = plan_.panels.span(piece_.panels) * kLanes;
    const i64 end = std::min(columns.end, g_.n);
    for (i64 column = columns.begin; column < end; column += kMaxNarrowSums) {
      const i64 width = std::min(kMaxNarrowSums, end - column);
      const float* b = b_ + slice.begin * strides.row + column * strides.column;
      multiply_narrow({{b, {strides.column}, {strides.row}}, packed_b_, width, 1, slice.size()},
                      sums_);
      results_.finish(sums_, 0, c_offset_ + column, column, 1, width);
    }
  }

  void multiply_last_columns(Range slice) {
    const i64 column = plan_.tiled_columns;
    const i64 columns = g_.n - column;
    const i64 rows_at_once = kMaxNarrowSums / columns;
    const i64 k_count = slice.size();
    pack_columns(b_ + slice.begin * g_.b_strides.row + column * g_.b_strides.column, g_.b_strides,
                 k_count, columns, packed_b_);
    const Range rows = plan_.bands.span(piece_.bands);
    for (i64 row = rows.begin; row < rows.end; row += rows_at_once) {
      const i64 height = std::min(rows_at_once, rows.end - row);
      multiply_narrow({a_.from(row, slice.begin), packed_b_, height, columns, k_count}, sums_);
      results_.finish(sums_, columns, c_offset_ + row * results_.stride + column, column, height,
                      columns);
    }
    if (!g_.column_sums || rows.begin > 0) return;
    for (i64 number = 0; number < columns; ++number) {
      sums_[number] = sum_lanes(sum_vectors(k_count, [&](i64 i, i64 count) CT_LAMBDA {
        return load(packed_b_ + number * k_count + i, count);
      }));
    }
    column_sums_.finish(sums_, 0, column, column, 1, columns);
  }

  void multiply_block(Range bands) {
    float* unfinished = unfinished_;
    const i64 band_floats = panels_.size() * gemm_.tile_floats();
    Tile tile{};
    tile.upcoming = upcoming_;
    tile.k_count = steps_.size();
    for (i64 band = bands.begin; band < bands.end; ++band, unfinished += band_floats) {
      const i64 row = plan_.bands.begin(band);
      const i64 height = plan_.bands.size(band);
      aim_at_a(tile, band, bands);
      multiply_band(tile, height, results_, c_offset_ + row * results_.stride, unfinished);
    }
    if (g_.column_sums && bands.begin == 0) {
      static constexpr float kOne = 1;
      tile.a = &kOne;
      tile.a_rows[0] = tile.a_step = 0;
      multiply_band(tile, 1, column_sums_, 0, unfinished);
    }
  }

  // Bands must come in order, since the first of each strip copies it.
  void aim_at_a(Tile& tile, i64 band, Range bands) {
    const i64 row = plan_.bands.begin(band), height = plan_.bands.size(band);
    Strip a = a_.from(row, steps_.begin);
    if (plan_.packs_a) {
      const float* packed = gemm_.packed_a.data() + band * packed_band_floats(plan_, g_.k);
      a = {packed + steps_.begin * height, {1}, {height}};
    } else if (plan_.copies_a) {
      const i64 first = band - (band - bands.begin) % kBandsPerStrip;
      const Range rows = plan_.bands.span({first, std::min(first + kBandsPerStrip, bands.end)});
      if (band == first) copy_strip(plan_, a, rows.size(), tile.k_count, strip_);
      a = {strip_ + (row - rows.begin), {1}, {strip_stride(plan_)}};
    }
    tile.a = a.first;
    tile.a_step = a.steps.stride;
    for (i64 i = 0; i < height; ++i) tile.a_rows[i] = a.items.offset(i);
  }

  // What a tile cannot finish in its registers waits for the whole band, and is then finished in
  // long runs. Narrow rows are stored end to end, each over the spare lanes of the one before.
  void multiply_band(Tile& tile, i64 height, const Destination& destination, i64 row_offset,
                     float* unfinished) {
    const Range block{columns_of(plan_, panels_.begin).begin,
                      columns_of(plan_, panels_.end - 1).end};
    const bool finishes_in_tile = is_last_ && g_.n >= kLanes && destination.suits_tiles();
    const bool finishes_after = is_last_ && !finishes_in_tile;
    // The processor's own prefetcher follows a long run, at no cost to the tiles.
    constexpr i64 kLongRun = 512;
    const bool is_streamed =
        finishes_after && (block.size() == destination.stride || block.size() >= kLongRun);
    const bool prefetches = is_last_ && plan_.output_is_cold && !is_streamed;
    const i64 packed_floats = packed_panel_floats(plan_);
    const i64 tile_floats = gemm_.tile_floats();
    float* packed = packed_b_;
    const float* in_place = b_ + steps_.begin * g_.b_strides.row;
    for (i64 panel = panels_.begin, column = block.begin; panel < panels_.end; ++panel) {
      const i64 vectors = plan_.panels.size(panel);
      const i64 width = vectors * kLanes;
      const i64 index = row_offset + column;
      tile.b = is_packed_ ? packed : in_place + column;
      tile.b_step = is_packed_ ? width : g_.b_strides.row;
      tile.b_copy = plan_.packs_b && !is_packed_ ? packed : nullptr;
      tile.last_vector = std::min(width, block.end - column) - kLanes;
      tile.earlier = is_first_ ? nullptr : unfinished;
      tile.earlier_stride = width;
      tile.upcoming_count =
          prefetches ? destination.list_rows(upcoming_, index, height) - upcoming_ : 0;
      if (finishes_in_tile) {
        destination.aim(tile, index, column);
      } else if (finishes_after) {
        Destination::plain(sums_, block.size()).aim(tile, column - block.begin, 0);
      } else {
        Destination::plain(unfinished, width).aim(tile, 0, 0);
      }
      run_microkernel(tile, height, vectors);
      column += width;
      packed += packed_floats;
      unfinished += tile_floats;
    }
    is_packed_ = plan_.packs_b;
    if (finishes_after) {
      destination.finish(sums_, block.size(), row_offset + block.begin, block.begin, height,
                         block.size());
    }
  }

  const Gemm& gemm_;
  const GemmArgs& g_;
  const Plan& plan_;
  const Piece& piece_;
  float* const packed_b_;
  float* const strip_;
  float* const sums_;
  float* const unfinished_;
  Destination results_;
  Destination column_sums_;

  // The current matrix, and the current block of it.
  Strip a_ = Strip::of_a(g_);
  const float* b_;
  i64 c_offset_;
  Range panels_;
  Range steps_;
  bool is_first_;
  bool is_last_;
  bool is_packed_;

  const float* upcoming_[Destination::kMostListed];
};

}  // namespace

void multiply_piece(const Gemm& gemm, const Piece& piece, float* scratch) {
  Multiplier(gemm, piece, scratch).run();
}

}  // namespace ct::cpu::gemm
