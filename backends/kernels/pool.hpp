// Pooling. A thread computes a vector of channels at one position. Going backward it gathers from
// the windows that cover its input, so nothing is scattered and the order of the sum is fixed.
#pragma once

#include "kernels/epilogue.hpp"

namespace ct::kernels {

// A window along one axis: where its tap 0 lies, and the part that is inside the image.
struct Span {
  i32 origin;
  i32 begin;
  i32 end;
};

CT_INLINE Span span_of(const WindowAxis& axis, i32 output) {
  const i32 origin = output * axis.stride - axis.padding;
  return {origin, greater(origin, 0), lesser(origin + axis.size, axis.input)};
}

CT_INLINE float cells_in(const Span& down, const Span& across) {
  return float((down.end - down.begin) * (across.end - across.begin));
}

// Argmax indices travel as the bits of floats, which lets them move four at a time.
CT_INLINE float tap_bits(const PoolArgs& pool, const Span& down, const Span& across, i32 y, i32 x) {
  return bit_cast<float>(u32(y - down.origin) * pool.width.size + (x - across.origin));
}

template <int kWidth>
CT_INLINE void pool(const PoolParameters& p, u32 block) {
  const PoolArgs& pool = p.pool;
  const DType dtype = dtype_at<kWidth>(pool.dtype);
  const u32 index = block * kBlockThreads + device::thread_index();
  if (index >= p.cells.count) return;
  const Cell cell = cell_at(p.cells, index);
  const Span down = span_of(pool.height, cell.y), across = span_of(pool.width, cell.x);
  const bool maximum = pool.mode == PoolMode::max;

  Vector<kWidth> result = filled<kWidth>(maximum ? -maths::infinity<float>() : 0.0f);
  Vector<kWidth> argmax = filled<kWidth>(tap_bits(pool, down, across, down.begin, across.begin));
  CT_ROLLED for (i32 y = down.begin; y < down.end; ++y) {
    const i32 row = (cell.image * pool.height.input + y) * pool.width.input;
    CT_ROLLED for (i32 x = across.begin; x < across.end; ++x) {
      const Vector<kWidth> vector =
          load_real<kWidth>(pool.x, dtype, (row + x) * pool.channels + cell.vector * kWidth);
      if (!maximum) {
        result += vector;
        continue;
      }
      CT_EACH(i, kWidth) {
        const bool wins = displaces(vector[i], result[i]);
        result[i] = wins ? vector[i] : result[i];
        argmax[i] = wins ? tap_bits(pool, down, across, y, x) : argmax[i];
      }
    }
  }
  if (!maximum) {
    const float share = 1.0f / cells_in(down, across);
    CT_EACH(i, kWidth) result[i] *= share;
  } else if (pool.argmax) {
    store_vector(reinterpret_cast<float*>(pool.argmax) + index * kWidth, argmax);
  }
  finish(pool.epilogue, pool.y, dtype, index * kWidth, cell.vector * kWidth, result);
}
CT_ANY_WIDTH(ct_pool, PoolParameters, pool)

// The outputs along one axis whose windows cover an input. There may be none.
struct Covering {
  i32 first;
  i32 last;
};

CT_INLINE Covering covering(const WindowAxis& axis, const Divisor& stride, i32 input) {
  const i32 padded = input + axis.padding;
  return {i32(divide(greater(padded - axis.size + axis.stride, 0), stride).quotient),
          padded < 0 ? -1 : lesser(i32(divide(padded, stride).quotient), axis.output - 1)};
}

template <int kWidth>
CT_INLINE void pool_backward(const PoolParameters& p, u32 block) {
  const PoolArgs& pool = p.pool;
  const DType dtype = dtype_at<kWidth>(pool.dtype);
  const u32 index = block * kBlockThreads + device::thread_index();
  if (index >= p.cells.count) return;
  const Cell cell = cell_at(p.cells, index);
  const Covering rows = covering(pool.height, p.height_stride, cell.y);
  const Covering columns = covering(pool.width, p.width_stride, cell.x);

  Vector<kWidth> sum{};
  CT_ROLLED for (i32 y = rows.first; y <= rows.last; ++y) {
    const Span down = span_of(pool.height, y);
    const i32 row = (cell.image * pool.height.output + y) * pool.width.output;
    CT_ROLLED for (i32 x = columns.first; x <= columns.last; ++x) {
      const Span across = span_of(pool.width, x);
      const i32 offset = (row + x) * pool.channels + cell.vector * kWidth;
      const Vector<kWidth> gradient = load_real<kWidth>(pool.y, dtype, offset);
      if (pool.mode == PoolMode::max) {
        const auto argmax = load_vector<kWidth>(reinterpret_cast<float*>(pool.argmax) + offset);
        const u32 tap = bits_of(tap_bits(pool, down, across, cell.y, cell.x));
        CT_EACH(i, kWidth) sum[i] += bits_of(argmax[i]) == tap ? gradient[i] : 0.0f;
      } else {
        const float share = 1.0f / cells_in(down, across);
        CT_EACH(i, kWidth) sum[i] += gradient[i] * share;
      }
    }
  }
  finish(pool.epilogue, pool.x, dtype, index * kWidth, cell.vector * kWidth, sum);
}
CT_ANY_WIDTH(ct_pool_backward, PoolParameters, pool_backward)

}  // namespace ct::kernels

CT_ENTRY(ct_pool, 256, PoolParameters)
CT_ENTRY(ct_pool_x8, 256, PoolParameters)
CT_ENTRY(ct_pool_backward, 256, PoolParameters)
CT_ENTRY(ct_pool_backward_x8, 256, PoolParameters)
