// Reads from a real code object what a driver would.
#pragma once

#include <string>

namespace standin {

struct Image {
  enum Kind { unknown, cubin, ptx, amd };

  explicit Image(const void* bytes);

  // -1 if there is no such kernel.
  long parameter_bytes(const std::string& kernel) const;
  int wave_size(const std::string& kernel) const;

  const char* bytes;  // borrowed, as some HIP releases do
  Kind kind = unknown;
  std::string target;    // "sm_75" or "gfx906"
  int least_driver = 0;  // for PTX
};

}  // namespace standin
