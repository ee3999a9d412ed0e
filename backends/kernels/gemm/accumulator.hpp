// The main loop of GEMM and convolution in float32: c (m, n) += a (m, k) · b (k, n) for one block
// tile. It uses register tiling and double buffering in shared memory. Each thread sums a few 4 × 4
// squares, and results leave through shared memory, so that their stores are coalesced.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/gemm/tile.hpp"

namespace ct::kernels {

constexpr i64 kNowhere = -(i64{1} << 62);

template <class Tile>
class Accumulator {
 public:
  using Left = Panel<Tile, Tile::kRows>;
  using Right = Panel<Tile, Tile::kColumns>;

  CT_INLINE explicit Accumulator(bool sums_columns) : sums_columns_(sums_columns) {}

  // Adds `k` terms. `fetch(left, right)` loads the next step's panels, or zeros past the end.
  // Two buffers take turns, so a step needs one barrier and its loads are a whole step ahead.
  template <class Fetch>
  CT_INLINE void multiply(int k, const LoadCoordinate& left_load_at,
                          const LoadCoordinate& right_load_at, Fetch fetch) {
    Left left;
    Right right;
    fetch(left, right);
    const int slice_k = slice_ * kSliceK;
    const int left_store = device::pinned(Left::moved(left_load_at.line, left_load_at.k));
    const int right_store = device::pinned(Right::moved(right_load_at.line, right_load_at.k));
    const int left_load = device::pinned(Left::moved(4 * coordinate_.down, slice_k));
    const int right_load = device::pinned(Right::moved(4 * coordinate_.across, slice_k));
    int buffer = 0;
    CT_ROLLED for (int remaining = k; remaining > 0; remaining -= Tile::kStepK) {
      left.deposit(left_panel() + buffer + left_store, left_load_at);
      right.deposit(right_panel() + buffer + right_store, right_load_at);
      // No compiler delays a load past a barrier, as it may past arithmetic.
      if (device::kLoadsCrossBarriers) fetch(left, right);
      device::barrier();
      if (!device::kLoadsCrossBarriers) fetch(left, right);
      if (sums_columns_) add_columns(buffer);
      multiply_step(buffer + left_load, buffer + right_load);
      buffer = kBufferFloats - buffer;
    }
  }

  // Writes the block tile's results. `row_offset(row)` says where a row starts, or is kNowhere, and
  // `channel` is that of its first column. They pass through shared memory, which adds up the
  // slices, gives neighbouring threads neighbouring columns, and lets few copies of the epilogue
  // serve.
  template <class Writer, class RowOffset>
  CT_INLINE void store(const BlockTile& tile, const Writer& writer, u32 channel,
                       RowOffset row_offset) {
    CT_ROLLED for (int pass = 0; pass < kPasses; ++pass) {
      const int first_row = pass * kStagedRows;
      if (first_row >= tile.rows) break;
      stage(pass);
      const int rows = lesser(tile.rows - first_row, kStagedRows);
      const auto offset_of = [&](int row) {
        return row < rows ? row_offset(first_row + row) : kNowhere;
      };
      if (Tile::kWidth == 4 || writer.wide()) {
        unstage<4>(rows, tile.columns, writer, channel, offset_of);
      } else if constexpr (Tile::kWidth == 1) {
        unstage<1>(rows, tile.columns, writer, channel, offset_of);
      }
    }
  }

  // After `store`: writes the right operand summed over K, from `offset` on.
  template <class Writer>
  CT_INLINE void store_column_sums(const BlockTile& tile, const Writer& writer, i64 offset) const {
    if (!sums_columns_) return;
    device::barrier();
    device::store_shared(memory_.floats + thread_, column_part_);
    device::barrier();
    if (int(thread_) >= tile.columns) return;
    Vector<1> sum{};
    CT_EACH(part, kColumnParts) {
      sum += load_shared_vector<1>(memory_.floats + part * Tile::kColumns + thread_);
    }
    writer.column_sum(offset + thread_, sum);
  }

  // Puts some rows of the sums in shared memory, for any thread to read.
  CT_INLINE void stage(int pass) const {
    device::barrier();
    CT_EACH(constant_pass, kPasses) {
      if (pass == constant_pass) store_own_sums(constant_pass);
    }
    device::barrier();
  }

  template <int kWidth>
  CT_INLINE Vector<kWidth> staged(int row, int column) const {
    const float* first = memory_.floats + staged_offset(row, column);
    Vector<kWidth> sums = load_shared_vector<kWidth>(first);
    CT_EACH(other, Tile::kSlices - 1)
    sums += load_shared_vector<kWidth>(first + (other + 1) * kStagedFloats);
    return sums;
  }

