// For kernels in which a reduction group takes a row. Their later passes find the row in cache.
#pragma once

#include "kernels/groups.hpp"
#include "kernels/real.hpp"

namespace ct::kernels {

template <int kWidth>
class RowWalk {
 public:
  const Lane lane;
  const i64 start;
  const DType dtype;

  CT_INLINE RowWalk(const ReductionGroups& groups, u32 block, i64 columns, DType dtype)
      : lane(lane_of(groups, block)),
        start(lane.line * columns),
        dtype(dtype_at<kWidth>(dtype)),
        columns_(lane.active ? u32(columns) : 0) {}

  // Calls `visit(column)` for this thread's vectors.
  template <class Visit>
  CT_INLINE void each(Visit visit) const {
    CT_ROLLED for (u32 column = lane.member * kWidth; column < columns_;
                   column += lane.members * kWidth) {
      visit(column);
    }
  }

  CT_INLINE Vector<kWidth> read(const Real* array, u32 column,
                                device::Site site = device::here()) const {
    return load_real<kWidth>(array, dtype, start + column, site);
  }
  CT_INLINE void write(Real* array, u32 column, const Vector<kWidth>& vector) const {
    store_real(array, dtype, start + column, vector);
  }

  // Calls `visit(value)` for this thread's elements.
  template <class Visit>
  CT_INLINE void scan(const Real* array, Visit visit) const {
    each([&](u32 column) {
      const Vector<kWidth> vector = read(array, column);
      CT_EACH(i, kWidth) visit(vector[i]);
    });
  }

 private:
  const u32 columns_;
};

}  // namespace ct::kernels
