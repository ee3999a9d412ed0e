// How a block's share of a GEMM lies across its threads and in shared memory.
#pragma once

#include "kernels/vector.hpp"

namespace ct::kernels {

// Shared memory serves this many words at once, one from each bank, whatever the wave size.
constexpr int kBanks = 32;

// A place in a grid that is kAcross wide.
struct TileCoordinate {
  int across;
  int down;
};

// Each kBanks threads cover a patch at most 8 wide, which touches few rows and few columns.
template <int kAcross>
CT_INLINE TileCoordinate in_patches(u32 thread) {
  constexpr u32 kPatch = kAcross < 8 ? kAcross : 8, kPatches = kAcross / kPatch;
  const u32 patch = thread / kBanks, lane = thread % kBanks;
  return {int(lane % kPatch + patch % kPatches * kPatch),
          int(lane / kPatch + patch / kPatches * (kBanks / kPatch))};
}

// The same patches, with neighbouring threads one above the other. Threads then pair off in reading
// the same four floats of either operand, which makes a GEMM up to a tenth faster on an H100.
template <int kAcross>
CT_INLINE TileCoordinate in_pairs(u32 thread) {
  const TileCoordinate pair = in_patches<kAcross>(thread / kBanks * kBanks + thread % kBanks / 2);
  constexpr int kPatchRows = kBanks / (kAcross < 8 ? kAcross : 8);
  return {pair.across, pair.down + pair.down % kPatchRows + int(thread % 2)};
}

template <class Tile>
class Accumulator;
template <class Tile>
class MatrixReader;

// A block sums kRows × kColumns results, kStepK terms a step, loading kWidth floats at a time.
// A thread holds kThreadRows × kThreadColumns of them, as 4 × 4 squares spread evenly over the
// tile. Where there are more threads than that takes, slices of them share out each step's terms.
template <int kThreads_, int kRows_, int kColumns_, int kStepK_, int kThreadRows_,
          int kThreadColumns_, int kWidth_>
struct Tile {
  using Element = float;
  using Sums = Accumulator<Tile>;
  template <int kLines>
  using Reader = MatrixReader<Tile>;
  static constexpr DType kDType = DType::float32;
  static constexpr int kThreads = kThreads_, kRows = kRows_, kColumns = kColumns_;
  static constexpr int kStepK = kStepK_, kWidth = kWidth_;
  static constexpr int kThreadRows = kThreadRows_, kThreadColumns = kThreadColumns_;
  static constexpr int kThreadsDown = kRows / kThreadRows;
  static constexpr int kThreadsAcross = kColumns / kThreadColumns;
  static constexpr int kSlices = kThreads / (kThreadsDown * kThreadsAcross);
  // All of a thread's loads in one step are at one K, this many lines apart.
  static constexpr int kLineStep = kThreads * kWidth / kStepK;
  // See Panel::moved.
  static constexpr bool kSwizzled = kWidth == 4 && kColumns >= kBanks && kLineStep >= kBanks;

  static_assert(kThreads >= 4 * kStepK / kWidth && kThreads >= kColumns && kStepK >= kSlices);
};

// The first element that a thread loads of each panel.
struct LoadCoordinate {
  int line;
  int k;
  bool k_major;
};

template <class Tile>
CT_INLINE LoadCoordinate load_coordinate(bool k_major) {
  constexpr u32 kVectorsAcross = Tile::kLineStep / Tile::kWidth;
  const u32 thread = device::thread_index();
  const TileCoordinate coordinate = in_patches<Tile::kStepK / Tile::kWidth>(thread);
  return {k_major ? coordinate.down : int(thread % kVectorsAcross) * Tile::kWidth,
          k_major ? coordinate.across * Tile::kWidth : int(thread / kVectorsAcross), k_major};
}

// One step of one operand: kStepK × kLines floats in shared memory, with lines side by side.
template <class Tile, int kLines_>
struct Panel {
  static constexpr int kLines = kLines_;
  static constexpr int kLoads = (kLines + Tile::kLineStep - 1) / Tile::kLineStep;

  // The padding sends the threads that store together to different banks, whichever way they read
  // the operand: the values of k that they cover start 16, 8 and 4 banks apart.
  static constexpr bool kScalar = Tile::kWidth == 1;
  static constexpr int kPitch = kScalar || Tile::kLineStep < kBanks ? kLines | 16 : kLines;
  static constexpr int kPairPadding = kScalar ? 8 : 0;
  static constexpr int kQuadShift = kScalar || Tile::kStepK >= 32 ? 4 : 4 * kBanks / Tile::kStepK;
  static constexpr int kQuadPadding = Tile::kSwizzled ? 0 : kQuadShift;
  static constexpr int kFloats = Tile::kStepK / 4 * (4 * kPitch + 2 * kPairPadding + kQuadPadding);

