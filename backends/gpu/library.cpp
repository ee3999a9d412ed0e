#include "gpu/library.hpp"

#include "gpu/context.hpp"
#include "system/system.hpp"

namespace ct::gpu {

Library::Library(const std::string& path)
    : path_(path), handle_(system::open_library(path)), process_(system::process_id()) {
  if (!handle_) {
    throw Error(CT_UNAVAILABLE,
                "the driver does not load: " + system::library_error() + ". Reinstall it.");
  }
}

void Library::refuse(const std::string& why_too_old) const {
  throw Error(CT_UNAVAILABLE, path_ + " is too old: " + why_too_old + ". Update the driver.");
}

void Library::check_reuse(const std::string& path) const {
  if (system::process_id() != process_) throw Error(CT_UNAVAILABLE, kForked);
  if (path != path_) {
    throw Error(CT_UNAVAILABLE, "this process already uses " + path_ + ", so it cannot load " +
                                    path + ". Restart it.");
  }
}

void* Library::address_of(const char* symbol) const { return system::find_symbol(handle_, symbol); }

}  // namespace ct::gpu