 private:
  static constexpr int kBufferFloats = Left::kFloats + Right::kFloats;
  static constexpr int kSliceThreads = Tile::kThreads / Tile::kSlices;
  static constexpr int kSliceK = Tile::kStepK / Tile::kSlices;
  static constexpr int kColumnParts = Tile::kThreads / Tile::kColumns;
  // The largest tiles would not fit in shared memory at once.
  static constexpr int kPasses = Tile::kThreadColumns == 8 ? Tile::kThreadRows / 4 : 1;
  static constexpr int kStagedRows = Tile::kRows / kPasses;
  // Threads four rows apart store together, and must land half the banks apart. Narrow rows are
  // padded for that, and the others have their columns permuted.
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

  static CT_INLINE int staged_offset(int row, int column) {
    if (kStagedPadding == 0) column ^= (row >> 2) % 2 * (kBanks / 2);
    return row * Tile::kColumns + (row >> 2) * kStagedPadding + column;
  }

  CT_INLINE void multiply_step(int left, int right) {
    CT_EACH(k, kSliceK) {
      Vector<4> a[Tile::kThreadRows / 4], b[Tile::kThreadColumns / 4];
      CT_EACH(i, Tile::kThreadRows / 4) {
        a[i] =
            load_shared_vector<4>(left_panel() + Left::moved(left, k) + i * 4 * Tile::kThreadsDown);
      }
      CT_EACH(j, Tile::kThreadColumns / 4) {
        b[j] = load_shared_vector<4>(right_panel() + Right::moved(right, k) +
                                     j * 4 * Tile::kThreadsAcross);
      }
      CT_EACH(row, Tile::kThreadRows) CT_EACH(j, Tile::kThreadColumns / 4) CT_EACH(lane, 4) {
        sums_[row][j][lane] += a[row / 4][row % 4] * b[j][lane];
      }
    }
  }

  CT_INLINE void add_columns(int buffer) {
    const int first = buffer + Right::moved(thread_ % Tile::kColumns, thread_ / Tile::kColumns);
    CT_EACH(i, Tile::kStepK / kColumnParts) {
      column_part_ += device::load_shared(right_panel() + Right::moved(first, i * kColumnParts));
    }
  }

  CT_INLINE void store_own_sums(int pass) const {
    constexpr int kPassRows = Tile::kThreadRows / kPasses;
    float* first = memory_.floats + slice_ * kStagedFloats +
                   staged_offset(4 * coordinate_.down, 4 * coordinate_.across);
    CT_EACH(row, kPassRows) CT_EACH(j, Tile::kThreadColumns / 4) {
      store_shared_vector(first + staged_offset(row / 4 * 4 * Tile::kThreadsDown + row % 4, 0) +
                              j * 4 * Tile::kThreadsAcross,
                          sums_[pass * kPassRows + row][j]);
    }
  }

  template <int kWidth, class Writer, class OffsetOf>
  CT_INLINE void unstage(int rows, int columns, const Writer& writer, u32 channel,
                         OffsetOf offset_of) const {
    constexpr u32 kVectors = Tile::kColumns / kWidth;
    constexpr int kRowStep = Tile::kThreads / kVectors;
    constexpr int kRounds = (kStagedRows + kRowStep - 1) / kRowStep;
    // Rows whose epilogue operands are in flight together. Each has its own copy of the epilogue.
    constexpr int kMostAtOnce = Tile::kWidth == 4 ? Writer::kResultsAtOnce : 1;
    constexpr int kAtOnce = kRounds < kMostAtOnce ? kRounds : kMostAtOnce;
    const int column = thread_ % kVectors * kWidth;
    if (column >= columns) return;
    CT_ROLLED for (int row = thread_ / kVectors; row < rows; row += kAtOnce * kRowStep) {
      i64 offsets[kAtOnce];
      EpilogueOperands<kWidth> loaded[kAtOnce] = {};
      CT_EACH(i, kAtOnce) {
        offsets[i] = offset_of(row + i * kRowStep);
        if (offsets[i] == kNowhere) continue;
        loaded[i] = writer.template operands<kWidth>(offsets[i] + column, channel + column);
      }
      CT_EACH(i, kAtOnce) {
        if (offsets[i] == kNowhere) continue;
        writer.matrix(offsets[i] + column, loaded[i], staged<kWidth>(row + i * kRowStep, column));
      }
    }
  }

  Memory& memory_ = device::shared<Memory>();
  const u32 thread_ = device::thread_index();
  const int slice_ = Tile::kSlices == 1 ? 0 : thread_ / kSliceThreads;
  const TileCoordinate coordinate_ = in_pairs<Tile::kThreadsAcross>(thread_ % kSliceThreads);
  const bool sums_columns_;
  float column_part_ = 0.0f;
  Vector<4> sums_[Tile::kThreadRows][Tile::kThreadColumns / 4] = {};
};

}  // namespace ct::kernels
