// Pooling and its gradient. Both gather, so each result is written once, and tasks take rows.
#include <vector>

#include "cpu/epilogue.hpp"
#include "cpu/windows/images.hpp"

namespace ct::cpu {
namespace {

i64 corner_of(const WindowAxis& axis, i64 output) { return output * axis.stride - axis.padding; }

Range cells_in_window(const WindowAxis& axis, i64 output) {
  const i64 corner = corner_of(axis, output);
  return {std::max<i64>(corner, 0), std::min<i64>(corner + axis.size, axis.input)};
}

Range windows_on_cell(const WindowAxis& axis, i64 input) {
  const i64 at = input + axis.padding;
  return {divide_up(std::max<i64>(at - axis.size + 1, 0), axis.stride),
          std::min<i64>(at / axis.stride + 1, axis.output)};
}

void pool_row(const PoolArgs pool, i64 image, i64 row) {
  const Images x{pool.x, pool.height.input, pool.width.input, pool.channels};
  const Images y{pool.y, pool.height.output, pool.width.output, pool.channels};
  const Range rows = cells_in_window(pool.height, row);
  for (i64 column = 0; column < y.width; ++column) {
    const Range columns = cells_in_window(pool.width, column);
    const i64 corner =
        corner_of(pool.height, row) * pool.width.size + corner_of(pool.width, column);
    for (i64 c = 0; c < pool.channels; c += kLanes) {
      const i64 count = pool.channels - c;
      const i64 index = y.index(image, row, column) + c;
      Vec result{};
      if (pool.mode == PoolMode::max) {
        result = broadcast(-__builtin_inff());
        IntVec winner =
            IntVec{} + static_cast<i32>(rows.begin * pool.width.size + columns.begin - corner);
        for (i64 i = rows.begin; i < rows.end; ++i) {
          for (i64 j = columns.begin; j < columns.end; ++j) {
            const Vec cell = load(x.at(image, i, j) + c, count);
            const IntVec wins = displaces(cell, result);
            result = wins ? cell : result;
            winner = wins ? IntVec{} + static_cast<i32>(i * pool.width.size + j - corner) : winner;
          }
        }
        if (pool.winners)
          store(reinterpret_cast<float*>(pool.winners) + index, bit_cast<Vec>(winner), count);
      } else {
        for (i64 i = rows.begin; i < rows.end; ++i) {
          Vec sum{};
          for (i64 j = columns.begin; j < columns.end; ++j)
            sum += load(x.at(image, i, j) + c, count);
          result += sum;
        }
        result *= 1.0f / (rows.size() * columns.size());
      }
      store(pool.y + index, finish(pool.epilogue, result, index, c, count), count);
    }
  }
}

void unpool_row(const PoolArgs pool, const Range* covering, i64 image, i64 row) {
  const Images x{pool.x, pool.height.input, pool.width.input, pool.channels};
  const Images y{pool.y, pool.height.output, pool.width.output, pool.channels};
  const Range rows = windows_on_cell(pool.height, row);
  for (i64 column = 0; column < x.width; ++column) {
    for (i64 c = 0; c < pool.channels; c += kLanes) {
      const i64 count = pool.channels - c;
      Vec sum{};
      for (i64 i = rows.begin; i < rows.end; ++i) {
        for (i64 j = covering[column].begin; j < covering[column].end; ++j) {
          const i64 from = y.index(image, i, j) + c;
          const Vec gradient = load(pool.y + from, count);
          if (pool.mode == PoolMode::max) {
            const i32 tap = (row - corner_of(pool.height, i)) * pool.width.size + column -
                            corner_of(pool.width, j);
            const Vec winner = load(reinterpret_cast<const float*>(pool.winners) + from, count);
            sum += bit_cast<IntVec>(winner) == tap ? gradient : Vec{};
          } else {
            sum += gradient * (1.0f / (cells_in_window(pool.height, i).size() *
                                       cells_in_window(pool.width, j).size()));
          }
        }
      }
      const i64 index = x.index(image, row, column) + c;
      store(pool.x + index, finish(pool.epilogue, sum, index, c, count), count);
    }
  }
}

i64 input_count(const PoolArgs& pool) {
  return pool.batch * pool.height.input * pool.width.input * pool.channels;
}
i64 output_count(const PoolArgs& pool) {
  return pool.batch * pool.height.output * pool.width.output * pool.channels;
}

}  // namespace

void prepare_pool(const PoolArgs& pool, Builder& builder) {
  builder.reads(pool.x, input_count(pool));
  builder.writes(pool.y, output_count(pool));
  builder.writes(pool.winners, output_count(pool));
  declare_reads(builder, pool.epilogue, output_count(pool), pool.channels);
  builder.split(pool.batch * pool.height.output, 1, input_count(pool) / 4,
                [pool](Range rows, float*) {
                  for (i64 row = rows.begin; row < rows.end; ++row) {
                    pool_row(pool, row / pool.height.output, row % pool.height.output);
                  }
                });
}

void prepare_pool_backward(const PoolArgs& pool, Builder& builder) {
  builder.reads(pool.y, output_count(pool));
  builder.reads(pool.winners, output_count(pool));
  builder.writes(pool.x, input_count(pool));
  declare_reads(builder, pool.epilogue, input_count(pool), pool.channels);
  std::vector<Range> covering;
  for (i64 column = 0; column < pool.width.input; ++column) {
    covering.push_back(windows_on_cell(pool.width, column));
  }
  builder.split(pool.batch * pool.height.input, 1, input_count(pool) / 4,
                [pool, covering](Range rows, float*) {
                  for (i64 row = rows.begin; row < rows.end; ++row) {
                    unpool_row(pool, covering.data(), row / pool.height.input,
                               row % pool.height.input);
                  }
                });
}

}  // namespace ct::cpu
