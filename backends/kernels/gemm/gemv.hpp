// GEMV: a GEMM with one row or one column, as decoding has. It is bound by reading the matrix once,
// so it needs no tiles. Where k runs along memory, a reduction group takes a line. Otherwise it
// takes a vector of lines, over one split of k.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void gemv(const GemvParameters& p, u32 block) {
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  const DType dtype = dtype_at<kWidth>(p.dtype);
  const GemmOperand& matrix = p.matrix;
  const u32 line = matrix.k_major ? lane.line : lane.column * kWidth;
  const u32 split = matrix.k_major ? 0 : lane.line, step = matrix.k_major ? kWidth : 1;
  const u32 end = lane.active ? lesser(p.k, (split + 1) * p.k_per_split) : 0;
  Vector<kWidth> sums{};
  for (u32 k = split * p.k_per_split + lane.member * step; k < end; k += lane.members * step) {
    const auto row =
        load_real<kWidth>(matrix.values, dtype, line * matrix.line_stride + k * matrix.k_stride);
    const i64 at = k * p.vector_stride;
    const auto x = matrix.k_major ? load_real<kWidth>(p.vector, dtype, at)
                                  : filled<kWidth>(load_real<1>(p.vector, dtype, at)[0]);
    CT_EACH(i, kWidth) sums[i] += row[i] * x[i];
  }
  if (matrix.k_major) {
    CT_EACH(i, kWidth - 1) sums[0] += sums[i + 1];
    sums[0] = group_sum(p.groups, sums[0]);
  } else {
    sums = group_sum(p.groups, sums);
  }
  if (!lane.leads()) return;
  const Writer<Honours::epilogue> writer(p.destination, p.destination.dtype);
  CT_ROLLED for (u32 each = line; each < line + (matrix.k_major ? 1 : kWidth); ++each) {
    writer.finish(split * p.split_stride + each * p.result_stride, each * p.channel_step,
                  Vector<1>{{sums[0]}});
    CT_EACH(i, kWidth - 1) sums[i] = sums[i + 1];
  }
}
CT_ANY_WIDTH(ct_gemv, GemvParameters, gemv)

}  // namespace ct::kernels

CT_ENTRY(ct_gemv, 256, GemvParameters)
CT_ENTRY(ct_gemv_x8, 256, GemvParameters)
