// The kernels' argument structs, from arguments.def and element_ops.def.
#pragma once

#include "crosstrain/scalar.hpp"

namespace ct {

// Only a dtype tells how far apart Reals lie, so 16-bit code never does arithmetic on these
// pointers.
using Real = float;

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
#define CT_CALL(...)
#include "crosstrain/arguments.def"
#undef CT_LIMIT
#undef CT_ENUM
#undef CT_STRUCT
#undef CT_FIELD
#undef CT_ARRAY
#undef CT_CALL

}  // namespace ct
