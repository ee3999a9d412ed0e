// The kernels that reduce along one axis: norms, softmax, its loss, and reduce itself.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {
namespace {

// A reduction group within a wave needs no barrier. A whole block pays when rows are long, or too
// few to fill the device.
ReductionGroups row_groups(const Planner& planner, i64 rows, i64 columns, bool wide) {
  const i64 wave = planner.device.wave_size;
  const i64 vectors = planner.narrow(columns, "values in a row") / width_of(wide);
  const bool few = rows * wave < planner.threads_to_fill();
  const bool whole_block = vectors >= (few ? 1 : 8) * kBlockThreads;
  return make_groups(planner, rows, 1, whole_block ? kBlockThreads : std::min(vectors, wave));
}

void plan_rows(Planner& planner, const RowArgs& call, Entry entry) {
  GroupLaunch<RowArgs> p{};
  p.wide = call.columns % 4 == 0 && aligned(call.x, call.y, call.gradient);
  p.groups = row_groups(planner, call.rows, call.columns, p.wide);
  p.call = call;
  planner.launch(entry, blocks_of(p.groups), p);
}

void plan_norm(Planner& planner, const BatchNormArgs& call, Entry entry) {
  // In rows for each thread: what is worth a split, what is worth two more launches, and what a
  // float32 sum takes without drifting.
  constexpr i64 kLeast = 4, kMostInOneLaunch = 32, kMost = 1024;
  BatchNormParameters p{};
  p.norm = call;
  p.wide = call.channels % 4 == 0 && aligned(call.epilogue) &&
           aligned(call.x, call.y, call.scale, call.shift, call.mean, call.variance,
                   call.x_gradient, call.scale_gradient, call.shift_gradient);
  const auto groups = [&](i64 lines, i64 members) {
    return make_groups(planner, lines, call.channels / width_of(p.wide), members,
                       vectors_in_a_line(p.wide));
  };
  const auto launch = [&](NormStage stage, const ReductionGroups& stage_groups) {
    p.stage = stage;
    p.groups = stage_groups;
    planner.launch(entry, blocks_of(p.groups), p);
  };

  const ReductionGroups whole = groups(1, ceil_divide(call.rows, kLeast));
  const i64 members = 1 << whole.group_bits;
  i64 splits = planner.choose_splits(call.rows, blocks_of(whole) * kBlockThreads, kLeast * members);
  if (call.rows <= kMostInOneLaunch * members && !planner.variant.split) splits = 1;
  p.split_rows = std::min(ceil_divide(call.rows, splits), kMost * members);
  p.splits = planner.narrow(ceil_divide(call.rows, p.split_rows), "splits");
  if (p.splits == 1) return launch(NormStage::whole, whole);

  p.partial = planner.reserve<float>(2 * call.channels * p.splits);
  launch(NormStage::measure, groups(p.splits, members));
  launch(NormStage::merge, groups(1, p.splits));
  launch(NormStage::apply, groups(p.splits, members));
  planner.note("split " + std::to_string(p.splits) + " ways");
}

}  // namespace

void plan_layer_norm(Planner& planner, const RowArgs& call) {
  plan_rows(planner, call, Entry::ct_layer_norm);
}
void plan_layer_norm_backward(Planner& planner, const RowArgs& call) {
  plan_rows(planner, call, Entry::ct_layer_norm_backward);
}
void plan_softmax(Planner& planner, const RowArgs& call) {
  plan_rows(planner, call, Entry::ct_softmax);
}
void plan_softmax_backward(Planner& planner, const RowArgs& call) {
  plan_rows(planner, call, Entry::ct_softmax_backward);
}
void plan_batch_norm(Planner& planner, const BatchNormArgs& call) {
  plan_norm(planner, call, Entry::ct_batch_norm);
}
void plan_batch_norm_backward(Planner& planner, const BatchNormArgs& call) {
  plan_norm(planner, call, Entry::ct_batch_norm_backward);
}

void plan_cross_entropy(Planner& planner, const CrossEntropyArgs& call) {
  const GroupLaunch<CrossEntropyArgs> p{0, row_groups(planner, call.rows, call.classes, false), 0,
                                        call};
  planner.launch(Entry::ct_cross_entropy, blocks_of(p.groups), p);
}

void plan_reduce(Planner& planner, const ReduceArgs& call) {
  // In terms for each thread: what is worth a split, what is worth another launch, and what bounds
  // a sum's error.
  constexpr i64 kLeast = 8, kMostInOneLaunch = 32, kMost = 256;
  const bool wants_indices = call.op == ReduceOp::argmax || call.op == ReduceOp::argmin;
  if (wants_indices) planner.narrow(call.extent, "values to choose from");
  ReduceParameters p{};
  p.x = call.x;
  p.extent = call.extent;
  p.op = call.op;
  for (bool first_pass = true;; first_pass = false) {
    // A reduction group covers at least a line of memory, and grows while the device has room.
    const i64 members = std::max(
        ceil_divide(32, call.inner),
        std::min(planner.threads_to_fill() / (call.outer * call.inner), ceil_divide(p.extent, 4)));
    p.groups = make_groups(planner, call.outer, call.inner, std::min(members, p.extent), 32);
    const i64 wanted = first_pass
                           ? planner.choose_splits(p.extent, blocks_of(p.groups) * kBlockThreads,
                                                   kLeast << p.groups.group_bits)
                           : 1;
    const bool is_short =
        p.extent <= kMostInOneLaunch << p.groups.group_bits && !planner.variant.split;
    p.split_extent =
        std::min(is_short ? p.extent : ceil_divide(p.extent, wanted), kMost << p.groups.group_bits);
    const i64 splits = ceil_divide(p.extent, p.split_extent);
    p.groups.lines = planner.narrow(call.outer * splits, "rows");
    p.splits = divisor(splits);
    if (splits == 1) break;

    const i64 results = call.outer * splits * call.inner;
    p.values = planner.reserve<float>(results);
    p.indices = wants_indices ? planner.reserve<i32>(results) : nullptr;
    p.scale = 1.0f;
    planner.launch(Entry::ct_reduce, blocks_of(p.groups), p);
    planner.note("split " + std::to_string(splits) + " ways");
    p.x = {p.values, is_integer(call.x.dtype) ? DType::int32 : DType::float32};
    p.x_indices = p.indices;
    p.extent = splits;
  }
  p.values = wants_indices ? nullptr : static_cast<float*>(call.y);
  p.indices = wants_indices ? static_cast<i32*>(call.y) : nullptr;
  p.scale = call.scale;
  planner.launch(Entry::ct_reduce, blocks_of(p.groups), p);
}

}  // namespace ct::gpu
