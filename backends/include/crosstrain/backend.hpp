// Lets a backend implement backend.h as two C++ classes that throw.
#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "crosstrain/backend.h"
#include "crosstrain/kernels.hpp"

namespace ct {

// CMake gathers calls.def from arguments.def.
enum class Kernel : i32 {
#define CT_CALL(name, ...) name,
#include "crosstrain/calls.def"
#undef CT_CALL
};

using Options = std::map<std::string, std::string>;
using Facts = std::map<std::string, std::string>;

struct Error : std::runtime_error {
  Error(ct_status status, const std::string& message)
      : std::runtime_error(message), status(status) {}
  ct_status status;
};

template <class Arguments>
Arguments arguments_of(const ct_call& call) {
  if (call.size != sizeof(Arguments)) {
    throw Error(CT_INVALID, "kernel " + std::to_string(call.kernel) + ": expected " +
                                std::to_string(sizeof(Arguments)) + " bytes of arguments, got " +
                                std::to_string(call.size) + ". Reinstall crosstrain.");
  }
  Arguments arguments;
  std::memcpy(&arguments, call.arguments, sizeof arguments);
  return arguments;
}

class Program {
 public:
  virtual ~Program() = default;
  virtual void run(int64_t times) = 0;
  virtual void time_calls(double* seconds) = 0;
  // "variant.N" names how call N runs; a GPU adds "launches" and "replay".
  virtual Facts describe() = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  // At least "name" and "architecture". "host_memory" is "1" where kernels can use host pointers.
  virtual Facts describe() = 0;
  virtual bool supports(Kernel kernel, DType dtype) = 0;
  virtual void load_code(const void* code, size_t size) = 0;
  virtual uint64_t free_memory() = 0;
  virtual ct_address allocate(uint64_t bytes) = 0;
  virtual void release(ct_address address) = 0;
  virtual void upload(ct_address target, const void* source, uint64_t bytes) = 0;
  virtual void download(void* target, ct_address source, uint64_t bytes) = 0;
  virtual std::unique_ptr<Program> compile(const std::vector<ct_call>& calls) = 0;
  virtual void synchronize() = 0;
};

// `Factory` has static `int count(const Options&)` and `unique_ptr<Device> open(options, index)`.
template <class Factory>
class BackendTable {
 public:
  static const ct_backend* get() {
    static const ct_backend table = make();
    return &table;
  }

 private:
  static std::string& message() {
    thread_local std::string text;
    return text;
  }

  template <class Body>
  static ct_status guarded(Body&& body) {
    try {
      body();
      return CT_OK;
    } catch (const Error& error) {
      message() = error.what();
      return error.status;
    } catch (const std::bad_alloc&) {
      message() = "the host is out of memory";
      return CT_OUT_OF_MEMORY;
    } catch (const std::exception& error) {
      message() = error.what();
      return CT_DEVICE_FAULT;
    }
  }

  static Device* from(ct_device* device) { return reinterpret_cast<Device*>(device); }
  static Program* from(ct_program* program) { return reinterpret_cast<Program*>(program); }

  static Options collect(const ct_option* options, size_t count) {
    Options collected;
    for (size_t i = 0; i < count; ++i) collected[options[i].key] = options[i].value;
    return collected;
  }

  static void pour(const Facts& facts, ct_sink sink) {
    for (const auto& [key, value] : facts) sink.put(sink.context, key.c_str(), value.c_str());
  }

  static ct_backend make() {
    ct_backend table{};
    table.version = CT_INTERFACE_VERSION;
    table.last_error = [] { return message().c_str(); };
    table.count_devices = [](const ct_option* options, size_t count, int32_t* devices) {
      return guarded([&] { *devices = Factory::count(collect(options, count)); });
    };
    table.open = [](const ct_option* options, size_t count, int32_t index, ct_device** device) {
      return guarded([&] {
        std::unique_ptr<Device> opened = Factory::open(collect(options, count), index);
        *device = reinterpret_cast<ct_device*>(opened.release());
      });
    };
    table.close = [](ct_device* device) { delete from(device); };
    table.describe_device = [](ct_device* device, ct_sink sink) {
      return guarded([&] { pour(from(device)->describe(), sink); });
    };
    table.supports = [](ct_device* device, int32_t kernel, int32_t dtype, int32_t* answer) {
      return guarded([&] { *answer = from(device)->supports(Kernel{kernel}, DType{dtype}); });
    };
    table.load_code = [](ct_device* device, const void* code, size_t size) {
      return guarded([&] { from(device)->load_code(code, size); });
    };
    table.free_memory = [](ct_device* device, uint64_t* bytes) {
      return guarded([&] { *bytes = from(device)->free_memory(); });
    };
    table.allocate = [](ct_device* device, uint64_t bytes, ct_address* address) {
      return guarded([&] { *address = from(device)->allocate(bytes); });
    };
    table.release = [](ct_device* device, ct_address address) {
      return guarded([&] { from(device)->release(address); });
    };
    table.upload = [](ct_device* device, ct_address target, const void* source, uint64_t bytes) {
      return guarded([&] { from(device)->upload(target, source, bytes); });
    };
    table.download = [](ct_device* device, void* target, ct_address source, uint64_t bytes) {
      return guarded([&] { from(device)->download(target, source, bytes); });
    };
    table.compile = [](ct_device* device, const ct_call* calls, size_t count, ct_program** out) {
      return guarded([&] {
        std::unique_ptr<Program> program = from(device)->compile({calls, calls + count});
        *out = reinterpret_cast<ct_program*>(program.release());
      });
    };
    table.discard = [](ct_program* program) { return guarded([&] { delete from(program); }); };
    table.describe_program = [](ct_program* program, ct_sink sink) {
      return guarded([&] { pour(from(program)->describe(), sink); });
    };
    table.run = [](ct_program* program, int64_t times) {
      return guarded([&] { from(program)->run(times); });
    };
    table.time_calls = [](ct_program* program, double* seconds) {
      return guarded([&] { from(program)->time_calls(seconds); });
    };
    table.synchronize = [](ct_device* device) {
      return guarded([&] { from(device)->synchronize(); });
    };
    return table;
  }
};

}  // namespace ct
