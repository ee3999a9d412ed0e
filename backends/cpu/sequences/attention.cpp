// Flash attention. A task holds a block of queries, and streams the keys past it a block at a time.
//
// Scores lie transposed, as (keys, queries). The online softmax then runs down whole vectors, and
// the keys and values are the microkernel's broadcast operand, which needs no packing.
#include "cpu/gemm/block.hpp"
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

using gemm::BlockGemm;

constexpr i64 kBlock = 64;  // of queries, and of keys
constexpr i64 kSquare = kBlock * kBlock, kRowsFloats = kBlock * kMaxHeadSize;

struct Rows {
  const float* first;
  i64 pitch;
  i64 size;

  Rows from(i64 row) const { return {first + row * pitch, pitch, size}; }
  i64 padded() const { return round_up(size, kLanes); }

  // Rows that lie a power of two apart would compete for a few sets of the cache.
  void copy(i64 count, float* target) const {
    for (i64 row = 0; row < count; ++row, target += padded()) {
      for_each_vector(size, [&](i64 i, i64 lanes) CT_LAMBDA {
        store(target + i, load(first + row * pitch + i, lanes));
      });
    }
  }

  // As (size, kBlock), with zeros to fill the last vector.
  void transpose(i64 count, float* target) const {
    for (i64 row = 0; row < count; row += kLanes) {
      transpose_strip(first + row * pitch, pitch, std::min<i64>(kLanes, count - row), size,
                      target + row, kBlock, kLanes);
    }
  }

  void fill_from_transposed(i64 count, const float* source) const {
    for (i64 i = 0; i < size; i += kLanes) {
      const i64 lanes = std::min<i64>(kLanes, size - i);
      transpose_strip(source + i * kBlock, kBlock, lanes, count, const_cast<float*>(first) + i,
                      pitch, lanes);
    }
  }
};

class QueryBlock {
 public:
  const i64 sample, head, first, count, width, offset;

  QueryBlock(const AttentionArgs& call, i64 sample, i64 head, i64 first)
      : sample(sample),
        head(head),
        first(first),
        count(std::min(kBlock, call.queries - first)),
        width(round_up(count, kLanes)),
        offset(call.query_offset ? *call.query_offset : 0),
        call_(call) {}

  Rows queries() const {
    return rows_of(call_.query, call_.query_strides, head, call_.key_size).from(first);
  }
  Rows keys() const { return rows_of(call_.key, call_.key_strides, key_head(), call_.key_size); }
  Rows values() const {
    return rows_of(call_.value, call_.value_strides, key_head(), call_.value_size);
  }
  Rows dense(const float* array, i64 size) const {
    return {array + ((sample * call_.queries + first) * call_.heads + head) * size,
            call_.heads * size, size};
  }
  float* statistics() const {
    return call_.statistics + 2 * ((sample * call_.heads + head) * call_.queries + first);
  }
  i64 keys_seen() const {
    return call_.causal ? std::min<i64>(call_.keys, first + count + offset) : call_.keys;
  }

  // Scaled, with the bias, and -inf where a key is hidden.
  void score(const float* scaled_queries, Range some, float* scores) const {
    const Rows rows = keys().from(some.begin);
    BlockGemm{rows.first, rows.pitch, 1, scaled_queries, kBlock, scores, kBlock}(some.size(), width,
                                                                                 rows.size);
    const float lowest = -maths::infinity<float>();
    for (i64 key = some.begin; key < some.end; ++key, scores += kBlock) {
      if (call_.bias) {
        const float* bias = call_.bias + element(call_.bias_strides, key);
        for (i64 i = 0; i < count; ++i) scores[i] += bias[i * call_.bias_strides.row];
      }
      if (call_.mask) {
        const u8* sees = call_.mask + element(call_.mask_strides, key);
        const i64 stride = call_.mask_strides.row;
        for (i64 i = 0; i < count && (stride || !*sees); ++i)
          scores[i] = sees[i * stride] ? scores[i] : lowest;
      }
      if (call_.causal)
        fill_run(scores, broadcast(lowest), std::clamp<i64>(key - offset - first, 0, width));
    }
  }

