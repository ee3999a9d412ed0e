// Says which kernels to launch for given arrays. It runs when a step is planned, not on each step.
#include "crosstrain/launch.hpp"
#include "parameters.hpp"

using ct::Array;

PYBIND11_MODULE(_launches, module) {
  module.def("forward", [](const Array& x, const Array& frequency, const Array& y) {
    const ct::i64 channels = frequency.size(), rows = x.size() / channels;
    return ct::launch("snake_forward", (x.size() + kThreads - 1) / kThreads,
                      Forward{x.floats(), frequency.floats(), y.floats(), rows, channels});
  });
  module.def("backward", [](const Array& gradient, const Array& /* y */, const Array& x,
                            const Array& frequency, const Array& x_gradient,
                            const Array& frequency_gradient) {
    const ct::i64 channels = frequency.size(), rows = x.size() / channels;
    return ct::launch("snake_backward", channels,
                      Backward{gradient.floats(), x.floats(), frequency.floats(),
                               x_gradient.floats(), frequency_gradient.floats(), rows, channels});
  });
}
