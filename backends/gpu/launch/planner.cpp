#include "gpu/launch/planner.hpp"

namespace ct::gpu {
namespace {

constexpr const char* kEntryNames[] = {
#define CT_ENTRY(name, threads, Parameters) #name,
#define CT_TILED_ENTRY(name, threads, Parameters, ...) CT_ENTRY(name, threads, Parameters)
#include "kernels/entries.def"
#undef CT_ENTRY
#undef CT_TILED_ENTRY
};

// Some drivers count a grid's threads in 32 bits.
constexpr i64 kMaxGridBlocks = 0xffffffff / kBlockThreads;
constexpr i64 kChunkedGridBlocks = 3;
constexpr i64 kChunkedFloats = 500;
constexpr i64 kForcedSplits = 3;

}  // namespace

void Planner::launch(Entry entry, i64 blocks, const void* parameters, size_t size) {
  narrow(blocks, "blocks of threads");
  const auto* bytes = static_cast<const unsigned char*>(parameters);
  const i64 most = variant.chunked ? kChunkedGridBlocks : kMaxGridBlocks;
  for (u32 first = 0; first < blocks; first += most) {
    Launch launch{entry, {u32(std::min(most, blocks - first)), 1, 1}, {bytes, bytes + size}};
    std::memcpy(launch.parameters.data(), &first, sizeof first);
    plan_.launches.push_back(std::move(launch));
  }
}

i32 Planner::narrow(i64 count, const char* what, i64 limit) const {
  if (count <= limit) return i32(count);
  throw Error(CT_INVALID, kernel_ + ": expected at most " + std::to_string(limit) + " " + what +
                              " on a GPU, got " + std::to_string(count) +
                              ". Use a smaller batch or layer, or the cpu backend.");
}

i64 Planner::items_per_launch(i64 floats, const char* what) const {
  narrow(floats, what, kMaxLaunchFloats);
  return std::max<i64>((variant.chunked ? kChunkedFloats : kMaxLaunchFloats) / floats, 1);
}

i64 Planner::choose_splits(i64 terms, i64 threads, i64 least_terms) const {
  if (variant.split) return std::min(kForcedSplits, terms);
  if (variant.unsplit) return 1;
  return std::max<i64>(std::min(threads_to_fill() / threads, terms / least_terms), 1);
}

LaunchPlan Planner::finish() {
  const size_t prefix = std::strlen("ct_");
  const auto main =
      std::find_if(plan_.launches.begin(), plan_.launches.end(),
                   [](const Launch& launch) { return launch.entry != Entry::ct_pad; });
  plan_.variant = main == plan_.launches.end() ? kernel_ : kEntryNames[int(main->entry)] + prefix;
  i64 blocks = 0;
  for (const Launch& launch : plan_.launches) {
    if (launch.entry == main->entry) blocks += launch.blocks[0];
  }
  if (main != plan_.launches.begin()) note("padded");
  plan_.variant += ", " + std::to_string(blocks) + (blocks == 1 ? " block" : " blocks") + remarks_;
  return std::move(plan_);
}

ReductionGroups make_groups(const Planner& planner, i64 lines, i64 columns, i64 members,
                            i64 neighbours) {
  ReductionGroups groups{};
  groups.lines = planner.narrow(lines, "rows");
  groups.columns = planner.narrow(columns, "columns");
  groups.column_bits = bits_for(std::min(columns, neighbours));
  groups.group_bits = std::min(bits_for(members), kBlockBits - groups.column_bits);
  groups.column_blocks = divisor(ceil_divide(columns, 1 << groups.column_bits));
  return groups;
}

i64 blocks_of(const ReductionGroups& groups) {
  const i64 lines_per_block = kBlockThreads >> (groups.column_bits + groups.group_bits);
  return ceil_divide(groups.lines, lines_per_block) * groups.column_blocks.value;
}

}  // namespace ct::gpu
