// Defines the entry points of a code object. CMake gathers the lines that use these macros into
// kernels/entries.def, for the host. So each use stands on one line, after its namespace has ended.
#pragma once

#include "kernels/parameters.hpp"

using namespace ct;

// It runs the function of the same name in ct::kernels.
#define CT_ENTRY(name, threads, Parameters)                      \
  CT_KERNEL(name, threads, Parameters) {                         \
    ct::kernels::name(p, p.first_block + ct::device::block_x()); \
  }

// A tiled GEMM or convolution. The last arguments are a block's rows, columns and K; a
// thread's rows and columns; and the floats in one load.
#define CT_TILED_ENTRY(name, threads, Parameters, ...)                \
  CT_KERNEL(name, threads, Parameters) {                              \
    ct::kernels::tiled_gemm<ct::kernels::Tile<threads, __VA_ARGS__>>( \
        p, p.first_block + ct::device::block_x());                    \
  }

// The same on matrix cores, with a wave's rows and columns for a thread's, and then the dtype. An
// entry whose name ends in _f16 or _bf16 is absent from the code for a card that lacks them.
#define CT_MATRIX_ENTRY(name, threads, Parameters, ...)                     \
  CT_KERNEL(name, threads, Parameters) {                                    \
    ct::kernels::tiled_gemm<ct::kernels::MatrixTile<threads, __VA_ARGS__>>( \
        p, p.first_block + ct::device::block_x());                          \
  }
