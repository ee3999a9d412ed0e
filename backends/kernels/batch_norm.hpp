// Batch normalisation of x (rows, channels). A reduction group walks down one split of the rows for
// a vector of channels; NormStage says which part of the work a launch does.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/groups.hpp"

namespace ct::kernels {

template <int kWidth>
class NormWalk {
 public:
  const Lane lane;
  const u32 channel;

  CT_INLINE NormWalk(const BatchNormParameters& p, u32 block)
      : lane(lane_of(p.groups, block)), channel(lane.column * kWidth), p_(p) {}

  CT_INLINE Vector<kWidth> of_channel(const float* values) const {
    return lane.active ? load_vector<kWidth>(values + channel) : Vector<kWidth>{};
  }

  CT_INLINE DType dtype() const { return dtype_at<kWidth>(p_.norm.dtype); }
  CT_INLINE Vector<kWidth> read(const Real* array, i64 offset,
                                device::Site site = device::here()) const {
    return load_real<kWidth>(array, dtype(), offset, site);
  }

  CT_INLINE float rows_in(u32 split) const {
    return float(lesser(p_.norm.rows - split * p_.split_rows, p_.split_rows));
  }

  // Calls `visit(offset)` for this thread's rows.
  template <class Visit>
  CT_INLINE void each_row(Visit visit) const {
    const i64 begin = lane.line * p_.split_rows, channels = p_.norm.channels;
    const i64 end = lane.active ? lesser(begin + p_.split_rows, p_.norm.rows) * channels : 0;
    for (i64 offset = (begin + lane.member) * channels + channel; offset < end;
         offset += lane.members * channels) {
      visit(offset);
    }
  }

  // Calls `visit(split, first, second)` with the two statistics of each of this thread's splits.
  template <class Visit>
  CT_INLINE void each_split(Visit visit) const {
    for (int split = lane.member; lane.active && split < p_.splits; split += lane.members) {
      visit(split, load_vector<kWidth>(partial(split, 0)), load_vector<kWidth>(partial(split, 1)));
    }
  }

  CT_INLINE void save_split(const Vector<kWidth>& first, const Vector<kWidth>& second) const {
    if (!lane.leads()) return;
    store_vector(partial(lane.line, 0), first);
    store_vector(partial(lane.line, 1), second);
  }

 private:
  CT_INLINE float* partial(u32 split, int which) const {
    return p_.partial + (2 * split + which) * p_.norm.channels + channel;
  }

  const BatchNormParameters& p_;
};

// A mean and the sum of squared distances from it, in one pass. Distances are first taken from the
// thread's first value, so that they stay small however large the mean is.
template <int kWidth>
class Moments {
 public:
  Vector<kWidth> mean{};
  Vector<kWidth> squares{};

  // Adds `count` values, given by their mean and squares.
  CT_INLINE void add(float count, const Vector<kWidth>& value, const Vector<kWidth>& own_squares) {
    CT_EACH(i, kWidth) {
      first_[i] = count_ == 0.0f ? value[i] : first_[i];
      const float distance = value[i] - first_[i];
      distances_[i] += count * distance;
      squares[i] += count * distance * distance + own_squares[i];
    }
    count_ += count;
  }

  // Gives every member the moments of the group's `total` values.
  CT_INLINE void combine(const ReductionGroups& groups, float total) {
    const float share = count_ > 0.0f ? 1.0f / count_ : 0.0f, weight = count_ / total;
    Vector<kWidth> own;
    CT_EACH(i, kWidth) {
      own[i] = first_[i] + distances_[i] * share;
      squares[i] = maths::maximum(squares[i] - distances_[i] * distances_[i] * share, 0.0f);
      mean[i] = own[i] * weight;
    }
    mean = group_sum(groups, mean);
    CT_EACH(i, kWidth) squares[i] += count_ * (own[i] - mean[i]) * (own[i] - mean[i]);
    squares = group_sum(groups, squares);
  }

