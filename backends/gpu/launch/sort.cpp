// The passes of the merge sort, between two buffers of keys.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {

const u64* sort_rows(Planner& planner, SortParameters p, i64 rows, i64 columns) {
  p.count = planner.narrow(rows * columns, "values to sort");
  p.columns = divisor(columns);
  u64* buffers[] = {planner.reserve<u64>(p.count), planner.reserve<u64>(p.count)};
  i32* const indices = p.indices;
  for (bool is_last = false; !is_last; p.run_bits += kSortFanBits) {
    is_last = p.run_bits + kSortFanBits >= bits_for(columns);
    p.source = buffers[0];
    p.target = buffers[1];
    p.indices = is_last ? indices : nullptr;
    planner.launch(Entry::ct_sort, ceil_divide(p.count, kBlockThreads), p);
    std::swap(buffers[0], buffers[1]);
  }
  return p.target;
}

void plan_sort(Planner& planner, const SortArgs& call) {
  SortParameters p{};
  p.x = call.x;
  p.flipped_bits = call.descending ? ~0u : 0;
  p.indices = call.indices;
  p.kept = u32(call.count);
  sort_rows(planner, p, call.rows, call.columns);
}

}  // namespace ct::gpu
