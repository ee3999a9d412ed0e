// DLPack capsules, opened and made. Streams and devices are Python's business.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace {

// The producer's memory lasts as long as this does.
struct Borrowed {
  nb::ndarray<nb::ro> array;

  nb::tuple describe() const {
    nb::list shape, strides;
    for (size_t axis = 0; axis < array.ndim(); ++axis) {
      shape.append(array.shape(axis));
      strides.append(array.stride(axis));
    }
    const nb::dlpack::dtype type = array.dtype();
    if (type.lanes != 1)
      throw nb::type_error("DLPack: expected single numbers, got vectors. Give them an axis.");
    return nb::make_tuple(reinterpret_cast<uintptr_t>(array.data()), nb::tuple(shape),
                          nb::tuple(strides), type.code, type.bits);
  }
};

}  // namespace

void bind_dlpack(nb::module_& module) {
  nb::class_<Borrowed>(module, "Borrowed")
      .def(nb::init<nb::ndarray<nb::ro>>(), nb::arg().noconvert())
      .def("describe", &Borrowed::describe);
  module.def(
      "capsule",
      [](uintptr_t address, const std::vector<size_t>& shape, const std::vector<int64_t>& strides,
         uint8_t code, uint8_t bits, int device_type, int device_index, nb::handle owner) {
        return nb::ndarray<>(reinterpret_cast<void*>(address), shape.size(), shape.data(), owner,
                             strides.data(), {code, bits, 1}, device_type, device_index);
      },
      nb::rv_policy::reference);
}
