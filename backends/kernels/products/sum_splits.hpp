// Ends a product whose depth was split: a team adds up each result's shares in a fixed order.
#pragma once

#include "kernels/results.hpp"
#include "kernels/teams.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void sum_splits(const SumSplitsParameters& p, u32 block) {
  const Seat seat = take_seat(p.teams, block);
  if (!seat.needed) return;
  const u32 column = seat.column * kWidth;
  Run<kWidth> sum{};
  if (seat.active) {
    const float* first = p.partial + i64{seat.line} * p.columns + column;
    for (int split = seat.member; split < p.splits; split += seat.members) {
      sum += load_run<kWidth>(first + split * p.split_stride);
    }
  }
  sum = team_sum(p.teams, sum);
  if (!seat.leads()) return;

  const Writer<Honours::optimizer> writer(p.destination);
  if (seat.line == p.matrix_lines) return writer.column_sum(column, sum);
  const Division row = divide(seat.line, p.rows);
  const Division matrix = divide(row.quotient, p.inner);
  const i64 offset = matrix.quotient * p.strides.outer + matrix.remainder * p.strides.inner +
                     row.remainder * p.strides.row + column;
  writer.matrix(offset, writer.companions<kWidth>(offset, column), sum);
}

CT_INLINE void ct_sum_splits(const SumSplitsParameters& p, u32 block) {
  if (p.destination.wide) return sum_splits<4>(p, block);
  sum_splits<1>(p, block);
}

}  // namespace ct::kernels
