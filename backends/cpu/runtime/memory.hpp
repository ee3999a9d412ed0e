// The host memory behind a CPU device's buffers and scratch.
#pragma once

#include <cstddef>

#include "crosstrain/scalar.hpp"

namespace ct::cpu {

// Uninitialised memory, aligned to a cache line.
class Block {
 public:
  Block() = default;
  explicit Block(u64 bytes);
  Block(Block&& other) noexcept { swap(other); }
  Block& operator=(Block&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Block();

  float* data() const { return data_; }
  u64 bytes() const { return bytes_; }

 private:
  void swap(Block& other) noexcept;

  void* start_ = nullptr;
  size_t mapped_bytes_ = 0;  // zero for memory from malloc
  float* data_ = nullptr;
  u64 bytes_ = 0;
};

u64 available_memory();

}  // namespace ct::cpu
