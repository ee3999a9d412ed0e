// The main loop of every tiled product, and the way its sums leave the block.
#pragma once

#include "kernels/products/tile.hpp"

namespace ct::kernels {

template <class Tile>
class Accumulator {
 public:
  using Left = Panel<Tile, Tile::kRows>;
  using Right = Panel<Tile, Tile::kColumns>;

  CT_INLINE explicit Accumulator(bool sums_columns) : sums_columns_(sums_columns) {}

  // Adds `depth` terms. `fetch(left, right)` loads the next step's panels, or zeros past the end.
  // Two buffers take turns, so a step needs one barrier and its loads are a whole step ahead.
  template <class Fetch>
  CT_INLINE void multiply(int depth, const Berth& left_berth, const Berth& right_berth,
                          Fetch fetch) {
    Left left;
    Right right;
    fetch(left, right);
    const int slice_depth = slice_ * kSliceDepth;
    const int left_store = device::pinned(Left::moved(left_berth.line, left_berth.depth));
    const int right_store = device::pinned(Right::moved(right_berth.line, right_berth.depth));
    const int left_load = device::pinned(Left::moved(4 * spot_.down, slice_depth));
    const int right_load = device::pinned(Right::moved(4 * spot_.across, slice_depth));
    int buffer = 0;
    CT_ROLLED for (int remaining = depth; remaining > 0; remaining -= Tile::kDepth) {
      left.deposit(left_panel() + buffer + left_store, left_berth);
      right.deposit(right_panel() + buffer + right_store, right_berth);
      // No compiler delays a load past a barrier, as it may past arithmetic.
      if (device::kLoadsCrossBarriers) fetch(left, right);
      device::barrier();
      if (!device::kLoadsCrossBarriers) fetch(left, right);
      if (sums_columns_) add_columns(buffer);
      add_products(buffer + left_load, buffer + right_load);
      buffer = kBufferFloats - buffer;
    }
  }

  // Calls `write(row, column, run)` for the share's results. They pass through shared memory, which
  // adds up the slices, gives neighbouring threads neighbouring columns, and lets one copy of the
  // epilogue serve every register.
  template <class Write>
  CT_INLINE void drain(const Share& share, bool wide, Write write) {
    CT_ROLLED for (int pass = 0; pass < kPasses; ++pass) {
      const int first_row = pass * kStagedRows;
      if (first_row >= share.rows) break;
      device::barrier();
      CT_EACH(constant_pass, kPasses) {
        if (pass == constant_pass) stage(constant_pass);
      }
      device::barrier();
      const int rows = lesser(share.rows - first_row, kStagedRows);
      if (Tile::kWidth == 4 || wide) {
        unstage<4>(first_row, rows, share.columns, write);
      } else if constexpr (Tile::kWidth == 1) {
        unstage<1>(first_row, rows, share.columns, write);
      }
    }
  }

  // After `drain`: calls `write(column, run)` with the right factor summed over the depth.
  template <class Write>
  CT_INLINE void drain_column_sums(const Share& share, Write write) const {
    if (!sums_columns_) return;
    device::barrier();
    device::store_shared(memory_.floats + thread_, column_part_);
    device::barrier();
    if (int(thread_) >= share.columns) return;
    Run<1> sum{};
    CT_EACH(part, kColumnParts) {
      sum += load_shared_run<1>(memory_.floats + part * Tile::kColumns + thread_);
    }
    write(thread_, sum);
  }

 private:
  static constexpr int kBufferFloats = Left::kFloats + Right::kFloats;
  static constexpr int kSliceThreads = Tile::kThreads / Tile::kSlices;
  static constexpr int kSliceDepth = Tile::kDepth / Tile::kSlices;
  static constexpr int kColumnParts = Tile::kThreads / Tile::kColumns;
  // The largest tiles would not fit in shared memory at once.
  static constexpr int kPasses = Tile::kThreadColumns == 8 ? Tile::kThreadRows / 4 : 1;
  static constexpr int kStagedRows = Tile::kRows / kPasses;
  // Rows narrower than the banks are padded, or threads four rows apart would meet in them.
  static constexpr int kStagedPadding = Tile::kColumns % kBanks;
  static constexpr int kStagedFloats = kStagedRows / 4 * (4 * Tile::kColumns + kStagedPadding);
  static constexpr int kFloats = 2 * kBufferFloats > Tile::kSlices* kStagedFloats
                                     ? 2 * kBufferFloats
                                     : Tile::kSlices * kStagedFloats;