  // The place `k` deeper than `place`, whose own K has no bit in common with it. Where it
  // can, this permutes the lines instead of padding them: without padding, two blocks of the
  // largest tile fit in 64 KiB.
  static CT_INLINE int moved(int place, int k) {
    if (Tile::kSwizzled) place ^= (k >> 2) * kQuadShift % kBanks;
    return place + k * kPitch + (k >> 1) * kPairPadding + (k >> 2) * kQuadPadding;
  }

  // On their way from global to shared memory, while the step before is multiplied.
  Vector<Tile::kWidth> vectors[kLoads];

  // `first` is the load coordinate's place in the panel.
  CT_INLINE void deposit(float* first, const LoadCoordinate& load_at) const {
    if (kLines < Tile::kLineStep && load_at.line >= kLines) return;
    if (!kScalar && load_at.k_major) {
      CT_EACH(load, kLoads) CT_EACH(i, Tile::kWidth) {
        device::store_shared(first + moved(0, i) + load * Tile::kLineStep, vectors[load][i]);
      }
    } else {
      CT_EACH(load, kLoads) store_shared_vector(first + load * Tile::kLineStep, vectors[load]);
    }
  }
};

// What one block computes.
struct BlockTile {
  u32 matrix;
  i32 first_row;
  i32 first_column;
  i32 first_k;
  i32 rows;
  i32 columns;
  i32 k;
  i64 split_offset;
};

template <class Tile>
CT_INLINE BlockTile block_tile_of(const TileGrid& grid, u32 block) {
  // Matrix cores outrun memory unless the larger operand is read once, so the smaller one's tiles
  // go round fastest.
  const bool rows_first = Tile::kDType != DType::float32 && grid.rows < grid.columns;
  const Division fast = divide(block, rows_first ? grid.row_tiles : grid.column_tiles);
  const Division slow = divide(fast.quotient, rows_first ? grid.column_tiles : grid.row_tiles);
  const Division split = divide(slow.quotient, grid.splits);
  const u32 inner = fast.remainder, outer = slow.remainder;
  BlockTile tile;
  tile.matrix = split.quotient;
  tile.first_row = (rows_first ? inner : outer) * Tile::kRows;
  tile.first_column = (rows_first ? outer : inner) * Tile::kColumns;
  tile.first_k = split.remainder * grid.k_per_split;
  tile.rows = lesser(grid.rows - tile.first_row, Tile::kRows);
  tile.columns = lesser(grid.columns - tile.first_column, Tile::kColumns);
  tile.k = lesser(grid.k - tile.first_k, grid.k_per_split);
  tile.split_offset = split.remainder * grid.split_stride;
  return tile;
}

template <class Tile>
CT_INLINE DType result_dtype(const Destination& destination) {
  return Tile::kDType == DType::float32 ? DType::float32 : destination.dtype;
}

// Reads a strided matrix panel by panel. What lies beyond its edges is zero.
template <class Tile>
class MatrixReader {
 public:
  const LoadCoordinate load_at;

  static CT_INLINE int first_line_across() { return load_coordinate<Tile>(false).line; }

  // `first` is the block's first element, and `lines` and `k` count from there.
  CT_INLINE MatrixReader(const float* first, i64 line_stride, i64 k_stride, bool k_major, int lines,
                         int k)
      : load_at(load_coordinate<Tile>(k_major)),
        next_(first + load_at.line * line_stride + load_at.k * k_stride),
        line_step_(line_stride * Tile::kLineStep),
        k_step_(k_stride * Tile::kStepK),
        lines_left_(device::pinned(lines - load_at.line)),
        k_left_(k - load_at.k) {}

  template <class Panel>
  CT_INLINE void fetch(Panel& panel) {
    CT_EACH(load, Panel::kLoads) {
      panel.vectors[load] = {};
      if ((k_left_ > 0) & (load * Tile::kLineStep < lines_left_)) {
        panel.vectors[load] = load_vector<Tile::kWidth>(next_ + load * line_step_);
      }
    }
    next_ += k_step_;
    k_left_ -= Tile::kStepK;
  }

 private:
  const float* next_;
  const i64 line_step_;
  const i64 k_step_;
  const int lines_left_;
  int k_left_;
};

}  // namespace ct::kernels
