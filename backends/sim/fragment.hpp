// The vendors' own fragments, over simulated instructions. A machine chooses one when it is made.
#pragma once

#include "arithmetic.hpp"
// The fragments use its names.
#include "../../cuda/mma.hpp"
#include "../../hip/wmma_mfma.hpp"
#include "sim/matrix_instructions.hpp"

#define CT_MATRIX_FLOAT16 1
#define CT_MATRIX_BFLOAT16 1

namespace ct::device {

#if CT_WAVE_SIZE == 64
using Fragment = AmdFragment<sim::MfmaInstructions>;
#else
struct Fragment {
  using Element = u16;
  // Room for any of them.
  static constexpr int kK = 16, kLeftWords = 8, kRightWords = 8, kSums = 8, kRowsPerLane = 2;
  static constexpr int kStages = 2;

#define CT_FORWARD(name)                                                     \
  template <class... Arguments>                                              \
  static auto name(Arguments... arguments) {                                 \
    switch (sim::matrix_cores) {                                             \
      case sim::MatrixCores::sm_75:                                          \
        return MmaFragment<sim::MmaInstructions<false>>::name(arguments...); \
      case sim::MatrixCores::gfx11:                                          \
        return AmdFragment<sim::Gfx11Instructions>::name(arguments...);      \
      case sim::MatrixCores::gfx12:                                          \
        return AmdFragment<sim::Gfx12Instructions>::name(arguments...);      \
      default:                                                               \
        return MmaFragment<sim::MmaInstructions<true>>::name(arguments...);  \
    }                                                                        \
  }
  CT_FORWARD(copies_async)
  CT_FORWARD(rows_per_lane)
  CT_FORWARD(slot)
  CT_FORWARD(row)
  CT_FORWARD(column)
  CT_FORWARD(adjacent)
  CT_FORWARD(row_lanes)
  CT_FORWARD(load_left)
  CT_FORWARD(load_right)
  CT_FORWARD(read_left)
  CT_FORWARD(left_of)
  CT_FORWARD(load_chained)
  CT_FORWARD(multiply_add)
#undef CT_FORWARD

  static void copy_async(u16* target, const u16* source, int bytes, Site site = here()) {
    sim::start_copy(target, source, bytes, site);
  }
  static void wait_for_copies(Site site = here()) { sim::wait_for_copies(site); }
};
#endif

}  // namespace ct::device
