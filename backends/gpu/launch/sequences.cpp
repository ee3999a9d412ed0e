// Flash attention, and the fused steps of an LSTM or a GRU.
#include "gpu/launch/planner.hpp"

namespace ct::gpu {
namespace {

Entry by_dtype(DType dtype, Entry float32, Entry float16, Entry bfloat16) {
  return dtype == DType::float32 ? float32 : dtype == DType::float16 ? float16 : bfloat16;
}
#define CT_BY_DTYPE(name) by_dtype(call.dtype, Entry::name, Entry::name##_f16, Entry::name##_bf16)

AttentionParameters attention_parameters(const AttentionArgs& call) {
  AttentionParameters p{};
  p.query_tiles = divisor(ceil_divide(call.queries, kAttentionRows));
  p.key_tiles = divisor(ceil_divide(call.keys, kAttentionRows));
  p.heads = divisor(call.heads);
  p.key_heads = divisor(call.key_heads);
  p.group = divisor(call.heads / call.key_heads);
  p.queries = divisor(call.queries);
  p.kept_scale = 1 / (1 - call.dropout);
  p.call = call;
  return p;
}

i64 query_blocks(const AttentionParameters& p) {
  return i64{p.call.batch} * p.call.heads * p.query_tiles.value;
}

bool has_small_heads(const AttentionArgs& call) {
  return std::max(call.key_size, call.value_size) <= 64;
}

// The launch for the step that comes `number`th in the recurrence, which may be the one before any.
RecurrentParameters recurrent_step(const RecurrentArgs& call, i32 number, i64 column_tiles) {
  const auto time_of = [&](i32 n) {
    return n < 0 || n >= call.steps ? -1 : call.reverse ? call.steps - 1 - n : n;
  };
  return {0,   divisor(column_tiles), time_of(number), time_of(number - 1), time_of(number + 1),
          call};
}

}  // namespace

void plan_attention(Planner& planner, const AttentionArgs& call) {
  const AttentionParameters p = attention_parameters(call);
  planner.launch(
      has_small_heads(call) ? CT_BY_DTYPE(ct_attention_64) : CT_BY_DTYPE(ct_attention_128),
      query_blocks(p), p);
}

void plan_attention_backward(Planner& planner, const AttentionArgs& call) {
  AttentionParameters p = attention_parameters(call);
  const i64 queries = i64{call.batch} * call.heads * call.queries;
  p.statistics = planner.reserve<float>(4 * queries);
  p.groups = make_groups(planner, queries, 1, call.value_size / 4);
  planner.launch(Entry::ct_attention_statistics, blocks_of(p.groups), p);
  p.key_blocks =
      planner.narrow(i64{2} * call.batch * call.key_heads * p.key_tiles.value, "blocks of keys");
  planner.launch(has_small_heads(call) ? CT_BY_DTYPE(ct_attention_backward_64)
                                       : CT_BY_DTYPE(ct_attention_backward_128),
                 p.key_blocks + query_blocks(p), p);
}

void plan_recurrent(Planner& planner, const RecurrentArgs& call) {
  const i64 column_tiles = call.units / 8, blocks = ceil_divide(call.batch, 32) * column_tiles;
  for (i32 number = 0; number < call.steps; ++number) {
    planner.launch(CT_BY_DTYPE(ct_recurrent), blocks, recurrent_step(call, number, column_tiles));
  }
}

void plan_recurrent_backward(Planner& planner, const RecurrentArgs& call) {
  const i64 side = call.dtype == DType::float32 ? 16 : 32,
            column_tiles = ceil_divide(call.units, side);
  for (i32 number = call.steps - 1; number >= -1; --number) {
    planner.launch(CT_BY_DTYPE(ct_recurrent_backward), ceil_divide(call.batch, side) * column_tiles,
                   recurrent_step(call, number, column_tiles));
  }
}

}  // namespace ct::gpu
