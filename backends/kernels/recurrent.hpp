// One timestep of an LSTM or a GRU in one launch: the recurrent GEMM, with the cell as its
// epilogue.
//
// Going forward, a block's 32 columns are the four gates of 8 units, so that it holds all that
// those units need. Going backward, its columns are units, and K runs over the next step's gates.
#pragma once

#include "crosstrain/cells.hpp"
#include "kernels/matrix/accumulator.hpp"

namespace ct::kernels {

// One unit of one sample, at the launch's timestep.
struct Unit {
  const RecurrentParameters& p;
  DType dtype;
  u32 sample;
  u32 unit;

  // Its place in (batch, units), and in (batch, steps, width · units).
  CT_INLINE i64 place() const { return i64{sample} * p.call.units + unit; }
  CT_INLINE i64 place(int time, int width = 1, int part = 0) const {
    return ((i64{sample} * p.call.steps + time) * width + part) * p.call.units + unit;
  }
  CT_INLINE float read(const Real* array, i64 at) const {
    return load_real<1>(array, dtype, at)[0];
  }
  CT_INLINE void write(Real* array, i64 at, float x) const {
    store_real(array, dtype, at, Vector<1>{{x}});
  }

  CT_INLINE bool is_real() const {
    return !p.call.mask || device::load(p.call.mask + i64{sample} * p.call.steps + p.time);
  }
  CT_INLINE float state_before() const {
    if (p.earlier >= 0) return device::load(p.call.states + place(p.earlier));
    return p.call.first_state ? device::load(p.call.first_state + place()) : 0.0f;
  }
};

CT_INLINE float pick(const Vector<4>& values, int i) {
  return i & 2 ? (i & 1 ? values[3] : values[2]) : (i & 1 ? values[1] : values[0]);
}

template <class Tile>
CT_INLINE void recurrent(const RecurrentParameters& p, u32 block, DType dtype) {
  static_assert(Tile::kRows == 32 && Tile::kColumns == 32);
  using Element = typename Tile::Element;
  using Reader = typename Tile::template Reader<32>;
  const RecurrentArgs& call = p.call;
  const Division tile = divide(block, p.column_tiles);
  const int first_row = 32 * tile.quotient, first_unit = 8 * tile.remainder;
  const int units = call.units, gates = gates_of(call.cell),
            rows = lesser(call.batch - first_row, 32);

  const bool is_first = p.earlier < 0;
  const i64 pitch = is_first ? units : i64{call.steps} * units;
  const Element* hidden =
      reinterpret_cast<const Element*>(is_first ? call.first_hidden : call.outputs);
  const int k = hidden ? units : 0, line = Reader::first_line_across();
  Reader a(hidden + first_row * pitch + (is_first ? 0 : i64{p.earlier} * units), pitch, 1, true,
           rows, k);
  Reader b(reinterpret_cast<const Element*>(call.weights) + line / 8 * (units - 8) + first_unit, 1,
           gates * units, false, 8 * gates, k);
  typename Tile::Sums sums(false);
  sums.multiply(k, a.load_at, b.load_at, [&](auto&& left, auto&& right) {
    a.fetch(left);
    b.fetch(right);
  });
  sums.stage(0);

  CT_ROLLED for (u32 item = device::thread_index(); item < 32 * 8; item += Tile::kThreads) {
    // A thread reads one gate of four units, and trades with its neighbours for one unit's gates.
    const int own = item % 8 / 2;
    const Vector<4> of_gate = sums.template staged<4>(item / 8, item % 8 * 4);
    Vector<4> traded;
    CT_EACH(i, 4) traded[i] = device::shuffle_xor(pick(of_gate, own ^ i), 2 * i, 8);
    if (int(item / 8) >= rows) continue;
    const Unit unit{p, dtype, first_row + item / 8, first_unit + item % 2 * 4 + own};
    CellStep<float> step{};
    CT_EACH(gate, 4) {
      step.gates[gate] = pick(traded, own ^ gate);
      if (gate < gates) step.inputs[gate] = unit.read(call.inputs, unit.place(p.time, gates, gate));
    }
    if (call.candidate_bias) step.gates[2] += device::load(call.candidate_bias + unit.unit);
    const float hidden_before = !hidden    ? 0.0f
                                : is_first ? unit.read(call.first_hidden, unit.place())
                                           : unit.read(call.outputs, unit.place(p.earlier));
    const float state_before = unit.state_before();
    step.advance(call.cell, state_before);
    const bool is_real = unit.is_real();
    unit.write(call.outputs, unit.place(p.time), is_real ? step.hidden : hidden_before);
    device::store(call.states + unit.place(p.time), is_real ? step.state : state_before);
    if (!call.gates) continue;
    unit.write(call.previous, unit.place(p.time), hidden_before);
    CT_EACH(gate, 4) unit.write(call.gates, unit.place(p.time, 4, gate), step.gates[gate]);
  }
}

// A launch whose time is -1 only completes the gradient at the first hidden state.
template <class Tile>
CT_INLINE void recurrent_backward(const RecurrentParameters& p, u32 block, DType dtype) {
  constexpr int kSide = Tile::kRows;
  using Element = typename Tile::Element;
  using Reader = typename Tile::template Reader<kSide>;
  const RecurrentArgs& call = p.call;
  const Division tile = divide(block, p.column_tiles);
  const int first_row = kSide * tile.quotient, first_unit = kSide * tile.remainder;
  const int rows = lesser(call.batch - first_row, kSide),
            columns = lesser(call.units - first_unit, kSide);
  const int gates = gates_of(call.cell), width = gates * call.units;

  const bool is_last = p.later < 0;
  const int k = is_last ? 0 : width;
  Real* recurrent_gradient =
      call.cell == RecurrentCell::gru ? call.recurrent_gradient : call.inputs_gradient;
  Reader a(reinterpret_cast<const Element*>(recurrent_gradient) +
               (i64{first_row} * call.steps + greater(p.later, 0)) * width,
           i64{call.steps} * width, 1, true, rows, k);
  Reader b(reinterpret_cast<const Element*>(call.weights) + i64{first_unit} * width, width, 1, true,
           columns, k);
  typename Tile::Sums sums(false);
  sums.multiply(k, a.load_at, b.load_at, [&](auto&& left, auto&& right) {
    a.fetch(left);
    b.fetch(right);
  });
  sums.stage(0);

  CT_ROLLED for (u32 item = device::thread_index(); item < kSide * kSide; item += Tile::kThreads) {
    if (int(item / kSide) >= rows || int(item % kSide) >= columns) continue;
    const Unit unit{p, dtype, first_row + item / kSide, first_unit + item % kSide};
    float* at_hidden = call.first_hidden_gradient + unit.place();
    float* at_state = call.first_state_gradient + unit.place();
    CellStep<float> step{};
    step.hidden = sums.template staged<1>(item / kSide, item % kSide)[0];
    if (!is_last) step.hidden += device::load(at_hidden);
    if (p.time < 0) {
      device::store(at_hidden, step.hidden);
      continue;
    }
    step.hidden += unit.read(call.outputs_gradient, unit.place(p.time));
    const float* from_later = !is_last ? call.first_state_gradient : call.last_state_gradient;
    step.state = from_later ? device::load(from_later + unit.place()) : 0.0f;
    if (unit.is_real()) {
      CT_EACH(gate, 4) step.gates[gate] = unit.read(call.gates, unit.place(p.time, 4, gate));
      step.retreat(call.cell, unit.state_before(), device::load(call.states + unit.place(p.time)));
    }
    device::store(at_hidden, step.hidden);
    device::store(at_state, step.state);
    CT_EACH(gate, 4) {
      if (gate >= gates) continue;
      const i64 at = unit.place(p.time, gates, gate);
      unit.write(call.inputs_gradient, at, step.inputs[gate]);
      if (call.cell == RecurrentCell::gru) unit.write(recurrent_gradient, at, step.gates[gate]);
    }
  }
}

#define CT_RECURRENT(suffix, dtype, Forward, Backward)                                    \
  CT_INLINE void ct_recurrent##suffix(const RecurrentParameters& p, u32 block) {          \
    recurrent<Forward>(p, block, dtype);                                                  \
  }                                                                                       \
  CT_INLINE void ct_recurrent_backward##suffix(const RecurrentParameters& p, u32 block) { \
    recurrent_backward<Backward>(p, block, dtype);                                        \
  }
