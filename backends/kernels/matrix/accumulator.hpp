// The main loop of GEMM and convolution on matrix cores: c (m, n) += a (m, k) · b (k, n) for one
// block tile, from 16-bit operands, in float32 sums. Each wave holds a grid of 16 × 16 fragments.
//
// Operands reach shared memory in chunks of 16 bytes: by asynchronous copies into two buffers where
// a card has those, and otherwise through registers, a step ahead.
#pragma once

#include "kernels/gemm/accumulator.hpp"
#include "kernels/matrix/shared_tile.hpp"

#if CT_MATRIX_FLOAT16
namespace ct::kernels {

template <class Tile>
class MatrixAccumulator;
template <class Tile, int kLines>
class ChunkReader;

// A wave of 32 lanes sums kWaveRows × kWaveColumns_ results, and one of 64 twice the columns.
template <int kThreads_, int kRows_, int kColumns_, int kStepK_, int kWaveRows_, int kWaveColumns_,
          int kWidth_, DType kDType_>
struct MatrixTile {
  using Element = u16;
  using Sums = MatrixAccumulator<MatrixTile>;
  template <int kLines>
  using Reader = ChunkReader<MatrixTile, kLines>;
  static constexpr int kThreads = kThreads_, kRows = kRows_, kColumns = kColumns_;
  static constexpr int kStepK = kStepK_, kWidth = kWidth_, kWaveRows = kWaveRows_;
  static constexpr int kWaveColumns = kWaveColumns_ * device::kWaveSize / 32;
  static constexpr int kWavesDown = kRows / kWaveRows, kWavesAcross = kColumns / kWaveColumns;
  static constexpr DType kDType = kDType_;
  static_assert(kWavesDown * kWavesAcross * device::kWaveSize == kThreads && kWidth == 8);
};

// One step of one operand, as it lies in memory: (lines, k) if `k_major`, and otherwise (k, lines).
// A thread's chunks share a column, and lie `row_step` rows apart.
template <class Tile, int kLines>
struct ChunkLayout {
  using KMajor = SharedTile<u16, Tile::kStepK>;
  using LineMajor = SharedTile<u16, kLines>;
  static constexpr int kLoads = kLines * Tile::kStepK / 8 / Tile::kThreads;
  static constexpr int kElements =
      KMajor::template kElements<kLines> > LineMajor::template kElements<Tile::kStepK>
          ? KMajor::template kElements<kLines>
          : LineMajor::template kElements<Tile::kStepK>;

  bool k_major;
  int row, column, row_step, offset, offset_step;

  CT_INLINE explicit ChunkLayout(bool k_major) : k_major(k_major) {
    k_major ? lay_out<KMajor>() : lay_out<LineMajor>();
  }

  template <class Shape>
  CT_INLINE void lay_out() {
    row = Shape::row_of(device::thread_index());
    column = Shape::column_of(device::thread_index());
    row_step = Tile::kThreads / Shape::kChunks;
    offset = Shape::offset(row, column);
    offset_step = Shape::offset(row_step, 0);
  }

  // Calls `load(i, at, k_major)` for kCount fragments, from (line, k) on.
  template <int kCount, class Load>
  CT_INLINE void each_fragment(const u16* tile, int line, int k, Load load) const {
    if (k_major) {
      CT_EACH(i, kCount) {
        const u16* corner = tile + KMajor::offset(line, 0) + KMajor::offset(16 * i, k);
        load(i, [=](int line, int k) { return corner + KMajor::offset(line, k); }, true);
      }
    } else {
      CT_EACH(i, kCount) {
        const u16* corner = tile + line + LineMajor::offset(k, 16 * i);
        load(i, [=](int line, int k) { return corner + LineMajor::offset(k, line); }, false);
      }
    }
  }
};

// The first `count` elements of a chunk in global memory. The others are zero.
struct Source {
  const u16* address;
  int count;
};

CT_INLINE Chunk load_chunk(const Source& source) {
  if (source.count == 8) return device::load(reinterpret_cast<const Chunk*>(source.address));
  struct Words {
    u64 low, high;
  } bits{};
  CT_ROLLED for (int i = source.count - 1; i >= 0; --i) {
    bits = {bits.low << 16 | device::load(source.address + i), bits.high << 16 | bits.low >> 48};
  }
  return bit_cast<Chunk>(bits);
}

// Reads a matrix whose rows start on 16 bytes, step by step. What lies beyond its edges is zero.
template <class Tile, int kLines>
class ChunkReader {
 public:
  const ChunkLayout<Tile, kLines> load_at;

  static CT_INLINE int first_line_across() { return ChunkLayout<Tile, kLines>(false).column; }

