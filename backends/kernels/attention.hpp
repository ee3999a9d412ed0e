// Flash attention (Dao et al., 2022): softmax(scale · q kᵀ + bias) v, without ever storing a score.
//
// A block owns 64 rows of one head, a wave's share of them in registers, and streams the other side
// through shared memory. Each step is two or three chained GEMMs on fragments:
//
//                    owns     streams   scores        sum
//   forward          q        k, v      q kᵀ          p v, with an online softmax
//   query gradient   q, dy    k, v      q kᵀ, dy vᵀ   ds k
//   key gradient     k, v     q, dy     k qᵀ, v dyᵀ   dsᵀ q
//   value gradient   k        q, dy     k qᵀ          pᵀ dy
//
// The backward pass recomputes p from each query's statistics, and ds = p (dy vᵀ - Σ dy y). Every
// result has one owner, so it needs no atomics and repeats bit for bit.
#pragma once

#include "kernels/groups.hpp"
#include "kernels/matrix/plain_fragment.hpp"

namespace ct::kernels {

// Of one head.
struct HeadRows {
  const Real* values;
  i64 first;
  i64 pitch;
  int count;
  int width;
};

CT_INLINE HeadRows rows_of(const Real* values, const HeadStrides& strides, u32 sample, u32 head,
                           int count, int width) {
  return {values, sample * strides.batch + head * strides.head, strides.step, count, width};
}

// Of an array that is dense: (batch, count, heads, width).
CT_INLINE HeadRows dense_rows(const Real* values, int heads, u32 sample, u32 head, int count,
                              int width) {
  return {values, (i64{sample} * count * heads + head) * width, i64{heads} * width, count, width};
}

template <class Fragment, int kHead, int kMostStreamed>
class AttentionBlock {
 public:
  using Element = typename Fragment::Element;
  using Shape = SharedTile<Element, kHead>;
  static constexpr int kDown = device::kWaveSize / 32, kSums = Fragment::kSums;
  static constexpr int kFitting = 8192 / (kHead * sizeof(Element));
  static constexpr int kStreamed = kFitting < kMostStreamed ? kFitting : kMostStreamed;
  static constexpr int kScores = kStreamed / 16 * kSums, kResults = kHead / 16 * kSums;
  using Scores = float[kDown][kScores];
  static_assert(kDown * kScores <= 32, "a word has a bit for each");

  struct alignas(16) Memory {
    Element tiles[2][Shape::template kElements<kStreamed>];
    device::Float4 statistics[kAttentionRows * 9 / 8];
  };

  Memory& memory = device::shared<Memory>();
  const DType dtype;
  const int first_own;
  float results[kDown][kResults] = {};

  CT_INLINE AttentionBlock(DType dtype, int first_own) : dtype(dtype), first_own(first_own) {}

  // Of a lane's score or result e: its row among the block's, and its column.
  static CT_INLINE int row(int i, int slot) {
    return (u32(device::thread_index()) / device::kWaveSize * kDown + i) * 16 + Fragment::row(slot);
  }
  static CT_INLINE int slot(int e) { return Fragment::slot(e % kSums); }
  static CT_INLINE int column(int e) { return e / kSums * 16 + Fragment::column(e % kSums); }

  template <class Merge>
  static CT_INLINE float across_row(float value, Merge merge) {
    CT_EACH(bit, 6) {
      if (!(Fragment::row_lanes() >> bit & 1)) continue;
      value = merge(value, device::shuffle_xor(value, 1 << bit, device::kWaveSize));
    }
    return value;
  }

  CT_INLINE void stream(int tile, const HeadRows& rows, int first) const {
    constexpr int kRowStep = kAttentionThreads / Shape::kChunks, kLoads = kStreamed / kRowStep;
    const int own = Shape::row_of(device::thread_index());
    const int column = Shape::column_of(device::thread_index());
    Chunk chunks[kLoads] = {};
    CT_EACH(i, kLoads) {
      const int row = first + own + i * kRowStep;
      if (row >= rows.count || column >= rows.width) continue;
      chunks[i] = device::load(reinterpret_cast<const Chunk*>(address(rows, row) + column));
    }
    CT_EACH(i, kLoads) {
      Element* place = memory.tiles[tile] + Shape::offset(own + i * kRowStep, column);
      device::store_shared(reinterpret_cast<Chunk*>(place), chunks[i]);
    }
  }

