// A block's shared memory.
#pragma once

#include <memory>
#include <vector>

#include "sim/thread.hpp"

namespace ct::sim {

// One `device::shared<T>()`. Each is a separate host allocation, so that an overrun shows.
class SharedInstance {
 public:
  SharedInstance(const void* identity, size_t bytes, size_t alignment);

  bool holds(uintptr_t address, size_t size) const {
    return address - begin() < bytes && size <= bytes - (address - begin());
  }
  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }

  // Notes an access during `phase`, the time between two barriers. Returns another thread that
  // touched the same bytes in that phase, where either of the two stored; or else -1.
  int find_rival(uintptr_t address, size_t size, Access access, int thread, uint64_t phase);

  const void* identity;
  size_t bytes;
  char* data;

 private:
  struct History {
    uint64_t phase = 0;
    int storer = -1;
    int loaders[2] = {-1, -1};  // of any two, at least one is not the next thread to store
  };

  std::unique_ptr<char[]> storage_;
  std::vector<History> histories_;  // by word
};

}  // namespace ct::sim
