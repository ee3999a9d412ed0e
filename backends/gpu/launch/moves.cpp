// The kernels that move rows by index, and those that end a step.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {
namespace {

IndexParameters index_parameters(const Planner& planner, const IndexArgs& call, i64 outer_lines) {
  IndexParameters p{};
  p.wide = call.inner % 4 == 0 && aligned(call.table, call.rows);
  p.teams = make_teams(planner, call.outer * outer_lines, call.inner / width_of(p.wide));
  p.outer_lines = divisor(outer_lines);
  p.index = call;
  return p;
}

const u64* sort_indices(Planner& planner, const IndexArgs& call) {
  u64* buffers[] = {planner.reserve<u64>(call.count), planner.reserve<u64>(call.count)};
  SortParameters p{};
  p.indices = call.indices;
  p.count = u32(call.count);
  do {
    p.source = buffers[0];
    p.target = buffers[1];
    planner.launch(Entry::ct_sort_indices, ceil_divide(call.count, kBlockThreads), p);
    std::swap(buffers[0], buffers[1]);
    p.run_bits += kSortFanBits;
  } while (p.run_bits < bits_for(call.count));
  return p.target;
}

}  // namespace

void plan_gather(Planner& planner, const IndexArgs& call) {
  const IndexParameters p = index_parameters(planner, call, call.count);
  planner.launch(Entry::ct_gather, blocks_of(p.teams), p);
}

void plan_scatter_add(Planner& planner, const IndexArgs& call) {
  // Up to here, reading every index costs a thread about as much as searching the sorted ones.
  constexpr i64 kMostToScan = 64;
  IndexParameters p = index_parameters(planner, call, call.extent);
  if (planner.narrow(call.count, "indices") > kMostToScan || planner.variant.split) {
    p.sorted = sort_indices(planner, call);
    planner.note("then scatter_add");
  }
  planner.launch(Entry::ct_scatter_add, blocks_of(p.teams), p);
}

void plan_batch(Planner& planner, const BatchArgs& call, bool storing) {
  BatchParameters p{0, call.order, call.cursor, storing, call.count, {}};
  i64 blocks = 0;
  for (int i = 0; i < call.count; ++i) {
    const BatchArray& array = call.arrays[i];
    const uintptr_t run_bytes = array.dtype == DType::uint8 ? 4 : 16;
    const bool wide = array.width % 4 == 0 && aligned(array.batch) &&
                      reinterpret_cast<uintptr_t>(array.samples) % run_bytes == 0;
    const Teams teams = make_teams(planner, call.rows, array.width / width_of(wide));
    p.parts[i] = {array, teams, u32(blocks), wide};
    blocks += blocks_of(teams);
  }
  planner.launch(Entry::ct_move_batch, blocks, p);
}

void plan_update(Planner& planner, const UpdateArgs& call) {
  UpdateParameters p{};
  p.update = call;
  i64 blocks = 0;
  for (int i = 0; i < call.count; ++i) {
    const Parameter& array = call.parameters[i];
    const bool wide = array.size % 4 == 0 &&
                      aligned(array.value, array.gradient, array.first_moment, array.second_moment);
    p.wide |= u32{wide} << i;
    p.first_blocks[i] = u32(blocks);
    blocks += ceil_divide(array.size, kUpdatesPerBlock);
  }
  planner.launch(Entry::ct_update, blocks, p);
}

void plan_tally(Planner& planner, const TallyArgs& call) {
  planner.launch(Entry::ct_tally, std::max(call.total_count, 1), TallyParameters{0, call});
}

}  // namespace ct::gpu