  // A wave's own rows, as left operands. If they would take too many registers, each step reads
  // them again, from the cache.
  template <int kMostWords>
  class Own {
   public:
    CT_INLINE Own(const HeadRows& rows, int first) : first_(first) {
      if constexpr (kHolds) {
        CT_EACH(step, kSteps) read(rows, held_[step], step * Fragment::kK);
      }
    }

    CT_INLINE void multiply(DType dtype, const HeadRows& rows, Scores& scores,
                            const Element* tile) const {
      const auto step = [&](const Operands& left, int k) {
        CT_EACH(j, kStreamed / 16) {
          const Element* corner = tile + Shape::offset(16 * j, k);
          u32 right[Fragment::kRightWords];
          Fragment::load_right(
              right, [=](int line, int k) { return corner + Shape::offset(line, k); }, true);
          CT_EACH(i, kDown) Fragment::multiply_add(dtype, scores[i] + j * kSums, left[i], right);
        }
      };
      if constexpr (kHolds) {
        CT_EACH(each, kSteps) {
          if (each * Fragment::kK < rows.width) step(held_[each], each * Fragment::kK);
        }
      } else {
        CT_ROLLED for (int k = 0; k < rows.width; k += Fragment::kK) {
          Operands left;
          read(rows, left, k);
          step(left, k);
        }
      }
    }

   private:
    using Operands = u32[kDown][Fragment::kLeftWords];
    static constexpr int kSteps = kHead / Fragment::kK;
    static constexpr bool kHolds = kSteps * kDown * Fragment::kLeftWords <= kMostWords;

    CT_INLINE void read(const HeadRows& rows, Operands& left, int first_k) const {
      const int wave = first_ + u32(device::thread_index()) / device::kWaveSize * kDown * 16;
      CT_EACH(i, kDown) {
        Fragment::read_left(left[i], [&](u32* words, int count, int line, int k) {
          const int row = wave + 16 * i + line;
          Vector<4> loaded{};
          if (row < rows.count && first_k + k < rows.width) {
            const float* at = reinterpret_cast<const float*>(address(rows, row) + first_k + k);
            loaded = count == 4 ? load_vector<4>(at) : Vector<4>{{device::load(at)}};
          }
          CT_EACH(j, count) words[j] = bits_of(loaded[j]);
        });
      }
    }

    const int first_;
    Operands held_[kHolds ? kSteps : 1];
  };

  // results += weights · tile
  CT_INLINE void accumulate(const Scores& weights, const Element* tile, int width) {
    constexpr int kSpan = Fragment::kK > 16 ? Fragment::kK : 16;
    CT_EACH(part, kStreamed / kSpan)
    CT_ROLLED for (int first = 0; first < kSpan; first += Fragment::kK) {
      u32 left[kDown][Fragment::kLeftWords];
      CT_EACH(i, kDown)
      Fragment::left_of(dtype, left[i], weights[i] + part * kSpan / 16 * kSums, first);
      CT_EACH(j, kHead / 16) {
        if (16 * j >= width) continue;
        const Element* corner = tile + Shape::offset(part * kSpan, 16 * j);
        u32 right[Fragment::kRightWords];
        Fragment::load_chained(
            right, [=](int line, int k) { return corner + Shape::offset(first + k, line); });
        CT_EACH(i, kDown) Fragment::multiply_add(dtype, results[i] + j * kSums, left[i], right);
      }
    }
  }

  // `factor(i, slot)` scales a row.
  template <class Factor>
  CT_INLINE void store(const HeadRows& target, Factor factor) const {
    CT_EACH(i, kDown) CT_EACH(pair, kResults / 2) {
      const int e = 2 * pair, own = first_own + row(i, slot(e));
      if (own >= target.count || column(e) >= target.width) continue;
      const float scale = factor(i, slot(e));
      const float low = results[i][e] * scale, high = results[i][e + 1] * scale;
      Element* place = const_cast<Element*>(address(target, own)) + column(e);
      if constexpr (sizeof(Element) == 2) {
        device::store(reinterpret_cast<u32*>(place), device::pack_pair(dtype, low, high));
      } else {
        device::store(reinterpret_cast<u64*>(place), bits_of(low) | u64{bits_of(high)} << 32);
      }
    }
  }