  struct alignas(16) Memory {
    float floats[kFloats];
  };

  CT_INLINE float* left_panel() const { return memory_.floats; }
  CT_INLINE float* right_panel() const { return memory_.floats + Left::kFloats; }

  static CT_INLINE int staged_offset(int row) {
    return row * Tile::kColumns + (row >> 2) * kStagedPadding;
  }

  CT_INLINE void add_products(int left, int right) {
    CT_EACH(depth, kSliceDepth) {
      Run<4> a[Tile::kThreadRows / 4], b[Tile::kThreadColumns / 4];
      CT_EACH(i, Tile::kThreadRows / 4) {
        a[i] = load_shared_run<4>(left_panel() + Left::moved(left, depth) +
                                  i * 4 * Tile::kThreadsDown);
      }
      CT_EACH(j, Tile::kThreadColumns / 4) {
        b[j] = load_shared_run<4>(right_panel() + Right::moved(right, depth) +
                                  j * 4 * Tile::kThreadsAcross);
      }
      CT_EACH(row, Tile::kThreadRows) CT_EACH(j, Tile::kThreadColumns / 4) CT_EACH(lane, 4) {
        sums_[row][j][lane] += a[row / 4][row % 4] * b[j][lane];
      }
    }
  }

  CT_INLINE void add_columns(int buffer) {
    const int first = buffer + Right::moved(thread_ % Tile::kColumns, thread_ / Tile::kColumns);
    CT_EACH(i, Tile::kDepth / kColumnParts) {
      column_part_ += device::load_shared(right_panel() + Right::moved(first, i * kColumnParts));
    }
  }

  CT_INLINE void stage(int pass) const {
    constexpr int kPassRows = Tile::kThreadRows / kPasses;
    float* first =
        memory_.floats + slice_ * kStagedFloats + staged_offset(4 * spot_.down) + 4 * spot_.across;
    CT_EACH(row, kPassRows) CT_EACH(j, Tile::kThreadColumns / 4) {
      store_shared_run(first + staged_offset(row / 4 * 4 * Tile::kThreadsDown + row % 4) +
                           j * 4 * Tile::kThreadsAcross,
                       sums_[pass * kPassRows + row][j]);
    }
  }

  template <int kWidth, class Write>
  CT_INLINE void unstage(int first_row, int rows, int columns, Write write) const {
    constexpr u32 kRuns = Tile::kColumns / kWidth;
    const int column = thread_ % kRuns * kWidth;
    if (column >= columns) return;
    CT_ROLLED for (int row = thread_ / kRuns; row < rows; row += Tile::kThreads / kRuns) {
      const float* staged = memory_.floats + staged_offset(row) + column;
      Run<kWidth> run = load_shared_run<kWidth>(staged);
      CT_EACH(other, Tile::kSlices - 1) {
        run += load_shared_run<kWidth>(staged + (other + 1) * kStagedFloats);
      }
      write(first_row + row, column, run);
    }
  }

  Memory& memory_ = device::shared<Memory>();
  const u32 thread_ = device::thread_index();
  const int slice_ = Tile::kSlices == 1 ? 0 : thread_ / kSliceThreads;
  const Spot spot_ = in_patches<Tile::kThreadsAcross>(thread_ % kSliceThreads);
  const bool sums_columns_;
  float column_part_ = 0.0f;
  Run<4> sums_[Tile::kThreadRows][Tile::kThreadColumns / 4] = {};
};

}  // namespace ct::kernels
