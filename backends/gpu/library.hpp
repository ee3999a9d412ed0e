// A vendor's driver library, opened at run time so that crosstrain loads where there is none.
#pragma once

#include "gpu/card.hpp"

namespace ct::gpu {

// It is never closed: a driver has threads and exit handlers of its own.
class Library {
 public:
  explicit Library(const std::string& path);

  template <class Pointer>
  void find_optional(Pointer& function, const char* symbol) const {
    function = reinterpret_cast<Pointer>(address_of(symbol));
  }

  template <class Pointer>
  void find(Pointer& function, const char* symbol) const {
    find_optional(function, symbol);
    if (!function) refuse("it lacks " + std::string(symbol));
  }

  [[noreturn]] void refuse(const std::string& why_too_old) const;
  // Refuses a forked child, and a second library: two copies of a driver in one process can crash.
  void check_reuse(const std::string& path) const;

 private:
  void* address_of(const char* symbol) const;

  std::string path_;
  void* handle_;
  int64_t process_;
};

// A backend's factory. `Vendor` is made once, from the option "library", and has a `library` and a
// `device_count`. `VendorCard` is made from it and an index.
template <class Vendor, class VendorCard>
struct Factory {
  static int count(Options options) { return vendor(options).device_count; }

  static std::unique_ptr<Device> open(Options options, int index) {
    const Vendor& found = vendor(options);
    if (index < 0 || index >= found.device_count) {
      throw Error(CT_UNAVAILABLE, "there is no device " + std::to_string(index) +
                                      ": the driver sees " + std::to_string(found.device_count) +
                                      ".");
    }
    return open_device(std::make_unique<VendorCard>(found, index), options);
  }

 private:
  static const Vendor& vendor(Options& options) {
    const std::string path = options["library"];
    options.erase("library");
    static const Vendor& once = *new Vendor(path);
    once.library.check_reuse(path);
    return once;
  }
};

}  // namespace ct::gpu