  // Scales the scores and adds the bias. A hidden one becomes -inf. Returns a bit for each that
  // dropout keeps.
  template <bool kOwnsKeys>
  CT_INLINE u32 finish_scores(const AttentionArgs& call, u32 sample, u32 head, int first_streamed,
                              int offset, Scores& scores) const {
    const auto each_place = [&](u32 bit, auto visit) {
      const int e = bit % kScores, own = first_own + row(bit / kScores, slot(e));
      const int other = first_streamed + column(e);
      return visit(kOwnsKeys ? other : own, kOwnsKeys ? own : other);
    };
    const auto element = [&](const MatrixStrides& strides, int query, int key) {
      return sample * strides.outer + head * strides.inner + query * strides.row +
             key * strides.column;
    };
    CT_EACH(i, kDown) CT_EACH(e, kScores) scores[i][e] *= call.scale;
    if (!call.mask && !call.bias) {
      hide_beyond_edges<kOwnsKeys>(call, first_streamed, offset, scores);
    } else {
      // Rotating the scores keeps one copy of this code.
      CT_ROLLED for (u32 bit = 0; bit < kDown * kScores; ++bit) {
        const float score = each_place(bit, [&](int query, int key) {
          bool sees =
              query < call.queries && key < call.keys && !(call.causal && key > query + offset);
          if (sees && call.mask)
            sees = device::load(call.mask + element(call.mask_strides, query, key));
          if (!sees) return -maths::infinity<float>();
          return scores[0][0] +
                 (call.bias ? device::load(call.bias + element(call.bias_strides, query, key))
                            : 0.0f);
        });
        CT_EACH(n, kDown * kScores - 1) {
          scores[n / kScores][n % kScores] = scores[(n + 1) / kScores][(n + 1) % kScores];
        }
        scores[kDown - 1][kScores - 1] = score;
      }
    }
    if (call.dropout == 0.0f) return ~0u;
    const u32 seed = device::load(call.seed), draw = device::load(call.draw);
    const u32 first = call.first_position + (sample * call.heads + head) * call.queries * call.keys;
    u32 kept = 0;
    CT_ROLLED for (u32 bit = 0; bit < kDown * kScores; ++bit) {
      kept |= each_place(bit, [&](u32 query, u32 key) {
        return u32{uniform<float>(seed, first + query * call.keys + key, draw) >= call.dropout}
               << bit;
      });
    }
    return kept;
  }

 private:
  // The edges are the streamed side's end and the causal diagonal. Own rows beyond the end are
  // never stored.
  template <bool kOwnsKeys>
  CT_INLINE void hide_beyond_edges(const AttentionArgs& call, int first_streamed, int offset,
                                   Scores& scores) const {
    const int count = (kOwnsKeys ? call.queries : call.keys) - first_streamed;
    const int diagonal = first_own - first_streamed + (kOwnsKeys ? -offset : offset);
    const bool crosses =
        call.causal && (kOwnsKeys ? diagonal + kAttentionRows > 1 : diagonal < kStreamed - 1);
    if (count >= kStreamed && !crosses) return;
    CT_EACH(i, kDown) CT_EACH(e, kScores) {
      const int edge = diagonal + row(i, slot(e));
      const int begin = kOwnsKeys && crosses ? greater(edge, 0) : 0;
      const int end = !kOwnsKeys && crosses ? lesser(edge + 1, count) : count;
      if (u32(column(e) - begin) >= u32(greater(end - begin, 0)))
        scores[i][e] = -maths::infinity<float>();
    }
  }

  static CT_INLINE const Element* address(const HeadRows& rows, int row) {
    return reinterpret_cast<const Element*>(rows.values) + rows.first + row * rows.pitch;
  }
};

// A block's head, and the arrays of that head.
struct Head {
  const AttentionParameters& p;
  u32 sample;
  u32 number;
  u32 shared;  // among the keys' heads