using RecurrentTile = Tile<256, 32, 32, 32, 4, 4, 4>;
using RecurrentBackwardTile = Tile<256, 16, 16, 64, 4, 4, 4>;
CT_RECURRENT(, DType::float32, RecurrentTile, RecurrentBackwardTile)
#if CT_MATRIX_FLOAT16
template <DType kDType>
using StepTile = MatrixTile<128, 32, 32, 128, 16, 16, 8, kDType>;
CT_RECURRENT(_f16, DType::float16, StepTile<DType::float16>, StepTile<DType::float16>)
#endif
#if CT_MATRIX_BFLOAT16
CT_RECURRENT(_bf16, DType::bfloat16, StepTile<DType::bfloat16>, StepTile<DType::bfloat16>)
#endif
#undef CT_RECURRENT

}  // namespace ct::kernels

CT_ENTRY(ct_recurrent, 256, RecurrentParameters)
CT_ENTRY(ct_recurrent_backward, 256, RecurrentParameters)
#if CT_MATRIX_FLOAT16
CT_ENTRY(ct_recurrent_f16, 128, RecurrentParameters)
CT_ENTRY(ct_recurrent_backward_f16, 128, RecurrentParameters)
#endif
#if CT_MATRIX_BFLOAT16
CT_ENTRY(ct_recurrent_bf16, 128, RecurrentParameters)
CT_ENTRY(ct_recurrent_backward_bf16, 128, RecurrentParameters)
#endif
