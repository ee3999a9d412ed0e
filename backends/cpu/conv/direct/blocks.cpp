#include "cpu/conv/direct/blocks.hpp"

namespace ct::cpu {

Blocks::Blocks(i64 batch, i64 height, i64 width, i64 cell_floats, i64 threads, Caches caches)
    : batch_(batch), height_(height), width_(width) {
  constexpr i64 kLeastCells = 96;
  constexpr i64 kMostCells = 512;
  const i64 cached = std::max<i64>(kLeastCells, caches.level2 / 8 / sizeof(float) / cell_floats);
  const i64 shared =
      threads == 1 ? cached : std::max(kLeastCells / 2, batch * height * width / (4 * threads));
  const i64 cells = std::min({cached, shared, kMostCells});
  stacks_ = divide_up(batch, std::max<i64>(1, cells / (height * width)));
  bands_ = divide_up(height, std::max<i64>(1, cells / width));
  strips_ = divide_up(width, cells);
}

std::vector<i64> list_cells(const Block& block, const Images& images, i64 row_step,
                            i64 column_step) {
  std::vector<i64> offsets;
  offsets.reserve(block.cells());
  for (i64 image = 0; image < block.images.end; ++image) {
    for (i64 row = 0; row < block.rows.end; ++row) {
      for (i64 column = 0; column < block.columns.end; ++column) {
        offsets.push_back(images.index(image, row * row_step, column * column_step));
      }
    }
  }
  return offsets;
}

WindowSource::WindowSource(const Images& images, i64 channels, Reach down, Reach across,
                           const Block& largest)
    : images_(images), layout_(images), down_(down), across_(across), band_rows_(down.spacing) {
  if (channels == images.channels && down.stays_within(images.height) &&
      across.stays_within(images.width))
    return;
  band_rows_ = std::min(down.spacing, (largest.rows.size() - 1) * down.step + 1);
  layout_ = {nullptr, kept_row(down.of(largest.rows).size() - 1) + 1,
             across.of(largest.columns).size(), channels};
  floats_ = round_up(largest.images.size() * layout_.image_stride() + kLanes, kCacheLineFloats);
}

const float* WindowSource::fetch(const Block& block, i64 first_channel, float* scratch) const {
  const Range rows = down_.of(block.rows);
  const Range columns = across_.of(block.columns);
  if (floats_ == 0) return images_.at(block.images.begin, rows.begin, columns.begin);
  const auto [before, inside, after] = overlap_of(columns, images_.width);
  const i64 pitch = layout_.channels;
  const i64 source_pitch = images_.channels;
  const i64 channels = std::min(pitch, source_pitch - first_channel);
  // Whole vectors are stored from first to last, each part overwriting what the one before spilled.
  const auto clear = [](float* to, i64 count) {
    for (i64 at = 0; at < count; at += kLanes) store(to + at, Vec{});
  };
  const auto copy = [](float* to, const float* from, i64 size) CT_LAMBDA {
    for_each_vector(size,
                    [&](i64 at, i64 count) CT_LAMBDA { store(to + at, load(from + at, count)); });
  };
  for (i64 image = block.images.begin; image < block.images.end; ++image) {
    float* next = scratch + (image - block.images.begin) * layout_.image_stride();
    for (i64 row = rows.begin, in_band = 0; row < rows.end; ++row, ++in_band) {
      if (in_band == band_rows_) row += down_.spacing - band_rows_, in_band = 0;
      float* to = std::exchange(next, next + layout_.row_stride());
      if (row < 0 || row >= images_.height || inside == 0) {
        clear(to, columns.size() * pitch);
        continue;
      }
      clear(to, before * pitch);
      to += before * pitch;
      const float* from = images_.at(image, row, columns.begin + before) + first_channel;
      if (pitch == source_pitch) {
        copy(to, from, inside * pitch);
      } else if (channels == kLanes) {
        for (i64 cell = 0; cell < inside; ++cell)
          store(to + cell * pitch, load(from + cell * source_pitch));
      } else {
        for (i64 cell = 0; cell < inside; ++cell)
          copy(to + cell * pitch, from + cell * source_pitch, channels);
      }
      clear(to + inside * pitch, after * pitch);
    }
  }
  return scratch;
}

}  // namespace ct::cpu