  CT_INLINE const AttentionArgs& call() const { return device::reread(p).call; }
  CT_INLINE HeadRows queries() const {
    const AttentionArgs& call = this->call();
    return rows_of(call.query, call.query_strides, sample, number, call.queries, call.key_size);
  }
  CT_INLINE HeadRows keys() const {
    const AttentionArgs& call = this->call();
    return rows_of(call.key, call.key_strides, sample, shared, call.keys, call.key_size);
  }
  CT_INLINE HeadRows values() const {
    const AttentionArgs& call = this->call();
    return rows_of(call.value, call.value_strides, sample, shared, call.keys, call.value_size);
  }
  CT_INLINE HeadRows like_output(const Real* array) const {
    const AttentionArgs& call = this->call();
    return dense_rows(array, call.heads, sample, number, call.queries, call.value_size);
  }
  CT_INLINE i64 first_statistic() const {
    const AttentionArgs& call = this->call();
    return (i64{sample} * call.heads + number) * call.queries;
  }
};

CT_INLINE int query_offset(const AttentionArgs& call) {
  return call.query_offset ? device::load(call.query_offset) : 0;
}

CT_INLINE int keys_seen(const AttentionArgs& call, int first_query, int offset) {
  const int queries = lesser(first_query + kAttentionRows, call.queries);
  return call.causal ? lesser(call.keys, queries + offset) : call.keys;
}

// Under a causal mask the last queries take longest, so their blocks come first.
struct QueryBlock {
  Head head;
  int first;
};
CT_INLINE QueryBlock query_block(const AttentionParameters& p, u32 block) {
  const Division tile = divide(block, p.query_tiles), head = divide(tile.quotient, p.heads);
  return {{p, head.quotient, head.remainder, divide(head.remainder, p.group).quotient},
          int(p.query_tiles.value - 1 - tile.remainder) * kAttentionRows};
}

template <class Fragment, int kHead>
CT_INLINE void attention(const AttentionParameters& p, u32 number, DType dtype) {
  using Block = AttentionBlock<Fragment, kHead, 64>;
  constexpr int kDown = Block::kDown, kSlots = Fragment::kRowsPerLane;
  const QueryBlock place = query_block(p, number);
  const Head& head = place.head;
  Block block(dtype, place.first);
  const typename Block::template Own<32> queries(head.queries(), place.first);
  const int offset = query_offset(p.call), end = keys_seen(p.call, place.first, offset);
  const float lowest = -maths::infinity<float>();
  const auto larger = [](float a, float b) { return a > b ? a : b; };

  float tops[kDown][kSlots], sums[kDown][kSlots] = {};
  CT_EACH(i, kDown) CT_EACH(slot, kSlots) tops[i][slot] = lowest;
  CT_ROLLED for (int first = 0; first < end; first += Block::kStreamed) {
    device::barrier();
    block.stream(0, head.keys(), first);
    block.stream(1, head.values(), first);
    device::barrier();
    typename Block::Scores scores = {};
    queries.multiply(dtype, head.queries(), scores, block.memory.tiles[0]);
    const u32 kept = block.template finish_scores<false>(head.call(), head.sample, head.number,
                                                         first, offset, scores);
    CT_EACH(i, kDown) {
      float top[kSlots], decay[kSlots];
      CT_EACH(slot, kSlots) top[slot] = tops[i][slot];
      CT_EACH(e, Block::kScores) top[Block::slot(e)] = larger(scores[i][e], top[Block::slot(e)]);
      CT_EACH(slot, kSlots) {
        const float old = tops[i][slot];
        tops[i][slot] = Block::across_row(top[slot], larger);
        top[slot] = tops[i][slot] == lowest ? 0.0f : tops[i][slot];
        sums[i][slot] *= decay[slot] = natural_exp(old - top[slot]);
      }
      CT_EACH(e, Block::kResults) block.results[i][e] *= decay[Block::slot(e)];
      CT_EACH(e, Block::kScores) {
        const float weight = natural_exp(scores[i][e] - top[Block::slot(e)]);
        sums[i][Block::slot(e)] += weight;
        scores[i][e] = kept >> (i * Block::kScores + e) & 1 ? weight : 0.0f;
      }
    }
    block.accumulate(scores, block.memory.tiles[1], head.call().value_size);
  }

  const AttentionArgs& call = head.call();
  CT_EACH(i, kDown) CT_EACH(slot, kSlots) {
    const float sum = Block::across_row(sums[i][slot], [](float a, float b) { return a + b; });
    sums[i][slot] = sum == 0.0f ? 0.0f : 1.0f / sum;
    const int query = place.first + Block::row(i, slot);
    const bool leads = slot < Fragment::rows_per_lane() && Fragment::column(0) == 0;
    if (!call.statistics || !leads || query >= call.queries) continue;
    float* statistics = call.statistics + 2 * (head.first_statistic() + query);
    device::store(statistics, tops[i][slot] == lowest ? 0.0f : tops[i][slot]);
    device::store(statistics + 1, sums[i][slot]);
  }
  block.store(head.like_output(call.output),
              [&](int i, int slot) { return sums[i][slot] * p.kept_scale; });
}

// One of the three gradients, for a block's rows. `head` is the first of those that it sums over.
template <class Fragment, int kHead, bool kOwnsKeys>
CT_INLINE void attention_gradient(const AttentionParameters& p, Head head, int first_own,
                                  bool is_of_values, DType dtype) {
  using Block = AttentionBlock<Fragment, kHead, 32>;                // it holds two sets of scores
  using Own = typename Block::template Own<kHead == 64 ? 16 : 32>;  // and two of these
  Block block(dtype, first_own);
  const auto gradients = [&] { return head.like_output(head.call().output_gradient); };
  const auto first_rows = [&] { return kOwnsKeys ? head.keys() : head.queries(); };
  const auto second_rows = [&] { return kOwnsKeys ? head.values() : gradients(); };
  const Own own(first_rows(), first_own), own_second(second_rows(), first_own);
  const int offset = query_offset(p.call), thread = device::thread_index();
  const int begin = kOwnsKeys && p.call.causal ? greater(first_own - offset, 0) : 0;
  const int end = kOwnsKeys ? p.call.queries : keys_seen(p.call, first_own, offset);
  const auto statistic = [&](int query) { return block.memory.statistics + query + (query >> 3); };

  CT_ROLLED for (int heads = kOwnsKeys ? p.group.value : 1; heads > 0;
                 --heads, head.number += kOwnsKeys) {
    CT_ROLLED for (int first = begin; first < end; first += Block::kStreamed) {
      device::barrier();
      block.stream(0, kOwnsKeys ? head.queries() : head.keys(), first);
      block.stream(1, kOwnsKeys ? gradients() : head.values(), first);
      if (kOwnsKeys ? thread < Block::kStreamed : first == 0 && thread < kAttentionRows) {
        const int query = lesser((kOwnsKeys ? first : first_own) + thread, head.call().queries - 1);
        store_shared_vector(
            statistic(thread)->lane,
            load_vector<4>(device::reread(p).statistics + 4 * (head.first_statistic() + query)));
      }
      device::barrier();
      typename Block::Scores scores = {}, slopes = {};
      own.multiply(dtype, first_rows(), scores, block.memory.tiles[0]);
      const u32 kept = block.template finish_scores<kOwnsKeys>(head.call(), head.sample,
                                                               head.number, first, offset, scores);
      if (!is_of_values) own_second.multiply(dtype, second_rows(), slopes, block.memory.tiles[1]);
      CT_EACH(i, Block::kDown) CT_EACH(e, Block::kScores) {
        const int query = kOwnsKeys ? Block::column(e) : Block::row(i, Block::slot(e));
        const Vector<4> of_query = load_shared_vector<4>(statistic(query)->lane);
        const float weight = natural_exp(scores[i][e] - of_query[0]) * of_query[1];
        const float keep = kept >> (i * Block::kScores + e) & 1 ? p.kept_scale : 0.0f;
        scores[i][e] = weight * (is_of_values ? keep : slopes[i][e] * keep - of_query[2]);
      }
      block.accumulate(scores, block.memory.tiles[is_of_values],
                       is_of_values ? head.call().value_size : head.call().key_size);
    }
  }
  const AttentionArgs& call = head.call();
  const Real* gradient = is_of_values ? call.value_gradient
                         : kOwnsKeys  ? call.key_gradient
                                      : call.query_gradient;
  block.store(
      dense_rows(gradient, kOwnsKeys ? call.key_heads : call.heads, head.sample,
                 kOwnsKeys ? head.shared : head.number, kOwnsKeys ? call.keys : call.queries,
                 is_of_values ? call.value_size : call.key_size),
      [&](int, int) { return is_of_values ? 1.0f : call.scale; });
}

// The blocks of the keys' and the values' gradients alternate, and those of the queries' follow.
template <class Fragment, int kHead>
CT_INLINE void attention_backward(const AttentionParameters& p, u32 block, DType dtype) {
  if (block >= p.key_blocks) {
    const QueryBlock place = query_block(p, block - p.key_blocks);
    return attention_gradient<Fragment, kHead, false>(p, place.head, place.first, false, dtype);
  }
  const Division tile = divide(block / 2, p.key_tiles), head = divide(tile.quotient, p.key_heads);
  attention_gradient<Fragment, kHead, true>(
      p, {p, head.quotient, head.remainder * p.group.value, head.remainder},
      tile.remainder * kAttentionRows, block % 2, dtype);
}

// Gives each query its statistics and Σ dy y, side by side. A reduction group takes a query.
CT_INLINE void ct_attention_statistics(const AttentionParameters& p, u32 block) {
  const AttentionArgs& call = p.call;
  const Lane lane = lane_of(p.groups, block);
  if (!lane.needed) return;
  float sum = 0.0f;
  CT_ROLLED for (int i = 4 * lane.member; lane.active && i < call.value_size;
                 i += 4 * lane.members) {
    const i64 at = i64{lane.line} * call.value_size + i;
    const auto y = load_real<4>(call.output, call.dtype, at);
    const auto gradient = load_real<4>(call.output_gradient, call.dtype, at);
    CT_EACH(j, 4) sum += y[j] * gradient[j];
  }
  sum = group_sum(p.groups, sum);
  if (!lane.leads()) return;
  const Division head = divide(lane.line, p.heads), query = divide(head.quotient, p.queries);
  const i64 at = Head{p, query.quotient, head.remainder, 0}.first_statistic() + query.remainder;
  const float* saved = call.statistics + 2 * at;
  store_vector(p.statistics + 4 * at,
               Vector<4>{{device::load(saved), device::load(saved + 1), sum}});
}

#define CT_ATTENTION(suffix, Fragment, size, dtype)                                        \
  CT_INLINE void ct_attention_##suffix(const AttentionParameters& p, u32 block) {          \
    attention<Fragment, size>(p, block, dtype);                                            \
  }                                                                                        \
  CT_INLINE void ct_attention_backward_##suffix(const AttentionParameters& p, u32 block) { \
    attention_backward<Fragment, size>(p, block, dtype);                                   \
  }
