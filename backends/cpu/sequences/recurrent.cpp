// An LSTM or a GRU, with a stage for each timestep: the recurrent GEMM, with the cell as its
// epilogue.
//
// The weights are packed once, in panels of a few units. A thread keeps the same panels for the
// whole sequence, and sweeps them forth and back, so that it starts with those still in its cache.
#include "cpu/gemm/block.hpp"
#include "cpu/rows.hpp"
#include "crosstrain/cells.hpp"

namespace ct::cpu {
namespace {

using gemm::BlockGemm;

constexpr i64 kSamplesAtOnce = 48;
constexpr i64 kTermsAtOnce = 96;  // of a panel, which then fit the first-level cache

struct Timestep {
  const RecurrentArgs& call;
  i64 number;  // in the order of the recurrence

  bool exists() const { return number >= 0 && number < call.steps; }
  i64 time() const { return call.reverse ? call.steps - 1 - number : number; }
  Timestep operator+(i64 steps) const { return {call, number + steps}; }
  // Of (batch, steps, width · units).
  i64 place(i64 sample, i64 unit, i64 width = 1, i64 part = 0) const {
    return ((sample * call.steps + time()) * width + part) * call.units + unit;
  }
  bool is_real(i64 sample) const { return !call.mask || call.mask[sample * call.steps + time()]; }

  CT_INLINE Vec before(const float* sequence, const float* first, i64 sample, i64 unit) const {
    if (number > 0) return load(sequence + (*this + -1).place(sample, unit), call.units - unit);
    return first ? load(first + sample * call.units + unit, call.units - unit) : Vec{};
  }
};

void multiply(BlockGemm gemm, i64 rows, i64 k) {
  for (i64 done = 0; done < k; done += kTermsAtOnce) {
    gemm(rows, gemm.b_stride, std::min(kTermsAtOnce, k - done), done > 0);
    gemm.a += kTermsAtOnce;
    gemm.b += kTermsAtOnce * gemm.b_stride;
  }
}

// A panel is (units, gates, a vector of units).
struct Forward {
  static constexpr i64 kUnits = kLanes;
  static i64 width(const RecurrentArgs& call) { return gates_of(call.cell) * kUnits; }
  static i64 terms(const RecurrentArgs& call) { return call.units; }

  static void pack(const RecurrentArgs& call, i64 unit, float* panel) {
    for (i64 row = 0; row < i64{call.units} * gates_of(call.cell); ++row) {
      store(panel + row * kLanes, load(call.weights + row * call.units + unit, call.units - unit));
    }
  }

  static void run(Timestep now, Range samples, i64 unit, const float* panel, float* sums) {
    const RecurrentArgs& call = now.call;
    const i64 gates = gates_of(call.cell), count = call.units - unit, pitch = width(call);
    if (now.number > 0) {
      const float* hidden = call.outputs + (now + -1).place(samples.begin, 0);
      multiply({hidden, i64{call.steps} * call.units, 1, panel, pitch, sums, pitch}, samples.size(),
               call.units);
    } else if (call.first_hidden) {
      multiply({call.first_hidden + samples.begin * call.units, call.units, 1, panel, pitch, sums,
                pitch},
               samples.size(), call.units);
    } else {
      fill_run(sums, Vec{}, samples.size() * pitch);
    }
    for (i64 sample = samples.begin; sample < samples.end; ++sample, sums += pitch) {
      CellStep<Vec> step{};
      for (int gate = 0; gate < gates; ++gate) {
        step.gates[gate] = load(sums + gate * kLanes);
        step.inputs[gate] = load(call.inputs + now.place(sample, unit, gates, gate), count);
      }
      if (call.candidate_bias) step.gates[2] += load(call.candidate_bias + unit, count);
      const Vec hidden = now.before(call.outputs, call.first_hidden, sample, unit);
      const Vec state = now.before(call.states, call.first_state, sample, unit);
      step.advance(call.cell, state);
      store(call.outputs + now.place(sample, unit), now.is_real(sample) ? step.hidden : hidden,
            count);
      store(call.states + now.place(sample, unit), now.is_real(sample) ? step.state : state, count);
      if (!call.gates) continue;
      store(call.previous + now.place(sample, unit), hidden, count);
      for (int gate = 0; gate < 4; ++gate)
        store(call.gates + now.place(sample, unit, 4, gate), step.gates[gate], count);
    }
  }

  // The memory of each sample's row is too short a run for the processor's own prefetcher.
  static void prefetch(Timestep now, Range samples, i64 unit) {
    const i64 gates = gates_of(now.call.cell);
    for (i64 sample = samples.begin; sample < samples.end; ++sample) {
      for (int gate = 0; gate < gates; ++gate)
        __builtin_prefetch(now.call.inputs + now.place(sample, unit, gates, gate), 0, 2);
    }
  }
};

// A panel is (gates · units, some units). The step before the first only completes its gradient.
struct Backward {
  static constexpr i64 kUnits = gemm::kMaxWidth;
  static i64 width(const RecurrentArgs&) { return kUnits; }
  static i64 terms(const RecurrentArgs& call) { return i64{call.units} * gates_of(call.cell); }

  static void pack(const RecurrentArgs& call, i64 unit, float* panel) {
    for (i64 i = 0; i < kUnits; i += kLanes) {
      const i64 rows = std::clamp<i64>(call.units - unit - i, 0, kLanes);
      transpose_strip(call.weights + (unit + i) * terms(call), terms(call), rows, terms(call),
                      panel + i, kUnits, kLanes);
    }
  }

