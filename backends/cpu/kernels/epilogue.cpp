#include "cpu/epilogue.hpp"

namespace ct::cpu {

Vec activate_slowly(Activation activation, Vec x) { return activate(activation, x); }

void finish_block(const Epilogue& shared, const float* values, i64 values_stride, float* output,
                  i64 index, i64 output_stride, i64 channel, i64 rows, i64 columns) {
  const Epilogue epilogue = shared;  // a copy, which no store can change, stays in registers
  for (i64 row = 0; row < rows; ++row, values += values_stride, index += output_stride) {
    i64 i = 0;
    for (; i + kLanes <= columns; i += kLanes) {
      store(output + index + i, finish(epilogue, load(values + i), index + i, channel + i));
    }
    if (const i64 rest = columns - i; rest > 0) {
      const Vec x = finish(epilogue, load(values + i, rest), index + i, channel + i, rest);
      store(output + index + i, x, rest);
    }
  }
}

}  // namespace ct::cpu
