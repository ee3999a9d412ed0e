// The kernels that reduce along one axis: norms, softmax, its loss, and reduce itself.
#include "gpu/launch/tiling.hpp"

namespace ct::gpu {
namespace {

// A reduction group within a wave needs no barrier. A whole block pays when rows are long, or too
// few to fill the device.
ReductionGroups row_groups(const Planner& planner, i64 rows, i64 columns, int width) {
  const i64 wave = planner.device.wave_size;
  const i64 vectors = planner.narrow(columns, "values in a row") / width;
  const bool few = rows * wave < planner.threads_to_fill();
  const bool whole_block = vectors >= (few ? 1 : 8) * kBlockThreads;
  return make_groups(planner, rows, 1,
                     whole_block ? kBlockThreads : std::clamp<i64>(vectors, 1, wave));
}

template <class Arguments>
void plan_rows(Planner& planner, const Arguments& call, i64 columns, bool wide, Entry usual,
               Entry of_eight) {
  const GroupLaunch<Arguments> p{
      0, row_groups(planner, call.rows, columns, width_of(wide, call.dtype)), wide, call};
  planner.launch(entry_for(wide, call.dtype, usual, of_eight), blocks_of(p.groups), p);
}

bool is_wide(const SoftmaxArgs& call) {
  return fills_vectors(call.columns, call.dtype) && aligned(call.x, call.y, call.gradient);
}

bool is_wide(const LayerNormArgs& call) {
  return fills_vectors(call.columns, call.dtype) && aligned(call.epilogue) &&
         aligned(call.x, call.y, call.scale, call.shift, call.x_gradient, call.scale_gradient,
                 call.shift_gradient);
}

void plan_layer_norm_sums(Planner& planner, const LayerNormArgs& call) {
  constexpr i64 kLeast = 8, kMost = 1024;  // rows for each thread
  LayerNormSumsParameters p{};
  p.wide = is_wide(call);
  p.groups = make_groups(planner, 1, call.columns / width_of(p.wide, call.dtype),
                         ceil_divide(call.rows, kLeast), vectors_in_a_line(p.wide));
  const i64 wanted = planner.choose_splits(call.rows, blocks_of(p.groups) * kBlockThreads,
                                           kLeast << p.groups.group_bits);
  p.split_rows = std::min(ceil_divide(call.rows, wanted), kMost << p.groups.group_bits);
  p.groups.lines = planner.narrow(ceil_divide(call.rows, p.split_rows), "splits");
  const SplitK sum(planner,
                   contiguous_result(call.scale_gradient, DType::float32, 1, call.columns, {},
                                     call.shift_gradient),
                   p.groups.lines);
  p.split_stride = sum.split_stride();
  p.norm = call;
  p.norm.scale_gradient = sum.target().destination.matrix.values;
  p.norm.shift_gradient = sum.target().destination.column_sums.values;
  planner.launch(CT_ENTRY_FOR(ct_layer_norm_sums, p.wide, call.dtype), blocks_of(p.groups), p);
  sum.finish();
}

void plan_norm(Planner& planner, const BatchNormArgs& call, Entry usual, Entry of_eight) {
  // In rows for each thread: what is worth a split, what is worth two more launches, and what a
  // float32 sum takes without drifting.
  constexpr i64 kLeast = 4, kMostInOneLaunch = 32, kMost = 1024;
  BatchNormParameters p{};
  p.norm = call;
  p.wide = fills_vectors(call.channels, call.dtype) && aligned(call.epilogue) &&
           aligned(call.x, call.y, call.scale, call.shift, call.mean, call.variance,
                   call.x_gradient, call.scale_gradient, call.shift_gradient);
  const auto groups = [&](i64 lines, i64 members) {
    return make_groups(planner, lines, call.channels / width_of(p.wide, call.dtype), members,
                       vectors_in_a_line(p.wide));
  };
  const auto launch = [&](NormStage stage, const ReductionGroups& stage_groups) {
    p.stage = stage;
    p.groups = stage_groups;
    planner.launch(entry_for(p.wide, call.dtype, usual, of_eight), blocks_of(p.groups), p);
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

void plan_layer_norm(Planner& planner, const LayerNormArgs& call) {
  plan_rows(planner, call, call.columns, is_wide(call), Entry::ct_layer_norm,
            Entry::ct_layer_norm_x8);
}
void plan_layer_norm_backward(Planner& planner, const LayerNormArgs& call) {
  plan_rows(planner, call, call.columns, is_wide(call), Entry::ct_layer_norm_backward,
            Entry::ct_layer_norm_backward_x8);
  if (call.scale_gradient) plan_layer_norm_sums(planner, call);
}
void plan_softmax(Planner& planner, const SoftmaxArgs& call) {
  plan_rows(planner, call, call.columns, is_wide(call), Entry::ct_softmax, Entry::ct_softmax_x8);
}
void plan_softmax_backward(Planner& planner, const SoftmaxArgs& call) {
  plan_rows(planner, call, call.columns, is_wide(call), Entry::ct_softmax_backward,
            Entry::ct_softmax_backward_x8);
}
void plan_batch_norm(Planner& planner, const BatchNormArgs& call) {
  plan_norm(planner, call, Entry::ct_batch_norm, Entry::ct_batch_norm_x8);
}
void plan_batch_norm_backward(Planner& planner, const BatchNormArgs& call) {
  plan_norm(planner, call, Entry::ct_batch_norm_backward, Entry::ct_batch_norm_backward_x8);
}

void plan_cross_entropy(Planner& planner, const CrossEntropyArgs& call) {
  // In a short row, vectors would only leave lanes idle.
  const bool wide =
      call.classes >= 4 * planner.device.wave_size && aligned(call.logits, call.gradient);
  plan_rows(planner, call, call.classes, wide, Entry::ct_cross_entropy, Entry::ct_cross_entropy_x8);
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
