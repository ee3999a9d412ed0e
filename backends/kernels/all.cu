// The one translation unit of a code object.
#include "device.hpp"
// The device header comes first, because it defines CT_INLINE.
#include "kernels/batch_norm.hpp"
#include "kernels/cross_entropy.hpp"
#include "kernels/depthwise.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/moves.hpp"
#include "kernels/pool.hpp"
#include "kernels/products/conv.hpp"
#include "kernels/products/gemm.hpp"
#include "kernels/products/sum_splits.hpp"
#include "kernels/reduce.hpp"
#include "kernels/rows.hpp"
#include "kernels/transpose.hpp"
#include "kernels/updates.hpp"

#define CT_PRODUCT(name, threads, Parameters, ...)                 \
  CT_KERNEL(name, threads, ct::Parameters) {                       \
    ct::kernels::product<ct::kernels::Tile<threads, __VA_ARGS__>>( \
        p, p.first_block + ct::device::block_x());                 \
  }
#define CT_ENTRY(name, threads, Parameters)                      \
  CT_KERNEL(name, threads, ct::Parameters) {                     \
    ct::kernels::name(p, p.first_block + ct::device::block_x()); \
  }
#include "kernels/entries.def"
#undef CT_ENTRY