  CT_INLINE ChunkReader(const u16* first, i64 line_stride, i64 k_stride, bool k_major, int lines,
                        int k)
      : load_at(k_major),
        pitch_(k_major ? line_stride : k_stride),
        next_(first + load_at.row * pitch_ + load_at.column),
        rows_left_((k_major ? lines : k) - load_at.row),
        columns_left_((k_major ? k : lines) - load_at.column) {}

  template <class Sink>
  CT_INLINE void fetch(Sink sink) {
    const int count = greater(lesser(columns_left_, 8), 0);
    CT_EACH(load, (ChunkLayout<Tile, kLines>::kLoads)) {
      const int row = load * load_at.row_step;
      sink(load, Source{next_ + row * pitch_, row < rows_left_ ? count : 0});
    }
    next_ += Tile::kStepK * (load_at.k_major ? 1 : pitch_);
    columns_left_ -= load_at.k_major ? Tile::kStepK : 0;
    rows_left_ -= load_at.k_major ? 0 : Tile::kStepK;
  }

 private:
  const i64 pitch_;
  const u16* next_;
  int rows_left_;
  int columns_left_;
};

template <class Tile>
class MatrixAccumulator {
 public:
  using Fragment = device::Fragment;
  using Left = ChunkLayout<Tile, Tile::kRows>;
  using Right = ChunkLayout<Tile, Tile::kColumns>;

  CT_INLINE explicit MatrixAccumulator(bool sums_columns) : sums_columns_(sums_columns) {}

  // Adds `k` terms. `fetch(left, right)` hands each sink the sources of the next step's chunks.
  template <class Fetch>
  CT_INLINE void multiply(int k, const Left& left, const Right& right, Fetch fetch) {
    if (k <= 0) return;
    if (Fragment::copies_async()) {
      const auto start_copies = [&](u16* buffer) {
        const auto into = [](u16* first, int step) {
          return [=](int load, const Source& source) {
            Fragment::copy_async(first + load * step, source.address, 2 * source.count);
          };
        };
        fetch(into(buffer + left.offset, left.offset_step),
              into(buffer + Left::kElements + right.offset, right.offset_step));
      };
      start_copies(memory_.elements);
      CT_ROLLED for (int buffer = 0; k > 0; k -= Tile::kStepK, buffer = kBuffer - buffer) {
        Fragment::wait_for_copies();
        device::barrier();
        if (k > Tile::kStepK) start_copies(memory_.elements + kBuffer - buffer);
        multiply_step(memory_.elements + buffer, left, right);
      }
      return;
    }
    Chunk a[Left::kLoads], b[Right::kLoads];
    const auto load_chunks = [&] {
      fetch([&](int load, const Source& source) { a[load] = load_chunk(source); },
            [&](int load, const Source& source) { b[load] = load_chunk(source); });
    };
    const auto deposit = [&](int offset, const Chunk& chunk) {
      device::store_shared(reinterpret_cast<Chunk*>(memory_.elements + offset), chunk);
    };
    load_chunks();
    CT_ROLLED for (; k > 0; k -= Tile::kStepK) {
      device::barrier();
      CT_EACH(i, Left::kLoads) deposit(left.offset + i * left.offset_step, a[i]);
      CT_EACH(i, Right::kLoads)
      deposit(Left::kElements + right.offset + i * right.offset_step, b[i]);
      device::barrier();
      if (k > Tile::kStepK) load_chunks();
      multiply_step(memory_.elements, left, right);
    }
  }

  // As in Accumulator.
  template <class Writer, class RowOffset>
  CT_INLINE void store(const BlockTile& tile, const Writer& writer, u32 channel,
                       RowOffset row_offset) {
    constexpr int kVectors = Tile::kColumns / 4;
    const int column = thread_ % kVectors * 4;
    CT_ROLLED for (int pass = 0; pass < kDown && 16 * pass < tile.rows; ++pass) {
      stage(pass);
      if (column >= tile.columns) continue;
      CT_ROLLED for (int i = thread_ / kVectors; i < kStagedRows; i += Tile::kThreads / kVectors) {
        const int row = i / 16 * Tile::kWaveRows + 16 * pass + i % 16;
        const i64 offset = row < tile.rows ? row_offset(row) : kNowhere;
        if (offset == kNowhere) continue;
        Vector<4> sums = staged<4>(i, column);
        if (writer.wide() && column + 4 <= tile.columns) {
          writer.finish(offset + column, channel + column, sums);
          continue;
        }
        CT_ROLLED for (int each = column; each < lesser(column + 4, tile.columns); ++each) {
          writer.finish(offset + each, channel + each, Vector<1>{{sums[0]}});
          sums = {{sums[1], sums[2], sums[3]}};
        }
      }
    }
  }

