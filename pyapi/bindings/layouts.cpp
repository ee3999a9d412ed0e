// Describes the kernels and their argument structs to Python, by name.
#include <nanobind/nanobind.h>

#include <type_traits>

#include "crosstrain/backend.hpp"

namespace nb = nanobind;

namespace {

using namespace ct;

// The code of Python's `struct` module for a number; null for any other type.
template <class T>
const char* scalar_code() {
  if constexpr (std::is_same_v<T, float>) return "f";
  if constexpr (std::is_same_v<T, i64>) return "q";
  if constexpr (std::is_same_v<T, i32>) return "i";
  if constexpr (std::is_same_v<T, u32>) return "I";
  if constexpr (std::is_same_v<T, u8>) return "B";
  return nullptr;
}

// Collects one struct's fields as name -> (type, offset, array length or 0).
template <class Struct>
struct Fields {
  Struct instance{};
  nb::dict by_name;

  template <class T>
  void add(const char* name, const char* type, const T& field, int length) {
    const char* code = scalar_code<T>();
    const auto offset =
        reinterpret_cast<const char*>(&field) - reinterpret_cast<const char*>(&instance);
    by_name[name] = nb::make_tuple(code ? code : type, offset, length);
  }
};

struct Description {
  nb::dict limits, enums, structs, kernels;

  // Lets a struct's braces in arguments.def serve as the body of a lambda.
  template <class Struct>
  struct Recorder {
    Description& description;
    const char* name;

    template <class Body>
    void operator<<(Body body) {
      Fields<Struct> fields;
      body(fields);
      description.structs[name] = nb::make_tuple(sizeof(Struct), fields.by_name);
    }
  };

  Description() {
#define CT_LIMIT(name, value) limits[#name] = value
#define CT_ENUM(Name, ...) enums[#Name] = nb::str(#__VA_ARGS__).attr("split")(", ")
#define CT_STRUCT(Name) Recorder<Name>{*this, #Name} << [](Fields<Name>& fields)
#define CT_FIELD(Type, name) fields.add(#name, #Type, fields.instance.name, 0)
#define CT_ARRAY(Type, name, count) fields.add(#name, #Type, fields.instance.name[0], count)
#define CT_CALL(name, Arguments, writes, updates) \
  kernels[#name] = nb::make_tuple(static_cast<int>(Kernel::name), #Arguments, writes, updates);
#include "crosstrain/arguments.def"
  }
};

}  // namespace

nb::dict describe_layouts() {
  const Description description;

  nb::list element_ops;
  element_ops.append("constant");
  element_ops.append("position");
  static_assert(static_cast<int>(ElementOp::position) == 1);
  nb::dict operand_counts;
#define CT_ELEMENT_OP(name, operands, ...) \
  element_ops.append(#name);               \
  operand_counts[#name] = operands;
#include "crosstrain/element_ops.def"
  description.enums["ElementOp"] = element_ops;

  nb::dict layouts;
  layouts["limits"] = description.limits;
  layouts["enums"] = description.enums;
  layouts["structs"] = description.structs;
  layouts["kernels"] = description.kernels;
  layouts["operand_counts"] = operand_counts;
  return layouts;
}
