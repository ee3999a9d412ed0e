#include "cpu/rows.hpp"

namespace ct::cpu {

void transpose_strip(const float* source, i64 source_stride, i64 rows, i64 columns, float* target,
                     i64 target_stride, i64 stored) {
  Vec square[kLanes];
  i64 first = 0;
  if (rows == kLanes) {
    for (; first + kLanes <= columns; first += kLanes) {
      const float* from = source + first;
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i, from += source_stride) square[i] = load(from);
      transpose(square);
      CT_UNROLL
      for (int i = 0; i < kLanes; ++i, target += target_stride) store(target, square[i]);
    }
  }
  for (; first < columns; first += kLanes) {
    const i64 count = std::min<i64>(kLanes, columns - first);
    Vec edge[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      edge[i] = i < rows ? load(source + i * source_stride + first, count) : Vec{};
    }
    transpose(edge);
    for (int i = 0; i < count; ++i, target += target_stride) store(target, edge[i], stored);
  }
}

}  // namespace ct::cpu
