// For the pybind11 module that turns an op's arrays into launches of its kernels.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <string>
#include <type_traits>
#include <vector>

#include "crosstrain/scalar.hpp"

namespace ct {

// A dense, row-major array on the device. Only a kernel may follow its pointer.
struct Array {
  u64 address;
  std::vector<i64> shape;
  std::string dtype;  // float32 or int32

  i64 size() const {
    i64 product = 1;
    for (const i64 extent : shape) product *= extent;
    return product;
  }

  float* floats() const { return pointer<float>("float32"); }
  i32* integers() const { return pointer<i32>("int32"); }

 private:
  template <class T>
  T* pointer(const std::string& expected) const {
    if (dtype != expected) {
      throw pybind11::type_error("expected an array of " + expected + ", got " + dtype + ".");
    }
    return reinterpret_cast<T*>(address);
  }
};

// What a planning function returns: one of these, or a list of them.
template <class Parameters>
pybind11::tuple launch(const char* kernel, std::array<i64, 3> blocks, const Parameters& p) {
  static_assert(std::is_trivially_copyable_v<Parameters>);
  return pybind11::make_tuple(kernel, blocks,
                              pybind11::bytes(reinterpret_cast<const char*>(&p), sizeof p));
}

template <class Parameters>
pybind11::tuple launch(const char* kernel, i64 blocks, const Parameters& p) {
  return launch(kernel, std::array<i64, 3>{blocks, 1, 1}, p);
}

}  // namespace ct

template <>
struct pybind11::detail::type_caster<ct::Array> {
  PYBIND11_TYPE_CASTER(ct::Array, const_name("Array"));

  bool load(handle source, bool) {
    if (!hasattr(source, "address")) return false;
    value.address = source.attr("address").cast<ct::u64>();
    value.shape = source.attr("shape").cast<std::vector<ct::i64>>();
    value.dtype = str(source.attr("dtype"));
    return true;
  }
};
