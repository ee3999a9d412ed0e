#include "gpu/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "gpu/context.hpp"

namespace ct::gpu {

Library::Library(const std::string& path)
    : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)), process_(getpid()) {
  if (!handle_) {
    throw Error(CT_UNAVAILABLE,
                std::string("the driver does not load: ") + dlerror() + ". Reinstall it.");
  }
}

void Library::refuse(const std::string& why_too_old) const {
  throw Error(CT_UNAVAILABLE, path_ + " is too old: " + why_too_old + ". Update the driver.");
}

void Library::check_reuse(const std::string& path) const {
  if (getpid() != process_) throw Error(CT_UNAVAILABLE, kForked);
  if (path != path_) {
    throw Error(CT_UNAVAILABLE, "this process already uses " + path_ + ", so it cannot load " +
                                    path + ". Restart it.");
  }
}

void* Library::address_of(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace ct::gpu
