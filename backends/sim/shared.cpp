#include "sim/shared.hpp"

#include "sim/memory.hpp"

namespace ct::sim {

SharedInstance::SharedInstance(const void* identity, size_t bytes, size_t alignment)
    : identity(identity), bytes(bytes), storage_(new char[bytes + 2 * alignment]) {
  // Aligned as its type asks and no better, so that a wide access cannot pass by luck.
  const auto address = reinterpret_cast<uintptr_t>(storage_.get());
  data = storage_.get() + (alignment - address) % (2 * alignment);
  poison(data, bytes);
}

int SharedInstance::find_rival(uintptr_t address, size_t size, Access access, int thread,
                               uint64_t phase) {
  histories_.resize(bytes / 4 + 1);
  for (size_t byte = 0; byte < size; byte += 4) {
    History& history = histories_[(address - begin() + byte) / 4];
    if (history.phase != phase) history = {phase};
    if (history.storer >= 0 && history.storer != thread) return history.storer;
    if (access == Access::store) {
      for (const int loader : history.loaders) {
        if (loader >= 0 && loader != thread) return loader;
      }
      history.storer = thread;
    } else if (history.loaders[0] != thread) {
      history.loaders[history.loaders[0] >= 0] = thread;
    }
  }
  return -1;
}

}  // namespace ct::sim
