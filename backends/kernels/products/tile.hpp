// How a block's share of a product lies across its threads and in shared memory.
#pragma once

#include "kernels/runs.hpp"

namespace ct::kernels {

// Shared memory serves this many words at once, one from each bank, whatever the wave size.
constexpr int kBanks = 32;

// A place in a grid that is kAcross wide.
struct Spot {
  int across;
  int down;
};

// Each kBanks threads cover a patch at most 8 wide, which touches few rows and few columns.
template <int kAcross>
CT_INLINE Spot in_patches(u32 thread) {
  constexpr u32 kPatch = kAcross < 8 ? kAcross : 8, kPatches = kAcross / kPatch;
  const u32 patch = thread / kBanks, lane = thread % kBanks;
  return {int(lane % kPatch + patch % kPatches * kPatch),
          int(lane / kPatch + patch / kPatches * (kBanks / kPatch))};
}

// The same patches, with neighbouring threads one above the other. Threads then pair off in reading
// the same four floats of either factor, which makes a product up to a tenth faster on an H100.
template <int kAcross>
CT_INLINE Spot in_pairs(u32 thread) {
  const Spot pair = in_patches<kAcross>(thread / kBanks * kBanks + thread % kBanks / 2);
  constexpr int kPatchRows = kBanks / (kAcross < 8 ? kAcross : 8);
  return {pair.across, pair.down + pair.down % kPatchRows + int(thread % 2)};
}

// A block sums kRows × kColumns results, kDepth terms a step, loading kWidth floats at a time.
// A thread holds kThreadRows × kThreadColumns of them, as 4 × 4 squares spread evenly over the
// tile. Where there are more threads than that takes, slices of them share out each step's terms.
template <int kThreads_, int kRows_, int kColumns_, int kDepth_, int kThreadRows_,
          int kThreadColumns_, int kWidth_>
struct Tile {
  static constexpr int kThreads = kThreads_, kRows = kRows_, kColumns = kColumns_;
  static constexpr int kDepth = kDepth_, kWidth = kWidth_;
  static constexpr int kThreadRows = kThreadRows_, kThreadColumns = kThreadColumns_;
  static constexpr int kThreadsDown = kRows / kThreadRows;
  static constexpr int kThreadsAcross = kColumns / kThreadColumns;
  static constexpr int kSlices = kThreads / (kThreadsDown * kThreadsAcross);
  // All of a thread's loads in one step are at one depth, this many lines apart.
  static constexpr int kLineStep = kThreads * kWidth / kDepth;
  // See Panel::moved.
  static constexpr bool kSwizzled = kWidth == 4 && kColumns >= kBanks && kLineStep >= kBanks;

  static_assert(kThreads >= 4 * kDepth / kWidth && kThreads >= kColumns && kDepth >= kSlices);
};

// The first element that a thread loads of each panel.
struct Berth {
  int line;
  int depth;
  bool along_depth;
};

template <class Tile>
CT_INLINE Berth take_berth(bool along_depth) {
  constexpr u32 kRunsAcross = Tile::kLineStep / Tile::kWidth;
  const u32 thread = device::thread_index();
  const Spot spot = in_patches<Tile::kDepth / Tile::kWidth>(thread);
  return {along_depth ? spot.down : int(thread % kRunsAcross) * Tile::kWidth,
          along_depth ? spot.across * Tile::kWidth : int(thread / kRunsAcross), along_depth};
}

// One step of one factor: kDepth × kLines floats in shared memory, with lines side by side.
template <class Tile, int kLines_>
struct Panel {
  static constexpr int kLines = kLines_;
  static constexpr int kLoads = (kLines + Tile::kLineStep - 1) / Tile::kLineStep;

