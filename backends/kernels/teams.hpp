// Threads that reduce together. See Teams in parameters.hpp for how they lie in a block.
#pragma once

#include "kernels/runs.hpp"

namespace ct::kernels {

struct Seat {
  u32 line;
  u32 column;
  u32 member;
  u32 members;
  bool active;  // the cell exists
  bool needed;  // active, or others wait for this thread in `combine`

  CT_INLINE bool leads() const { return active && member == 0; }
};

CT_INLINE bool spans_waves(const Teams& teams) {
  return teams.team_bits > 0 && (1 << (teams.column_bits + teams.team_bits)) > device::kWaveSize;
}

CT_INLINE Seat take_seat(const Teams& teams, u32 block) {
  const u32 thread = device::thread_index();
  const Division place = divide(block, teams.column_blocks);
  const int line_shift = teams.column_bits + teams.team_bits;
  const u32 first_line = place.quotient << (kBlockBits - line_shift);
  const u32 first_line_of_wave = first_line + ((thread - thread % device::kWaveSize) >> line_shift);
  Seat seat;
  seat.line = first_line + (thread >> line_shift);
  seat.column = (place.remainder << teams.column_bits) + (thread & ((1 << teams.column_bits) - 1));
  seat.members = 1 << teams.team_bits;
  seat.member = (thread >> teams.column_bits) & (seat.members - 1);
  seat.active = seat.line < teams.lines && seat.column < teams.columns;
  seat.needed = spans_waves(teams) || first_line_of_wave < teams.lines;
  return seat;
}

template <int kWidth>
CT_INLINE Run<kWidth> shuffled(Run<kWidth> run, int mask) {
  CT_EACH(i, kWidth) run[i] = device::shuffle_xor(run[i], mask, device::kWaveSize);
  return run;
}

struct Exchange {
  float words[4][kBlockThreads];
};

// Merges the runs of a team in a fixed order, and gives every member the result. `merge` must be
// commutative. Every needed thread must call this.
template <int kWidth, class Merge>
CT_INLINE Run<kWidth> combine(const Teams& teams, Run<kWidth> run, Merge merge) {
  const int first = 1 << teams.column_bits, end = first << teams.team_bits;
  CT_ROLLED for (int mask = first; mask < lesser(end, device::kWaveSize); mask *= 2) {
    run = merge(run, shuffled(run, mask));
  }
  if (!spans_waves(teams)) return run;

  auto& words = device::shared<Exchange>().words;
  const int thread = device::thread_index(), step = greater(first, device::kWaveSize);
  const int lowest = thread & ~(end - step);
  CT_EACH(i, kWidth) device::store_shared(&words[i][thread], run[i]);
  device::barrier();
  CT_EACH(i, kWidth) run[i] = device::load_shared(&words[i][lowest]);
  CT_ROLLED for (int distance = step; distance < end; distance += step) {
    Run<kWidth> other;
    CT_EACH(i, kWidth) other[i] = device::load_shared(&words[i][lowest + distance]);
    run = merge(run, other);
  }
  device::barrier();
  return run;
}

template <int kWidth>
CT_INLINE Run<kWidth> team_sum(const Teams& teams, const Run<kWidth>& run) {
  return combine(teams, run, [](Run<kWidth> a, const Run<kWidth>& b) {
    a += b;
    return a;
  });
}

CT_INLINE float team_sum(const Teams& teams, float value) {
  return team_sum(teams, Run<1>{{value}})[0];
}

// The largest value so far and where it stands. The earliest wins among equals and among NaNs.
struct Best {
  float value = -maths::infinity<float>();
  u32 index = ~0u;

  CT_INLINE void consider(float candidate, u32 at) {
    if (displaces(candidate, value) || (!displaces(value, candidate) && at < index)) {
      value = candidate;
      index = at;
    }
  }
};

CT_INLINE Best team_best(const Teams& teams, Best best) {
  const Run<2> pair = combine(teams, Run<2>{{best.value, bit_cast<float>(best.index)}},
                              [](const Run<2>& a, const Run<2>& b) {
                                Best merged{a[0], bits_of(a[1])};
                                merged.consider(b[0], bits_of(b[1]));
                                return Run<2>{{merged.value, bit_cast<float>(merged.index)}};
                              });
  return {pair[0], bits_of(pair[1])};
}

}  // namespace ct::kernels
