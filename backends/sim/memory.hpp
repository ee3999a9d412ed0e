// Simulated device memory. Its addresses are unmapped on the host, so only a copy or a kernel's
// load and store can use them. Each allocation has 64 GiB of addresses to itself, all guard zone
// but for its own bytes, so an address names its allocation and a check takes a few instructions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ct::sim {

// Fills with words that are NaN as float or double, and far out of range as an index.
void poison(void* memory, size_t bytes);

class Memory {
 public:
  explicit Memory(uint64_t capacity) : capacity_(capacity) {}
  Memory(const Memory&) = delete;
  ~Memory();

  uint64_t capacity() const { return capacity_; }
  uint64_t free_bytes() const { return capacity_ - used_; }

  // 0 when there is no room.
  uint64_t allocate(uint64_t bytes);
  bool release(uint64_t address);

  // Null unless all of the bytes lie in one allocation.
  char* find(uint64_t address, uint64_t bytes) const {
    const uint64_t slot = slot_of(address);
    if (slot >= slots_.size()) return nullptr;
    const uint64_t offset = address - address_of(slot);
    const Allocation& allocation = slots_[slot];
    const bool inside = offset < allocation.bytes && bytes <= allocation.bytes - offset;
    return inside ? allocation.data + offset : nullptr;
  }

  // Where an address is that `find` refused, such as "at byte 64 of an allocation of 64 bytes".
  std::string locate(uint64_t address) const;

 private:
  struct Allocation {
    char* data = nullptr;
    uint64_t bytes = 0;
  };

  static constexpr uint64_t kBase = uint64_t{1} << 54;
  static constexpr int kSlotBits = 36;
  static constexpr uint64_t kLargest = uint64_t{1} << (kSlotBits - 1);

  static uint64_t slot_of(uint64_t address) { return (address - kBase) >> kSlotBits; }
  // Aligned to the 256 bytes that drivers promise, and no more.
  static uint64_t address_of(uint64_t slot) { return kBase + (slot << kSlotBits) + kLargest - 256; }

  uint64_t capacity_;
  uint64_t used_ = 0;
  std::vector<Allocation> slots_;
  size_t next_slot_ = 0;
};

}  // namespace ct::sim
