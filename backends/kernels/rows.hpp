// Softmax and layer normalisation along the rows of (rows, columns), and their gradients.
// A team takes a row. Its later passes find the row in cache.
#pragma once

#include "kernels/teams.hpp"

namespace ct::kernels {

template <int kWidth>
class RowWalk {
 public:
  const Seat seat;
  const i64 start;

  CT_INLINE RowWalk(const Teams& teams, u32 block, i64 columns)
      : seat(take_seat(teams, block)),
        start(seat.line * columns),
        columns_(seat.active ? u32(columns) : 0) {}

  // Calls `visit(column)` for this thread's runs.
  template <class Visit>
  CT_INLINE void each(Visit visit) const {
    CT_ROLLED for (u32 column = seat.member * kWidth; column < columns_;
                   column += seat.members * kWidth) {
      visit(column);
    }
  }

  CT_INLINE Run<kWidth> read(const float* array, u32 column) const {
    return load_run<kWidth>(array + start + column);
  }

  // Calls `visit(value)` for this thread's elements.
  template <class Visit>
  CT_INLINE void scan(const float* array, Visit visit) const {
    each([&](u32 column) {
      const Run<kWidth> run = read(array, column);
      CT_EACH(i, kWidth) visit(run[i]);
    });
  }

  template <class Formula>
  CT_INLINE void map(float* target, const float* source, Formula formula) const {
    each([&](u32 column) {
      Run<kWidth> run = read(source, column);
      CT_EACH(i, kWidth) run[i] = formula(run[i]);
      store_run(target + start + column, run);
    });
  }

 private:
  const u32 columns_;
};

template <int kWidth>
CT_INLINE void softmax(const RowParameters& p, u32 block) {
  const RowWalk<kWidth> row(p.teams, block, p.rows.columns);
  if (!row.seat.needed) return;
  float top = -maths::infinity<float>(), sum = 0.0f;
  row.scan(p.rows.x, [&](float x) { top = maths::maximum(top, x); });
  top = combine(p.teams, Run<1>{{top}}, [](const Run<1>& a, const Run<1>& b) {
    return Run<1>{{maths::maximum(a[0], b[0])}};
  })[0];
  row.scan(p.rows.x, [&](float x) { sum += maths::exp(x - top); });
  const float share = 1.0f / team_sum(p.teams, sum);
  row.map(p.rows.y, p.rows.x, [&](float x) { return maths::exp(x - top) * share; });
}
CT_EITHER_WIDTH(ct_softmax, RowParameters, softmax)

template <int kWidth>
CT_INLINE void layer_norm(const RowParameters& p, u32 block) {
  const RowWalk<kWidth> row(p.teams, block, p.rows.columns);
  if (!row.seat.needed) return;
  // Distances from the first element stay small when the mean is large.
  const float pivot = row.seat.active ? device::load(p.rows.x + row.start) : 0.0f;
  const float columns = float(p.rows.columns);
  float sum = 0.0f, squares = 0.0f;
  row.scan(p.rows.x, [&](float x) { sum += x - pivot; });
  const float mean = team_sum(p.teams, sum) / columns;
  row.scan(p.rows.x, [&](float x) { squares += (x - pivot - mean) * (x - pivot - mean); });
  const float variance = team_sum(p.teams, squares) / columns;
  const float inverse = 1.0f / Lanes<float>::sqrt(variance + p.rows.epsilon);
  if (row.seat.leads()) device::store(p.rows.inverse_deviation + row.seat.line, inverse);
  row.map(p.rows.y, p.rows.x, [&](float x) { return (x - pivot - mean) * inverse; });
}
CT_EITHER_WIDTH(ct_layer_norm, RowParameters, layer_norm)

// Both gradients are x = formula(g, y, Σ g, Σ g y).
template <int kWidth, class Formula>
CT_INLINE void row_gradient(const RowParameters& p, const RowWalk<kWidth>& row, Formula formula) {
  Run<2> sums{};
  row.each([&](u32 column) {
    const Run<kWidth> g = row.read(p.rows.gradient, column), y = row.read(p.rows.y, column);
    CT_EACH(i, kWidth) sums += Run<2>{{g[i], g[i] * y[i]}};
  });
  sums = team_sum(p.teams, sums);
  row.each([&](u32 column) {
    const Run<kWidth> g = row.read(p.rows.gradient, column), y = row.read(p.rows.y, column);
    Run<kWidth> x;
    CT_EACH(i, kWidth) x[i] = formula(g[i], y[i], sums[0], sums[1]);
    store_run(p.rows.x + row.start + column, x);
  });
}

template <int kWidth>
CT_INLINE void softmax_backward(const RowParameters& p, u32 block) {
  const RowWalk<kWidth> row(p.teams, block, p.rows.columns);
  if (!row.seat.needed) return;
  row_gradient(p, row, [](float g, float y, float, float dot) { return y * (g - dot); });
}
CT_EITHER_WIDTH(ct_softmax_backward, RowParameters, softmax_backward)

template <int kWidth>
CT_INLINE void layer_norm_backward(const RowParameters& p, u32 block) {
  const RowWalk<kWidth> row(p.teams, block, p.rows.columns);
  if (!row.seat.needed) return;
  const float share = 1.0f / float(p.rows.columns);
  const float inverse =
      row.seat.active ? device::load(p.rows.inverse_deviation + row.seat.line) : 0.0f;
  row_gradient(p, row, [&](float g, float y, float sum, float dot) {
    return inverse * (g - sum * share - y * (dot * share));
  });
}
CT_EITHER_WIDTH(ct_layer_norm_backward, RowParameters, layer_norm_backward)

}  // namespace ct::kernels
