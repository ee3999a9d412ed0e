#include "cpu/windows/images.hpp"

namespace ct::cpu {

void copy_padded(const Images& source, const Block& block, const Images& target) {
  const auto [before, inside, after] = overlap_of(block.columns, source.width);
  const i64 pitch = source.channels;
  for (i64 image = block.images.begin; image < block.images.end; ++image) {
    for (i64 row = block.rows.begin; row < block.rows.end; ++row) {
      float* to = target.at(image - block.images.begin, row - block.rows.begin, 0);
      if (row < 0 || row >= source.height || inside == 0) {
        fill_run(to, Vec{}, block.columns.size() * pitch);
        continue;
      }
      fill_run(to, Vec{}, before * pitch);
      copy_run(to + before * pitch, source.at(image, row, block.columns.begin + before),
               inside * pitch);
      fill_run(to + (before + inside) * pitch, Vec{}, after * pitch);
    }
  }
}

void add_rows(float* sums, const float* values, i64 stride, i64 rows, i64 columns) {
  for_each_vector(columns, [&](i64 j, i64 count) CT_LAMBDA {
    constexpr int kChains = 4;
    Vec chains[kChains] = {};
    const float* next = values + j;
    i64 row = 0;
    for (; row + kChains <= rows; row += kChains) {
      CT_UNROLL
      for (int chain = 0; chain < kChains; ++chain, next += stride) {
        chains[chain] += load(next, count);
      }
    }
    for (; row < rows; ++row, next += stride) chains[0] += load(next, count);
    const Vec sum = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    store(sums + j, load(sums + j, count) + sum, count);
  });
}

}  // namespace ct::cpu