  // The factors of a vector of queries' weights on one key.
  CT_INLINE Vec dropout(i64 key, i64 query) const {
    const u32 row = u32((sample * call_.heads + head) * call_.queries + first + query);
    const BitsVec positions = (bit_cast<BitsVec>(lane_numbers()) + row) * u32(call_.keys) +
                              u32(call_.first_position + key);
    const Vec drawn = uniform<Vec>(BitsVec{} + *call_.seed, positions, BitsVec{} + *call_.draw);
    return drawn >= call_.dropout ? broadcast(1 / (1 - call_.dropout)) : Vec{};
  }

  void scale_queries(float* transposed) const {
    queries().transpose(count, transposed);
    for (i64 row = 0; row < call_.key_size; ++row, transposed += kBlock) {
      for (i64 i = 0; i < width; i += kLanes)
        store(transposed + i, load(transposed + i) * call_.scale);
    }
  }

 private:
  i64 key_head() const { return head / (call_.heads / call_.key_heads); }
  Rows rows_of(const float* array, const HeadStrides& strides, i64 number, i64 size) const {
    return {array + sample * strides.batch + number * strides.head, strides.step, size};
  }
  i64 element(const MatrixStrides& strides, i64 key) const {
    return sample * strides.outer + head * strides.inner + first * strides.row +
           key * strides.column;
  }

  const AttentionArgs& call_;
};

constexpr i64 kForwardFloats = 3 * kRowsFloats + kSquare;

void attend(const AttentionArgs& call, const QueryBlock& block, float* scratch) {
  float *queries = scratch, *results = queries + kRowsFloats, *values = results + kRowsFloats;
  float* scores = values + kRowsFloats;
  const Vec lowest = -maths::infinity<Vec>();
  Vec tops[kBlock / kLanes], sums[kBlock / kLanes] = {};
  std::fill(std::begin(tops), std::end(tops), lowest);
  block.scale_queries(queries);
  fill_run(results, Vec{}, call.value_size * kBlock);
  const auto rescale = [&](i64 i, Vec factor) {
    for (i64 row = 0; row < call.value_size; ++row)
      store(results + row * kBlock + i, load(results + row * kBlock + i) * factor);
  };

  for (i64 first = 0; first < block.keys_seen(); first += kBlock) {
    const i64 keys = std::min(kBlock, block.keys_seen() - first);
    block.score(queries, {first, first + keys}, scores);
    for (i64 i = 0; i < block.width; i += kLanes) {
      const Vec old = tops[i / kLanes];
      Vec top = old, sum{};
      for (i64 key = 0; key < keys; ++key)
        top = first_if_greater(load(scores + key * kBlock + i), top);
      tops[i / kLanes] = top;
      top = top == lowest ? Vec{} : top;
      _Pragma("GCC unroll 4") for (i64 key = 0; key < keys; ++key) {
        const Vec weight = maths::exp(load(scores + key * kBlock + i) - top);
        sum += weight;
        store(scores + key * kBlock + i, weight);
      }
      for (i64 key = 0; call.dropout > 0 && key < keys; ++key) {
        store(scores + key * kBlock + i,
              load(scores + key * kBlock + i) * block.dropout(first + key, i));
      }
      const Vec decay = maths::exp(old - top);
      sums[i / kLanes] = sums[i / kLanes] * decay + sum;
      if (first > 0 && has_nonzero(decay - 1.0f)) rescale(i, decay);
    }
    block.values().from(first).copy(keys, values);
    BlockGemm{values, 1, block.values().padded(), scores, kBlock, results, kBlock}(
        call.value_size, block.width, keys, true);
  }

  for (i64 i = 0; i < block.width; i += kLanes) {
    const Vec sum = sums[i / kLanes], top = tops[i / kLanes],
              inverse = sum == 0.0f ? Vec{} : 1.0f / sum;
    rescale(i, inverse);
    for (i64 lane = 0; call.statistics && lane < std::min<i64>(kLanes, block.count - i); ++lane) {
      block.statistics()[2 * (i + lane)] = top[lane] == lowest[0] ? 0 : top[lane];
      block.statistics()[2 * (i + lane) + 1] = inverse[lane];
    }
  }
  block.dense(call.output, call.value_size).fill_from_transposed(block.count, results);
}

