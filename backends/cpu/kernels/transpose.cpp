#include "cpu/rows.hpp"

namespace ct::cpu {

void transpose_strip(const float* source, i64 source_stride, i64 rows, i64 columns, float* target,
                     i64 target_stride, i64 stored) {
  transpose_rows([=](int row) CT_LAMBDA { return source + row * source_stride; }, rows, columns,
                 target, target_stride, stored);
}

}  // namespace ct::cpu
