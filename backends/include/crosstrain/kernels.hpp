// The kernels that every backend runs, and their argument structs. This is their only definition:
// Python reads names, numbers and layouts from the built module.
#pragma once

#include "crosstrain/scalar.hpp"

// clang-format off
#define CT_KERNELS(X)                        \
  X(gemm, GemmArgs)                          \
  X(conv, ConvArgs)                          \
  X(conv_backward_data, ConvArgs)            \
  X(conv_backward_weights, ConvArgs)         \
  X(pool, PoolArgs)                          \
  X(pool_backward, PoolArgs)                 \
  X(batch_norm, BatchNormArgs)               \
  X(batch_norm_backward, BatchNormArgs)      \
  X(layer_norm, RowArgs)                     \
  X(layer_norm_backward, RowArgs)            \
  X(softmax, RowArgs)                        \
  X(softmax_backward, RowArgs)               \
  X(cross_entropy, CrossEntropyArgs)         \
  X(reduce, ReduceArgs)                      \
  X(elementwise, ElementwiseArgs)            \
  X(gather, IndexArgs)                       \
  X(scatter_add, IndexArgs)                  \
  X(update, UpdateArgs)                      \
  X(load_batch, BatchArgs)                   \
  X(store_batch, BatchArgs)                  \
  X(tally, TallyArgs)
// clang-format on

namespace ct {

enum class Kernel : i32 {
#define CT_KERNEL_NAME(name, Arguments) name,
  CT_KERNELS(CT_KERNEL_NAME)
#undef CT_KERNEL_NAME
};

enum class ElementOp : i32 {
  constant,  // the instruction's immediate bits
  position,  // the element's row-major position in the iteration shape, as an int32
#define CT_ELEMENT_OP(name, ...) name,
#include "crosstrain/element_ops.def"
#undef CT_ELEMENT_OP
};

#define CT_LIMIT(name, value) constexpr int name = value
#define CT_ENUM(Name, ...) enum class Name : i32 { __VA_ARGS__ }
#define CT_STRUCT(Name) struct Name
#define CT_FIELD(Type, name) Type name
#define CT_ARRAY(Type, name, count) Type name[count]
#include "crosstrain/arguments.def"
#undef CT_LIMIT
#undef CT_ENUM
#undef CT_STRUCT
#undef CT_FIELD
#undef CT_ARRAY

}  // namespace ct