constexpr i64 kBackwardFloats = 6 * kRowsFloats + 2 * kSquare;

// Writes the queries' gradient, and adds to the sums for the keys' and the values'.
void differentiate(const AttentionArgs& call, const QueryBlock& block, float* at_keys,
                   float* at_values, float* scratch) {
  float *queries = scratch, *gradients = queries + kRowsFloats,
        *at_queries = gradients + kRowsFloats;
  float *query_rows = at_queries + kRowsFloats, *gradient_rows = query_rows + kRowsFloats;
  float *key_rows = gradient_rows + kRowsFloats, *weights = key_rows + kRowsFloats,
        *slopes = weights + kSquare;
  const Rows given = block.dense(call.output_gradient, call.value_size),
             output = block.dense(call.output, call.value_size);
  const i64 key_pitch = block.keys().padded(), value_pitch = given.padded();
  block.scale_queries(queries);
  block.queries().copy(block.count, query_rows);
  given.transpose(block.count, gradients);
  given.copy(block.count, gradient_rows);
  fill_run(at_queries, Vec{}, call.key_size * kBlock);
  float tops[kBlock] = {}, inverses[kBlock] = {}, dots[kBlock] = {};
  for (i64 row = 0; row < block.count; ++row) {
    tops[row] = block.statistics()[2 * row];
    inverses[row] = block.statistics()[2 * row + 1];
    dots[row] = sum_lanes(sum_vectors(given.size, [&](i64 i, i64 count) CT_LAMBDA {
      return load(given.from(row).first + i, count) * load(output.from(row).first + i, count);
    }));
  }

  for (i64 first = 0; first < block.keys_seen(); first += kBlock) {
    const i64 keys = std::min(kBlock, block.keys_seen() - first);
    block.score(queries, {first, first + keys}, weights);
    const Rows values = block.values().from(first);
    BlockGemm{values.first, values.pitch, 1, gradients, kBlock, slopes, kBlock}(keys, block.width,
                                                                                values.size);
    const auto each_weight = [&](auto factor) CT_LAMBDA {
      for (i64 i = 0; i < block.width; i += kLanes) {
        const Vec top = load(tops + i), inverse = load(inverses + i), dot = load(dots + i);
        _Pragma("GCC unroll 4") for (i64 key = 0; key < keys; ++key) {
          const i64 at = key * kBlock + i;
          const Vec weight = maths::exp(load(weights + at) - top) * inverse,
                    kept = factor(first + key, i);
          store(weights + at, weight * kept);
          store(slopes + at, weight * call.scale * (load(slopes + at) * kept - dot));
        }
      }
    };
    if (call.dropout > 0) {
      each_weight([&](i64 key, i64 i) { return block.dropout(key, i); });
    } else {
      each_weight([](i64, i64) CT_LAMBDA { return broadcast(1.0f); });
    }
    BlockGemm{weights,    kBlock, 1, gradient_rows, value_pitch, at_values + first * value_pitch,
              value_pitch}(keys, value_pitch, block.count, true);
    BlockGemm{slopes, kBlock, 1, query_rows, key_pitch, at_keys + first * key_pitch, key_pitch}(
        keys, key_pitch, block.count, true);
    block.keys().from(first).copy(keys, key_rows);
    BlockGemm{key_rows, 1, key_pitch, slopes, kBlock, at_queries, kBlock}(call.key_size,
                                                                          block.width, keys, true);
  }
  block.dense(call.query_gradient, call.key_size).fill_from_transposed(block.count, at_queries);
}