 private:
  float count_ = 0.0f;
  Vector<kWidth> first_{};
  Vector<kWidth> distances_{};
};

CT_INLINE float inverse_deviation(float variance, float epsilon) {
  return 1.0f / Lanes<float>::sqrt(variance + epsilon);
}

template <int kWidth>
CT_INLINE void batch_norm(const BatchNormParameters& p, u32 block) {
  using Values = Vector<kWidth>;
  const BatchNormArgs& norm = p.norm;
  const NormWalk<kWidth> walk(p, block);
  if (!walk.lane.needed) return;

  Values mean, variance;
  if (p.stage == NormStage::apply) {
    mean = walk.of_channel(norm.mean);
    variance = walk.of_channel(norm.variance);
  } else {
    // Means are relative to row 0 until the end, so that merging them rounds small numbers.
    const Values pivot = walk.lane.active ? walk.read(norm.x, walk.channel) : Values{};
    Moments<kWidth> moments;
    if (p.stage == NormStage::merge) {
      walk.each_split([&](int split, const Values& split_mean, const Values& squares) {
        moments.add(walk.rows_in(split), split_mean, squares);
      });
    } else {
      walk.each_row([&](i64 offset) {
        Values x = walk.read(norm.x, offset);
        CT_EACH(i, kWidth) x[i] -= pivot[i];
        moments.add(1.0f, x, {});
      });
    }
    const bool partial = p.stage == NormStage::measure;
    const float rows = partial ? walk.rows_in(walk.lane.line) : float(norm.rows);
    moments.combine(p.groups, rows);
    if (partial) return walk.save_split(moments.mean, moments.squares);
    CT_EACH(i, kWidth) {
      mean[i] = pivot[i] + moments.mean[i];
      variance[i] = moments.squares[i] / rows;
    }
    if (walk.lane.leads()) {
      store_vector(norm.mean + walk.channel, mean);
      store_vector(norm.variance + walk.channel, variance);
    }
    if (p.stage == NormStage::merge) return;
  }

  Values factor = walk.of_channel(norm.scale);
  const Values shift = walk.of_channel(norm.shift);
  CT_EACH(i, kWidth) factor[i] *= inverse_deviation(variance[i], norm.epsilon);
  walk.each_row([&](i64 offset) {
    Values x = walk.read(norm.x, offset);
    CT_EACH(i, kWidth) x[i] = (x[i] - mean[i]) * factor[i] + shift[i];
    finish(norm.epilogue, norm.y, walk.dtype(), offset, walk.channel, x);
  });
}
CT_ANY_WIDTH(ct_batch_norm, BatchNormParameters, batch_norm)

template <int kWidth>
CT_INLINE void batch_norm_backward(const BatchNormParameters& p, u32 block) {
  using Values = Vector<kWidth>;
  const BatchNormArgs& norm = p.norm;
  const NormWalk<kWidth> walk(p, block);
  if (!walk.lane.needed) return;
  const Values mean = walk.of_channel(norm.mean);
  Values inverse = walk.of_channel(norm.variance);
  CT_EACH(i, kWidth) inverse[i] = inverse_deviation(inverse[i], norm.epsilon);

  Values shift_gradient{}, scale_gradient{};
  if (p.stage == NormStage::apply) {
    shift_gradient = walk.of_channel(norm.shift_gradient);
    scale_gradient = walk.of_channel(norm.scale_gradient);
  } else {
    if (p.stage == NormStage::merge) {
      walk.each_split([&](int, const Values& shift_part, const Values& scale_part) {
        shift_gradient += shift_part;
        scale_gradient += scale_part;
      });
    } else {
      walk.each_row([&](i64 offset) {
        const Values x = walk.read(norm.x, offset), g = walk.read(norm.y, offset);
        shift_gradient += g;
        CT_EACH(i, kWidth) scale_gradient[i] += g[i] * ((x[i] - mean[i]) * inverse[i]);
      });
    }
    shift_gradient = group_sum(p.groups, shift_gradient);
    scale_gradient = group_sum(p.groups, scale_gradient);
    if (p.stage == NormStage::measure) return walk.save_split(shift_gradient, scale_gradient);
    if (walk.lane.leads()) {
      store_vector(norm.shift_gradient + walk.channel, shift_gradient);
      store_vector(norm.scale_gradient + walk.channel, scale_gradient);
    }
    if (p.stage == NormStage::merge) return;
  }

  const float share = 1.0f / float(norm.rows);
  Values factor = walk.of_channel(norm.scale), level, slope;
  CT_EACH(i, kWidth) {
    factor[i] *= inverse[i];
    level[i] = shift_gradient[i] * share;
    slope[i] = scale_gradient[i] * share * inverse[i];
  }
  walk.each_row([&](i64 offset) {
    const Values x = walk.read(norm.x, offset);
    Values g = walk.read(norm.y, offset);
    CT_EACH(i, kWidth) g[i] = (g[i] - level[i] - (x[i] - mean[i]) * slope[i]) * factor[i];
    finish(norm.epilogue, norm.x_gradient, walk.dtype(), offset, walk.channel, g);
  });
}
CT_ANY_WIDTH(ct_batch_norm_backward, BatchNormParameters, batch_norm_backward)

}  // namespace ct::kernels

CT_ENTRY(ct_batch_norm, 256, BatchNormParameters)
CT_ENTRY(ct_batch_norm_x8, 256, BatchNormParameters)
CT_ENTRY(ct_batch_norm_backward, 256, BatchNormParameters)
CT_ENTRY(ct_batch_norm_backward_x8, 256, BatchNormParameters)