CT_ATTENTION(64, PlainFragment, 64, DType::float32)
CT_ATTENTION(128, PlainFragment, 128, DType::float32)
#if CT_MATRIX_FLOAT16
CT_ATTENTION(64_f16, device::Fragment, 64, DType::float16)
CT_ATTENTION(128_f16, device::Fragment, 128, DType::float16)
#endif
#if CT_MATRIX_BFLOAT16
CT_ATTENTION(64_bf16, device::Fragment, 64, DType::bfloat16)
CT_ATTENTION(128_bf16, device::Fragment, 128, DType::bfloat16)
#endif
#undef CT_ATTENTION

}  // namespace ct::kernels

CT_ENTRY(ct_attention_statistics, 256, AttentionParameters)
CT_ENTRY(ct_attention_64, 128, AttentionParameters)
CT_ENTRY(ct_attention_128, 128, AttentionParameters)
CT_ENTRY(ct_attention_backward_64, 128, AttentionParameters)
CT_ENTRY(ct_attention_backward_128, 128, AttentionParameters)
#if CT_MATRIX_FLOAT16
CT_ENTRY(ct_attention_64_f16, 128, AttentionParameters)
CT_ENTRY(ct_attention_128_f16, 128, AttentionParameters)
CT_ENTRY(ct_attention_backward_64_f16, 128, AttentionParameters)
CT_ENTRY(ct_attention_backward_128_f16, 128, AttentionParameters)
#endif
#if CT_MATRIX_BFLOAT16
CT_ENTRY(ct_attention_64_bf16, 128, AttentionParameters)
CT_ENTRY(ct_attention_128_bf16, 128, AttentionParameters)
CT_ENTRY(ct_attention_backward_64_bf16, 128, AttentionParameters)
CT_ENTRY(ct_attention_backward_128_bf16, 128, AttentionParameters)
#endif
