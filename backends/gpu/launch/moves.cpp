// The kernels that move rows by index, and those that end a step.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {
namespace {

IndexParameters index_parameters(const Planner& planner, const IndexArgs& call, i64 outer_lines) {
  IndexParameters p{};
  p.wide = call.inner % 4 == 0 && aligned(call.table, call.rows);
  p.groups = make_groups(planner, call.outer * outer_lines, call.inner / width_of(p.wide));
  p.outer_lines = divisor(outer_lines);
  p.index = call;
  return p;
}

void move_batch(Planner& planner, const BatchArgs& call, bool storing) {
  BatchParameters p{0, call.order, call.cursor, storing, call.count, {}};
  i64 blocks = 0;
  for (int i = 0; i < call.count; ++i) {
    const BatchArray& array = call.arrays[i];
    const bool wide = array.width % 4 == 0 && aligned(array.batch, array.samples);
    const ReductionGroups groups = make_groups(planner, call.rows, array.width / width_of(wide));
    p.parts[i] = {array, groups, u32(blocks), wide};
    blocks += blocks_of(groups);
  }
  planner.launch(Entry::ct_move_batch, blocks, p);
}

}  // namespace

void plan_gather(Planner& planner, const IndexArgs& call) {
  const IndexParameters p = index_parameters(planner, call, call.count);
  planner.launch(Entry::ct_gather, blocks_of(p.groups), p);
}

void plan_scatter(Planner& planner, const IndexArgs& call) {
  const IndexParameters p = index_parameters(planner, call, call.count);
  planner.launch(Entry::ct_scatter, blocks_of(p.groups), p);
}

void plan_scatter_add(Planner& planner, const IndexArgs& call) {
  // Up to here, reading every index costs a thread about as much as searching the sorted ones.
  constexpr i64 kMostToScan = 64;
  IndexParameters p = index_parameters(planner, call, call.extent);
  if (planner.narrow(call.count, "indices") > kMostToScan || planner.variant.split) {
    SortParameters sort{};
    sort.x = {const_cast<i32*>(call.indices), DType::int32};
    sort.flipped_bits = maths::kSignBit;  // as unsigned, so that a negative index comes last
    p.sorted = sort_rows(planner, sort, 1, call.count);
    planner.note("then scatter_add");
  }
  planner.launch(Entry::ct_scatter_add, blocks_of(p.groups), p);
}

void plan_load_batch(Planner& planner, const BatchArgs& call) { move_batch(planner, call, false); }
void plan_store_batch(Planner& planner, const BatchArgs& call) { move_batch(planner, call, true); }

void plan_update(Planner& planner, const UpdateArgs& call) {
  UpdateParameters p{};
  p.update = call;
  i64 blocks = 0;
  for (int i = 0; i < call.count; ++i) {
    const Parameter& array = call.parameters[i];
    const bool wide =
        array.size % 4 == 0 &&
        aligned(array.value, array.gradient, array.first_moment, array.second_moment, array.narrow);
    p.wide |= u32{wide} << i;
    p.first_blocks[i] = u32(blocks);
    blocks += ceil_divide(array.size, kUpdatesPerBlock);
  }
  planner.launch(Entry::ct_update, blocks, p);
}

void plan_update_metrics(Planner& planner, const MetricUpdateArgs& call) {
  planner.launch(Entry::ct_update_metrics, std::max(call.total_count, 1),
                 MetricUpdateParameters{0, call});
}

}  // namespace ct::gpu