  // The padding sends the threads that store together to different banks, whichever way they read
  // the factor: the depths that they cover start 16, 8 and 4 banks apart.
  static constexpr bool kScalar = Tile::kWidth == 1;
  static constexpr int kPitch = kScalar || Tile::kLineStep < kBanks ? kLines | 16 : kLines;
  static constexpr int kPairPadding = kScalar ? 8 : 0;
  static constexpr int kQuadShift = kScalar || Tile::kDepth >= 32 ? 4 : 4 * kBanks / Tile::kDepth;
  static constexpr int kQuadPadding = Tile::kSwizzled ? 0 : kQuadShift;
  static constexpr int kFloats = Tile::kDepth / 4 * (4 * kPitch + 2 * kPairPadding + kQuadPadding);

  // The place `depth` deeper than `place`, whose own depth has no bit in common with it. Where it
  // can, this permutes the lines instead of padding them: without padding, two blocks of the
  // largest tile fit in 64 KiB.
  static CT_INLINE int moved(int place, int depth) {
    if (Tile::kSwizzled) place ^= (depth >> 2) * kQuadShift % kBanks;
    return place + depth * kPitch + (depth >> 1) * kPairPadding + (depth >> 2) * kQuadPadding;
  }

  // On their way from global to shared memory, while the step before is multiplied.
  Run<Tile::kWidth> runs[kLoads];

  // `first` is the berth's place in the panel.
  CT_INLINE void deposit(float* first, const Berth& berth) const {
    if (kLines < Tile::kLineStep && berth.line >= kLines) return;
    if (!kScalar && berth.along_depth) {
      CT_EACH(load, kLoads) CT_EACH(i, Tile::kWidth) {
        device::store_shared(first + moved(0, i) + load * Tile::kLineStep, runs[load][i]);
      }
    } else {
      CT_EACH(load, kLoads) store_shared_run(first + load * Tile::kLineStep, runs[load]);
    }
  }
};

// What one block computes.
struct Share {
  u32 matrix;
  i32 first_row;
  i32 first_column;
  i32 first_depth;
  i32 rows;
  i32 columns;
  i32 depth;
  i64 split_offset;
};

template <class Tile>
CT_INLINE Share take_share(const TileGrid& grid, u32 block) {
  const Division column = divide(block, grid.column_tiles);
  const Division row = divide(column.quotient, grid.row_tiles);
  const Division split = divide(row.quotient, grid.splits);
  Share share;
  share.matrix = split.quotient;
  share.first_row = row.remainder * Tile::kRows;
  share.first_column = column.remainder * Tile::kColumns;
  share.first_depth = split.remainder * grid.split_depth;
  share.rows = lesser(grid.rows - share.first_row, Tile::kRows);
  share.columns = lesser(grid.columns - share.first_column, Tile::kColumns);
  share.depth = lesser(grid.depth - share.first_depth, grid.split_depth);
  share.split_offset = split.remainder * grid.split_stride;
  return share;
}

// Reads a strided matrix panel by panel. What lies beyond its edges is zero.
template <class Tile>
class MatrixReader {
 public:
  const Berth berth;

  // `first` is the block's first element, and `lines` and `depth` count from there.
  CT_INLINE MatrixReader(const float* first, i64 line_stride, i64 depth_stride, bool along_depth,
                         int lines, int depth)
      : berth(take_berth<Tile>(along_depth)),
        next_(first + berth.line * line_stride + berth.depth * depth_stride),
        line_step_(line_stride * Tile::kLineStep),
        depth_step_(depth_stride * Tile::kDepth),
        lines_left_(device::pinned(lines - berth.line)),
        depth_left_(depth - berth.depth) {}

  template <class Panel>
  CT_INLINE void fetch(Panel& panel) {
    CT_EACH(load, Panel::kLoads) {
      panel.runs[load] = {};
      if ((depth_left_ > 0) & (load * Tile::kLineStep < lines_left_)) {
        panel.runs[load] = load_run<Tile::kWidth>(next_ + load * line_step_);
      }
    }
    next_ += depth_step_;
    depth_left_ -= Tile::kDepth;
  }

 private:
  const float* next_;
  const i64 line_step_;
  const i64 depth_step_;
  const int lines_left_;
  int depth_left_;
};

}  // namespace ct::kernels
