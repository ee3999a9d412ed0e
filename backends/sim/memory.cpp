#include "sim/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace ct::sim {

void poison(void* memory, size_t bytes) {
  constexpr uint32_t kWord = 0x7ffadead;
  char* begin = static_cast<char*>(memory);
  size_t done = std::min(bytes, sizeof kWord);
  std::memcpy(begin, &kWord, done);
  while (done < bytes) {
    const size_t part = std::min({done, bytes - done, size_t{16384}});
    std::memcpy(begin + done, begin, part);
    done += part;
  }
}

Memory::~Memory() {
  for (const Allocation& allocation : slots_) std::free(allocation.data);
}

uint64_t Memory::allocate(uint64_t bytes) {
  constexpr size_t kSlots = 1 << 18;
  if (bytes > free_bytes() || bytes > kLargest) return 0;
  // Slots are taken in rotation, so that a released address stays invalid for a long time.
  for (size_t tried = 0; tried < kSlots; ++tried) {
    const size_t slot = next_slot_++ % kSlots;
    if (slot == slots_.size()) slots_.emplace_back();
    if (slots_[slot].data) continue;
    char* data = static_cast<char*>(std::malloc(bytes));
    if (!data) return 0;
    poison(data, bytes);
    slots_[slot] = {data, bytes};
    used_ += bytes;
    return address_of(slot);
  }
  return 0;
}

bool Memory::release(uint64_t address) {
  if (!find(address, 1) || address != address_of(slot_of(address))) return false;
  Allocation& allocation = slots_[slot_of(address)];
  std::free(allocation.data);
  used_ -= allocation.bytes;
  allocation = {};
  return true;
}

std::string Memory::locate(uint64_t address) const {
  const uint64_t slot = slot_of(address);
  if (address < 4096) return "at a null pointer";
  if (slot >= slots_.size()) return "outside device memory";
  if (!slots_[slot].data) return "in released memory";
  return "at byte " + std::to_string(static_cast<int64_t>(address - address_of(slot))) +
         " of an allocation of " + std::to_string(slots_[slot].bytes) + " bytes";
}

}  // namespace ct::sim