  static void run(Timestep now, Range samples, i64 first_unit, const float* panel, float* sums) {
    const RecurrentArgs& call = now.call;
    const i64 gates = gates_of(call.cell), end = std::min<i64>(first_unit + kUnits, call.units);
    const bool is_last = !(now + 1).exists(), is_gru = call.cell == RecurrentCell::gru;
    if (!is_last) {
      const float* later = (is_gru ? call.recurrent_gradient : call.inputs_gradient) +
                           (now + 1).place(samples.begin, 0, gates);
      multiply({later, call.steps * terms(call), 1, panel, kUnits, sums, kUnits}, samples.size(),
               terms(call));
    }
    for (i64 sample = samples.begin; sample < samples.end; ++sample, sums += kUnits) {
      for (i64 unit = first_unit; unit < end; unit += kLanes) {
        const i64 own = sample * call.units + unit, count = end - unit;
        CellStep<Vec> step{};
        if (!is_last)
          step.hidden =
              load(sums + unit - first_unit) + load(call.first_hidden_gradient + own, count);
        if (!now.exists()) {
          store(call.first_hidden_gradient + own, step.hidden, count);
          continue;
        }
        step.hidden += load(call.outputs_gradient + now.place(sample, unit), count);
        const float* at_state = is_last ? call.last_state_gradient : call.first_state_gradient;
        if (at_state) step.state = load(at_state + own, count);
        if (now.is_real(sample)) {
          for (int gate = 0; gate < 4; ++gate)
            step.gates[gate] = load(call.gates + now.place(sample, unit, 4, gate), count);
          step.retreat(call.cell, now.before(call.states, call.first_state, sample, unit),
                       load(call.states + now.place(sample, unit), count));
        }
        store(call.first_hidden_gradient + own, step.hidden, count);
        store(call.first_state_gradient + own, step.state, count);
        for (int gate = 0; gate < gates; ++gate) {
          store(call.inputs_gradient + now.place(sample, unit, gates, gate), step.inputs[gate],
                count);
          if (is_gru)
            store(call.recurrent_gradient + now.place(sample, unit, gates, gate), step.gates[gate],
                  count);
        }
      }
    }
  }

  static void prefetch(Timestep now, Range samples, i64 unit) {
    for (i64 sample = samples.begin; now.exists() && sample < samples.end; ++sample) {
      prefetch_run(now.call.outputs_gradient + now.place(sample, unit), kUnits);
      for (int gate = 0; gate < 4; ++gate)
        prefetch_run(now.call.gates + now.place(sample, unit, 4, gate), kUnits);
    }
  }
};

// It declares no memory, so each stage waits for the one before. Weights that fit one core's cache
// need no such waits: each thread then takes some samples through all the steps.
template <class Pass>
void prepare_pass(const RecurrentArgs& arguments, Builder& builder, i64 first, i64 steps,
                  i64 direction) {
  const auto call = std::make_shared<const RecurrentArgs>(arguments);
  const i64 panels = divide_up(call->units, Pass::kUnits),
            floats = Pass::terms(*call) * Pass::width(*call);
  const i64 scratch_floats = kSamplesAtOnce * Pass::width(*call),
            cycles = call->batch * panels * floats / kLanes;
  const SharedScratch packed = builder.shared_scratch(panels * floats);
  builder.split(panels, 1, panels * floats, [=](Range some, float*) {
    for (i64 panel = some.begin; panel < some.end; ++panel)
      Pass::pack(*call, panel * Pass::kUnits, packed.data() + panel * floats);
  });
  const auto take_step = [=](i64 step, Range samples, Range some, float* sums) {
    const Timestep now{*call, first + step * direction};
    for (i64 i = 0; i < some.size(); ++i) {
      const i64 panel = step % 2 ? some.end - 1 - i : some.begin + i;
      for (i64 sample = samples.begin; sample < samples.end; sample += kSamplesAtOnce) {
        const Range rows{sample, std::min(sample + kSamplesAtOnce, samples.end)};
        Pass::prefetch(now, rows, panel * Pass::kUnits);
        Pass::run(now, rows, panel * Pass::kUnits, packed.data() + panel * floats, sums);
      }
    }
  };
  const bool has_enough_samples =
      call->batch >= 4 * builder.threads() || panels < builder.threads();
  if (has_enough_samples && panels * floats * i64{sizeof(float)} <= builder.caches().level2 / 2) {
    builder.variant("by samples");
    builder.split(
        call->batch, 1, cycles * steps,
        [=](Range samples, float* sums) {
          for (i64 step = 0; step < steps; ++step) take_step(step, samples, {0, panels}, sums);
        },
        scratch_floats);
    return;
  }
  builder.variant("by units");
  for (i64 step = 0; step < steps; ++step) {
    builder.split(
        panels, 1, cycles,
        [=](Range some, float* sums) { take_step(step, {0, call->batch}, some, sums); },
        scratch_floats);
  }
}

}  // namespace

void prepare_recurrent(const RecurrentArgs& call, Builder& builder) {
  prepare_pass<Forward>(call, builder, 0, call.steps, 1);
}

void prepare_recurrent_backward(const RecurrentArgs& call, Builder& builder) {
  prepare_pass<Backward>(call, builder, call.steps - 1, call.steps + 1, -1);
}

}  // namespace ct::cpu
