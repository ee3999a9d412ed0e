// backend.h for Python. Nothing here frees itself: a driver must not be called while Python exits.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>
#include <thread>

#include "crosstrain/backend.h"
#include "system/system.hpp"

namespace nb = nanobind;

nb::dict describe_layouts();
void bind_dlpack(nb::module_& module);
void bind_custom_calls(nb::module_& module);

namespace {

using Texts = std::map<std::string, std::string>;

template <ct_status kStatus>
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void check(const ct_backend* backend, ct_status status) {
  if (status == CT_OK) return;
  const char* message = backend->last_error();
  if (status == CT_UNAVAILABLE) throw Failure<CT_UNAVAILABLE>(message);
  if (status == CT_OUT_OF_MEMORY) throw Failure<CT_OUT_OF_MEMORY>(message);
  if (status == CT_INVALID) throw std::invalid_argument(message);
  throw Failure<CT_DEVICE_FAULT>(message);
}

std::vector<ct_option> as_options(const Texts& texts) {
  std::vector<ct_option> options;
  for (const auto& [key, value] : texts) options.push_back({key.c_str(), value.c_str()});
  return options;
}

ct_sink sink_into(Texts& texts) {
  return {[](void* context, const char* key, const char* value) {
            (*static_cast<Texts*>(context))[key] = value;
          },
          &texts};
}

struct Library {
  const ct_backend* backend;

  explicit Library(const std::string& path) {
    void* handle = ct::system::open_library(path);
    void* symbol = handle ? ct::system::find_symbol(handle, "ct_get_backend") : nullptr;
    if (!symbol) throw Failure<CT_UNAVAILABLE>(ct::system::library_error());
    backend = reinterpret_cast<decltype(&ct_get_backend)>(symbol)();
    if (backend->version != CT_INTERFACE_VERSION) {
      throw Failure<CT_UNAVAILABLE>(path + ": expected interface version " +
                                    std::to_string(CT_INTERFACE_VERSION) + ", got " +
                                    std::to_string(backend->version) + ". Reinstall crosstrain.");
    }
  }

  int count_devices(const Texts& texts) const {
    const auto options = as_options(texts);
    int32_t count = 0;
    check(backend, backend->count_devices(options.data(), options.size(), &count));
    return count;
  }
};

// Before 3.14, an exiting Python ends a daemon thread that asks for the GIL by unwinding its stack,
// which aborts the process at the first destructor. So such a thread waits here, as it does since.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

struct Program {
  ct_program* handle;
  size_t calls;
};

struct Device {
  const ct_backend* backend;
  ct_device* handle = nullptr;
  // The garbage collector can release memory from one thread while another runs a program.
  std::mutex mutex;
  int64_t process = ct::system::process_id();

  Device(const Library& library, const Texts& texts, int index) : backend(library.backend) {
    const auto options = as_options(texts);
    check(backend, backend->open(options.data(), options.size(), index, &handle));
  }

  template <class Function, class... Arguments>
  void call(Function ct_backend::* function, Arguments... arguments) {
    if (process != ct::system::process_id()) {
      // The thread that held the mutex at a fork does not exist in the child.
      new (&mutex) std::mutex;
      process = ct::system::process_id();
    }
    const ReleasedGil released;
    const std::lock_guard<std::mutex> lock(mutex);
    check(backend, (backend->*function)(arguments...));
  }
};

void bind_memory(nb::class_<Device>& device) {
  device
      .def("free_memory",
           [](Device& self) {
             uint64_t bytes = 0;
             self.call(&ct_backend::free_memory, self.handle, &bytes);
             return bytes;
           })
      .def("allocate",
           [](Device& self, uint64_t bytes) {
             ct_address address = 0;
             self.call(&ct_backend::allocate, self.handle, bytes, &address);
             return address;
           })
      .def("release",
           [](Device& self, ct_address address) {
             self.call(&ct_backend::release, self.handle, address);
           })
      .def("upload",
           [](Device& self, ct_address target, uintptr_t source, uint64_t bytes) {
             self.call(&ct_backend::upload, self.handle, target,
                       reinterpret_cast<const void*>(source), bytes);
           })
      .def("download", [](Device& self, uintptr_t target, ct_address source, uint64_t bytes) {
        self.call(&ct_backend::download, self.handle, reinterpret_cast<void*>(target), source,
                  bytes);
      });
}

void bind_programs(nb::class_<Device>& device) {
  device
      .def("compile",
           [](Device& self, const std::vector<std::pair<int, nb::bytes>>& packed) {
             std::vector<ct_call> calls;
             for (const auto& [kernel, bytes] : packed) {
               calls.push_back({kernel, static_cast<uint32_t>(bytes.size()), bytes.data()});
             }
             Program program{nullptr, calls.size()};
             self.call(&ct_backend::compile, self.handle, calls.data(), calls.size(),
                       &program.handle);
             return program;
           })
      .def("discard",
           [](Device& self, Program program) { self.call(&ct_backend::discard, program.handle); })
      .def("describe_program",
           [](Device& self, Program program) {
             Texts facts;
             self.call(&ct_backend::describe_program, program.handle, sink_into(facts));
             return facts;
           })
      .def("run", [](Device& self, Program program,
                     int64_t times) { self.call(&ct_backend::run, program.handle, times); })
      .def("time_calls", [](Device& self, Program program) {
        std::vector<double> seconds(program.calls);
        self.call(&ct_backend::time_calls, program.handle, seconds.data());
        return seconds;
      });
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);
  nb::exception<Failure<CT_UNAVAILABLE>>(module, "DeviceUnavailableError", PyExc_RuntimeError);
  nb::exception<Failure<CT_OUT_OF_MEMORY>>(module, "DeviceMemoryError", PyExc_MemoryError);
  nb::exception<Failure<CT_DEVICE_FAULT>>(module, "DeviceFaultError", PyExc_RuntimeError);
  module.def("layouts", &describe_layouts);
  bind_dlpack(module);
  bind_custom_calls(module);

  nb::class_<Library>(module, "Library")
      .def(nb::init<const std::string&>())
      .def("count_devices", &Library::count_devices);
  nb::class_<Program>(module, "Program");

  nb::class_<Device> device(module, "Device");
  device.def(nb::init<const Library&, const Texts&, int>())
      .def("describe",
           [](Device& self) {
             Texts facts;
             self.call(&ct_backend::describe_device, self.handle, sink_into(facts));
             return facts;
           })
      .def("supports",
           [](Device& self, int32_t kernel, int32_t dtype) {
             int32_t answer = 0;
             self.call(&ct_backend::supports, self.handle, kernel, dtype, &answer);
             return answer != 0;
           })
      .def("load_code",
           [](Device& self, const nb::bytes& code) {
             self.call(&ct_backend::load_code, self.handle, code.data(), code.size());
           })
      .def("synchronize", [](Device& self) { self.call(&ct_backend::synchronize, self.handle); })
      .def("close", [](Device& self) { self.backend->close(self.handle); });
  bind_memory(device);
  bind_programs(device);
}
