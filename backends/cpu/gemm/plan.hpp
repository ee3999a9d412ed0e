// How one GEMM is cut into tiles, blocks and tasks.
#pragma once

#include <vector>

#include "cpu/builder.hpp"
#include "cpu/gemm/microkernel.hpp"

namespace ct::cpu::gemm {

// Cuts a length into the fewest pieces of at most a given size. They differ by at most one, the
// larger are spread evenly, and the last is one of them. Finding a piece needs no division.
class EvenCuts {
 public:
  EvenCuts() = default;
  // The number of pieces is rounded up to a multiple of `groups`.
  EvenCuts(i64 length, i64 most, i64 groups = 1)
      : count_(std::min(length, round_up(divide_up(length, most), groups))),
        whole_(length / count_),
        fraction_(divide_up((length % count_) << 32, count_)) {}

  i64 count() const { return count_; }
  i64 largest() const { return whole_ + (fraction_ != 0); }
  i64 begin(i64 piece) const { return piece * whole_ + (piece * fraction_ >> 32); }
  Range span(Range pieces) const { return {begin(pieces.begin), begin(pieces.end)}; }
  i64 size(i64 piece) const { return begin(piece + 1) - begin(piece); }

 private:
  i64 count_ = 0;
  i64 whole_ = 0;
  i64 fraction_ = 0;  // of 2^32
};

// A task's part of the GEMM.
struct Piece {
  Range matrices;
  Range bands;
  Range panels;
  i64 slice;
};

// c is cut into bands of rows and panels of columns; a tile is where one of each meets. A block of
// b, some panels wide and some rows deep, stays in the cache while the bands pass over it.
struct Plan {
  i64 tiled_columns;  // any others make a narrow GEMM, which goes with the last panel
  EvenCuts bands;     // in rows
  EvenCuts panels;    // in vectors
  i64 block_bands;
  i64 block_panels;
  i64 block_k;
  i64 slices;       // of k. With more than one, a last stage adds them up, as in split-K.
  bool is_one_row;  // and so a narrow GEMM with the operands swapped, instead of tiles
  bool packs_a;     // all of it, in a stage of its own
  bool copies_a;    // a few bands at a time, just before they are used
  bool packs_b;
  bool tiles_pack_b;    // the first band reads it in place, and leaves a copy for the others
  bool output_is_cold;  // too large to be in the cache from the last run
  i64 threads;
  std::vector<Piece> pieces;
};

Plan make_plan(const GemmArgs& arguments, const Builder& builder);

inline Range columns_of(const Plan& plan, i64 panel) {
  return {plan.panels.begin(panel) * kLanes,
          std::min(plan.tiled_columns, plan.panels.begin(panel + 1) * kLanes)};
}

}  // namespace ct::cpu::gemm
