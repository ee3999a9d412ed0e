#include "cpu/windows/images.hpp"

namespace ct::cpu {

void copy_padded(const Images& source, const Block& block, const Images& target) {
  const i64 width = block.columns.size();
  const i64 before = std::clamp<i64>(-block.columns.begin, 0, width);
  const i64 inside = std::clamp<i64>(source.width - block.columns.begin, before, width) - before;
  const i64 channels = source.channels;
  const i64 pitch = target.channels;
  for (i64 image = block.images.begin; image < block.images.end; ++image) {
    for (i64 row = block.rows.begin; row < block.rows.end; ++row) {
      float* to = target.at(image - block.images.begin, row - block.rows.begin, 0);
      if (row < 0 || row >= source.height || inside == 0) {
        zero_floats(to, width * pitch);
        continue;
      }
      const float* from = source.at(image, row, block.columns.begin + before);
      zero_floats(to, before * pitch);
      to += before * pitch;
      zero_floats(to + inside * pitch, (width - before - inside) * pitch);
      if (pitch == channels) {
        copy_floats(to, from, inside * channels);
        continue;
      }
      for (i64 cell = 0; cell < inside; ++cell, from += channels, to += pitch) {
        for (i64 c = 0; c < pitch; c += kLanes) {
          store(to + c, load(from + c, std::max<i64>(0, channels - c)), pitch - c);
        }
      }
    }
  }
}

}  // namespace ct::cpu
