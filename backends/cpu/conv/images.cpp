#include "cpu/conv/images.hpp"

#include "cpu/epilogue.hpp"

namespace ct::cpu {

void finish_row(const Epilogue& epilogue, const float* values, const Images& target, i64 row) {
  // Only a bias tells one cell from the next.
  const i64 pitch = epilogue.bias ? target.channels : target.row_stride();
  finish_block(epilogue, values, pitch, target.data, row * target.row_stride(), pitch, 0,
               epilogue.bias ? target.width : 1, pitch);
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