// Adds up the `parts` sums for one key head, which lie `stride` apart.
void write_key_gradients(const AttentionArgs& call, i64 key_head, const float* sums, i64 parts,
                         i64 stride) {
  for (const auto& [gradient, size] :
       {std::pair{call.key_gradient, call.key_size}, {call.value_gradient, call.value_size}}) {
    float* row =
        gradient +
        (key_head / call.key_heads * call.keys * call.key_heads + key_head % call.key_heads) * size;
    for (i64 key = 0; key < call.keys;
         ++key, row += call.key_heads * size, sums += round_up(size, kLanes)) {
      for_each_vector(size, [&](i64 i, i64 count) CT_LAMBDA {
        Vec sum{};
        for (i64 part = 0; part < parts; ++part) sum += load(sums + part * stride + i);
        store(row + i, sum, count);
      });
    }
  }
}

i64 cycles_of(const AttentionArgs& call) {
  return i64{call.batch} * call.heads * round_up(call.queries, kLanes) * call.keys *
         (call.key_size + call.value_size) / kLanes;
}

}  // namespace

// Neither declares its memory: each is long enough to run alone.
void prepare_attention(const AttentionArgs& call, Builder& builder) {
  const i64 blocks = divide_up(call.queries, kBlock), all = i64{call.batch} * call.heads * blocks;
  const i64 tasks = builder.threads_for(cycles_of(call), all) > 1 ? all : 1;
  builder.stage(
      tasks,
      [=](i64 task, float* scratch) {
        for (i64 each = task; each < all; each += tasks) {
          const i64 head = each / blocks;
          attend(call, {call, head / call.heads, head % call.heads, each % blocks * kBlock},
                 scratch);
        }
      },
      kForwardFloats);
}

// A task takes a key head. If there are too few for the threads, several share its blocks of
// queries.
void prepare_attention_backward(const AttentionArgs& call, Builder& builder) {
  const i64 key_heads = i64{call.batch} * call.key_heads, group = call.heads / call.key_heads;
  const i64 blocks = divide_up(call.queries, kBlock);
  const i64 threads = builder.threads_for(3 * cycles_of(call), key_heads * group * blocks);
  const i64 parts = key_heads % threads == 0 || key_heads >= 4 * threads
                        ? 1
                        : std::min(group * blocks, divide_up(4 * threads, key_heads));
  const i64 key_floats = call.keys * round_up(call.key_size, kLanes);
  const i64 floats =
      round_up(key_floats + call.keys * round_up(call.value_size, kLanes), kCacheLineFloats);
  const SharedScratch shared = builder.shared_scratch(parts > 1 ? key_heads * parts * floats : 0);
  builder.stage(
      key_heads * parts,
      [=](i64 task, float* scratch) {
        const i64 key_head = task / parts;
        float* sums = parts > 1 ? shared.data() + task * floats : scratch + kBackwardFloats;
        fill_run(sums, Vec{}, floats);
        for (i64 each = task % parts; each < group * blocks; each += parts) {
          const i64 head = key_head % call.key_heads * group + each / blocks;
          differentiate(call, {call, key_head / call.key_heads, head, each % blocks * kBlock}, sums,
                        sums + key_floats, scratch);
        }
        if (parts == 1) write_key_gradients(call, key_head, sums, 1, 0);
      },
      kBackwardFloats + (parts > 1 ? 0 : floats));
  if (parts == 1) return;
  builder.stage(key_heads, [=](i64 key_head, float*) {
    write_key_gradients(call, key_head, shared.data() + key_head * parts * floats, parts, floats);
  });
}

}  // namespace ct::cpu