  template <class Writer>
  CT_INLINE void store_column_sums(const BlockTile& tile, const Writer& writer, i64 offset) const {
    if (!sums_columns_) return;
    device::barrier();
    device::store_shared(floats() + thread_, column_part_);
    device::barrier();
    if (int(thread_) >= tile.columns) return;
    Vector<1> sum{};
    CT_EACH(part, kColumnParts)
    sum += load_shared_vector<1>(floats() + part * Tile::kColumns + thread_);
    writer.column_sum(offset + thread_, sum);
  }

  // Puts the next row of each wave's fragments in shared memory, for any thread to read. The other
  // rows move up, since an index would put them all in scratch memory.
  CT_INLINE void stage(int /*pass*/) {
    device::barrier();
    float* corner = floats() + wave_down_ * 16 * pitch() + wave_across_ * Tile::kWaveColumns;
    CT_EACH(j, kAcross) CT_EACH(pair, Fragment::kSums / 2) {
      const int e = 2 * pair;
      const float* sums = sums_[0][j] + e;
      float* place = corner + Fragment::row(Fragment::slot(e)) * pitch() + 16 * j;
      place += Fragment::column(e);
      if (Fragment::adjacent() == 2) {
        const u64 both = bits_of(sums[0]) | u64{bits_of(sums[1])} << 32;
        device::store_shared(reinterpret_cast<u64*>(place), both);
      } else if (e % 4 == 0) {
        store_shared_vector(place, Vector<4>{{sums[0], sums[1], sums[2], sums[3]}});
      }
    }
    CT_EACH(i, kDown - 1) CT_EACH(j, kAcross) CT_EACH(e, Fragment::kSums) {
      sums_[i][j][e] = sums_[i + 1][j][e];
    }
    device::barrier();
  }

  template <int kWidth>
  CT_INLINE Vector<kWidth> staged(int row, int column) const {
    return load_shared_vector<kWidth>(floats() + row * pitch() + column);
  }

 private:
  static constexpr int kDown = Tile::kWaveRows / 16, kAcross = Tile::kWaveColumns / 16;
  static constexpr int kBuffer = Left::kElements + Right::kElements;
  static constexpr int kColumnParts = Tile::kThreads / Tile::kColumns;
  static constexpr int kStagedRows = 16 * Tile::kWavesDown;
  static_assert(2 * kStagedRows * (Tile::kColumns + 8) <= kBuffer);

  struct alignas(16) Memory {
    u16 elements[Fragment::kStages * kBuffer];
  };

  CT_INLINE float* floats() const { return reinterpret_cast<float*>(memory_.elements); }
  // The lanes that store together then cover all the banks.
  static CT_INLINE int pitch() { return Tile::kColumns + 16 / Fragment::adjacent(); }

  CT_INLINE void multiply_step(const u16* buffer, const Left& left, const Right& right) {
    const u16* right_tile = buffer + Left::kElements;
    if (sums_columns_) add_columns(right_tile, right.k_major);
    CT_EACH(part, Tile::kStepK / Fragment::kK) {
      u32 a[kDown][Fragment::kLeftWords], b[kAcross][Fragment::kRightWords];
      left.template each_fragment<kDown>(
          buffer, wave_down_ * Tile::kWaveRows, part * Fragment::kK,
          [&](int i, auto at, bool k_major) { Fragment::load_left(a[i], at, k_major); });
      right.template each_fragment<kAcross>(
          right_tile, wave_across_ * Tile::kWaveColumns, part * Fragment::kK,
          [&](int j, auto at, bool k_major) { Fragment::load_right(b[j], at, k_major); });
      CT_EACH(i, kDown) CT_EACH(j, kAcross) {
        Fragment::multiply_add(Tile::kDType, sums_[i][j], a[i], b[j]);
      }
    }
  }

  CT_INLINE void add_columns(const u16* tile, bool k_major) {
    const int column = thread_ % Tile::kColumns;
    CT_ROLLED for (int k = thread_ / Tile::kColumns; k < Tile::kStepK; k += kColumnParts) {
      const int skewed = (k + column / 8 % 4 * 2) % Tile::kStepK;  // against bank conflicts
      const int at =
          k_major ? Right::KMajor::offset(column, skewed) : Right::LineMajor::offset(k, column);
      column_part_ += widened(Tile::kDType, device::load_shared(tile + at));
    }
  }

  Memory& memory_ = device::shared<Memory>();
  const u32 thread_ = device::thread_index();
  const int wave_down_ = thread_ / device::kWaveSize / Tile::kWavesAcross;
  const int wave_across_ = thread_ / device::kWaveSize % Tile::kWavesAcross;
  const bool sums_columns_;
  float column_part_ = 0.0f;
  float sums_[kDown][kAcross][Fragment::kSums] = {};
};

}  // namespace ct::kernels
#endif
