// Kernels with the faults that GPU programmers make, each beside a correct form.
//   kernels NAME SEED WATCH   runs two blocks over 0, 1, ... 255, and prints the outcome as JSON
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "sim/device.hpp"
#include "sim/fragment.hpp"
#include "sim/grid.hpp"

using namespace ct::device;

namespace {

constexpr int kThreads = 128, kSize = 2 * kThreads;

struct Arrays {
  const float* in;
  float* out;
};

template <int kFloats>
struct alignas(16) Tile {
  float at[kFloats];
};

float* tile() { return shared<Tile<kThreads>>().at; }
int element() { return block_x() * kThreads + thread_index(); }

// Reverses each block's elements, twice over.
void reverse_twice(const Arrays& p, bool wait_to_read, bool wait_to_reuse) {
  float value = load(p.in + element());
  for (int round = 0; round < 2; ++round) {
    store_shared(tile() + thread_index(), value);
    if (wait_to_read) barrier();
    value = load_shared(tile() + kThreads - 1 - thread_index());
    if (wait_to_reuse) barrier();
  }
  store(p.out + element(), value);
}

// Gives every thread its block's sum. It shuffles across `width` lanes, and keeps one partial sum
// for every `lanes` threads.
void block_sum(const Arrays& p, int width, int lanes) {
  float sum = load(p.in + element());
  for (int mask = width / 2; mask; mask /= 2) sum += shuffle_xor(sum, mask, width);
  if (thread_index() % lanes == 0) store_shared(tile() + thread_index() / lanes, sum);
  barrier();
  sum = 0;
  for (int wave = 0; wave < kThreads / lanes; ++wave) sum += load_shared(tile() + wave);
  store(p.out + element(), sum);
}

template <class T>
void strided_shared(int stride) {
  auto* items = reinterpret_cast<T*>(shared<Tile<kThreads * 64>>().at);
  store_shared(items + thread_index() * stride, T{});
}

#if CT_WAVE_SIZE == 32
// The first quarter of the threads copy the block's elements in, 16 bytes each.
void copy_through_shared(const Arrays& p, bool waits) {
  if (thread_index() < kThreads / 4) {
    const float* source = p.in + block_x() * kThreads + 4 * thread_index();
    Fragment::copy_async(reinterpret_cast<ct::u16*>(tile() + 4 * thread_index()),
                         reinterpret_cast<const ct::u16*>(source), 16);
  }
  if (waits) Fragment::wait_for_copies();
  barrier();
  store(p.out + element(), load_shared(tile() + thread_index()));
  barrier();
  Fragment::wait_for_copies();
}

// Lane j of each `period` holds a row of j's, so its first sum is 16 j times its half-wave's
// number.
void multiply_on_gfx11(const Arrays& p, int period) {
  const float value = thread_index() % period;
  ct::u32 words[8];
  for (ct::u32& word : words) word = pack_pair(ct::DType::float16, value, value);
  float sums[8] = {};
  ct::sim::Gfx11Instructions::multiply_add(ct::DType::float16, sums, words, words);
  store(p.out + element(), sums[0]);
}
#endif

}  // namespace

// clang-format off
#define KERNEL(name) CT_KERNEL(name, kThreads, Arrays)
KERNEL(reverse) { reverse_twice(p, true, true); }
KERNEL(reads_too_soon) { reverse_twice(p, false, true); }
KERNEL(reuses_too_soon) { reverse_twice(p, true, false); }

KERNEL(sum) { block_sum(p, kWaveSize, kWaveSize); }
KERNEL(assumes_32) { block_sum(p, kWaveSize, 32); }
KERNEL(assumes_64) { block_sum(p, 64, 64); }
KERNEL(assumes_lockstep) {
  store_shared(tile() + thread_index(), load(p.in + element()));
  store(p.out + element(), load_shared(tile() + (thread_index() ^ 1)));
}
KERNEL(assumes_block_order) {
  store(p.out + element(), block_x() ? load(p.out + thread_index()) : 1.0f);
}

KERNEL(overruns) { store(p.out + element() + 1, 0.0f); }
KERNEL(underruns) { load(p.in + element() - 1); }
KERNEL(overruns_shared) { store_shared(tile() + thread_index() + 1, 0.0f); }
KERNEL(misaligns) { load(reinterpret_cast<const Float4*>(p.in + 1)); }
KERNEL(follows_null) { load(static_cast<float*>(nullptr)); }
KERNEL(reads_the_host) { static float host; load(&host); }
KERNEL(takes_too_much_shared) { shared<Tile<12 * 1024>>(); tile(); }

KERNEL(reads_unwritten) { store(p.out + element(), load(p.out + element()) * 0); }
KERNEL(reads_the_last_blocks_shared) {
  store(p.out + element(), load_shared(tile() + thread_index()));
  store_shared(tile() + thread_index(), 1.0f);
}

KERNEL(returns_before_barrier) { if (thread_index() < 64) barrier(); }
KERNEL(waits_at_two_barriers) {
  if (thread_index() % 2) barrier();
  else barrier();
}
KERNEL(shuffles_in_a_branch) { if (thread_index() % 2) shuffle_xor(0, 2, 32); }

#if CT_WAVE_SIZE == 32
KERNEL(waits_for_copies) { copy_through_shared(p, true); }
KERNEL(does_not_wait_for_copies) { copy_through_shared(p, false); }
KERNEL(has_equal_half_waves) { multiply_on_gfx11(p, 16); }
KERNEL(has_unequal_half_waves) { multiply_on_gfx11(p, 32); }
#endif

KERNEL(loads_in_a_row) { load(p.in + element()); }
KERNEL(loads_every_other) { load(p.in + 2 * thread_index()); }
KERNEL(loads_one_word) { load(p.in); }
KERNEL(words_in_a_row) { strided_shared<float>(1); }
KERNEL(words_in_a_column) { strided_shared<float>(32); }
KERNEL(words_in_a_padded_column) { strided_shared<float>(33); }
KERNEL(quads_in_a_row) { strided_shared<Float4>(1); }
KERNEL(every_other_quad) { strided_shared<Float4>(2); }
// clang-format on

int main(int, char** words) {
  using namespace ct::sim;
  Memory memory(1 << 20);
  const uint64_t in = memory.allocate(kSize * sizeof(float));
  const uint64_t out = memory.allocate(kSize * sizeof(float));
  const auto on_host = [&](uint64_t at) { return reinterpret_cast<float*>(memory.find(at, 1)); };
  std::iota(on_host(in), on_host(in) + kSize, 0.0f);

  const Arrays arrays{reinterpret_cast<float*>(in), reinterpret_cast<float*>(out)};
  Traffic traffic;
  Grid grid{Kernel::find(words[1]),
            {2, 1, 1},
            &arrays,
            kWaveSize,
            std::strtoul(words[2], nullptr, 10),
            &memory,
            std::atoi(words[3]) ? &traffic : nullptr};
  std::printf(R"({"fault": "%s", )", run_grid(grid).c_str());
  std::printf(R"("requested": %zu, "used": %zu, "conflicts": %zu, "out": [)",
              size_t{traffic.global_bytes_requested}, size_t{traffic.global_bytes_used},
              size_t{traffic.bank_conflicts});
  for (int i = 0; i < kSize; ++i) std::printf(R"(%s"%g")", i ? ", " : "", on_host(out)[i]);
  std::puts("]}");

  // A fault abandons fibres in mid-kernel, and the next launch must not suffer for it.
  grid.kernel = Kernel::find("sum");
  return !run_grid(grid).empty() || on_host(out)[0] != kThreads * (kThreads - 1) / 2;
}
