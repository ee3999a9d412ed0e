// A prepared GEMM, which all its tasks share.
#pragma once

#include <memory>

#include "cpu/gemm/narrow.hpp"
#include "cpu/gemm/pack.hpp"
#include "cpu/gemm/sparse.hpp"

namespace ct::cpu::gemm {

struct Gemm {
  GemmArgs arguments;
  Plan plan;
  SharedScratch packed_a;
  SharedScratch slices;

  // A slice's GEMM has the column sums as one more row.
  i64 slice_stride() const { return round_up(arguments.n, kLanes); }
  i64 slice_floats() const {
    constexpr i64 kPageFloats = 1024;
    return round_up((arguments.m + 1) * slice_stride(), kPageFloats);
  }

  // A task's scratch holds a packed block of b, a strip of a, one band's finished sums, and then
  // the sums of a block that is unfinished.
  i64 packed_b_floats() const {
    const i64 narrow_columns = plan.is_one_row ? 1 : arguments.n - plan.tiled_columns;
    const i64 narrow = narrow_columns * divide_up(arguments.k, plan.slices);
    const i64 block = plan.packs_b ? plan.block_panels * packed_panel_floats(plan) : 0;
    return std::max(block, round_up(narrow, kCacheLineFloats));
  }
  i64 strip_floats() const {
    return plan.copies_a ? round_up(strip_stride(plan) * plan.block_k, kCacheLineFloats) : 0;
  }
  i64 band_floats() const { return plan.block_panels * tile_floats(); }
  i64 sums_floats() const {
    return round_up(std::max(band_floats(), kMaxNarrowSums), kCacheLineFloats);
  }
  i64 unfinished_floats() const {
    if (plan.block_k >= divide_up(arguments.k, plan.slices)) return 0;
    return (plan.block_bands + 1) * band_floats();
  }
  i64 tile_floats() const { return plan.bands.largest() * plan.panels.largest() * kLanes; }

  Region tiled_region(const Piece& piece) const {
    const Range columns = plan.panels.span(piece.panels) * kLanes;
    return {plan.bands.span(piece.bands),
            {columns.begin, std::min(columns.end, plan.tiled_columns)},
            part_of(arguments.k, plan.slices, piece.slice)};
  }

  i64 scratch_floats() const {
    i64 floats = packed_b_floats() + strip_floats() + sums_floats() + unfinished_floats();
    for (const Piece& piece : plan.pieces) {
      const Region region = tiled_region(piece);
      floats = std::max(floats, sparse_scratch_floats(arguments, plan, region));
    }
    return floats;
  }
};

// The middle stage's task.
void multiply_piece(const Gemm& gemm, const Piece& piece, float* scratch);

}  // namespace ct::cpu::gemm
