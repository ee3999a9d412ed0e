#include "cpu/runtime/memory.hpp"

#include <atomic>
#include <limits>
#include <new>

#include "cpu/builder.hpp"
#include "crosstrain/backend.hpp"
#include "system/system.hpp"

namespace ct::cpu {
namespace {

constexpr u64 kPageBytes = 4096;
constexpr u64 kHugePageBytes = 2 << 20;
constexpr u64 kLeastMappedBytes = 64 << 10;
constexpr std::align_val_t kLineAligned{kCacheLineBytes};

// Arrays that are walked side by side, such as weights and their moments, fight over cache sets and
// confuse the store buffer if they start at the same offset in a page.
u64 next_page_offset() {
  static std::atomic<u64> count{0};
  return count++ * 23 * kCacheLineBytes % kPageBytes;
}

[[noreturn]] void refuse(u64 bytes) {
  throw Error(CT_OUT_OF_MEMORY, "cpu: cannot allocate " + std::to_string(bytes >> 20) + " MiB; " +
                                    std::to_string(available_memory() >> 20) +
                                    " MiB are free. Use a smaller batch or model.");
}

}  // namespace

Block::Block(u64 bytes) : bytes_(bytes) {
  if (bytes > std::numeric_limits<size_t>::max() / 4) refuse(bytes);
  if (bytes < kLeastMappedBytes) {
    // Whole cache lines, so that no two blocks share one.
    start_ = operator new(round_up(bytes + 1, kCacheLineBytes), kLineAligned, std::nothrow);
    if (!start_) refuse(bytes);
    data_ = static_cast<float*>(start_);
    return;
  }
  const u64 offset = next_page_offset();
  const u64 alignment = bytes < kHugePageBytes ? kPageBytes : kHugePageBytes;
  mapped_bytes_ = bytes + offset + alignment - kPageBytes;
  start_ = system::map_pages(mapped_bytes_);
  if (!start_) refuse(bytes);
  const u64 aligned = round_up(reinterpret_cast<uintptr_t>(start_), alignment);
  // Only a hint. Walking down a matrix's columns otherwise misses the TLB on every row.
  if (alignment == kHugePageBytes) {
    system::prefer_huge_pages(reinterpret_cast<void*>(aligned), bytes + offset);
  }
  data_ = reinterpret_cast<float*>(aligned + offset);
}

Block::~Block() {
  if (mapped_bytes_) {
    system::unmap_pages(start_, mapped_bytes_);
  } else {
    operator delete(start_, kLineAligned);
  }
}

void Block::swap(Block& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
}

u64 available_memory() { return system::available_memory(); }

}  // namespace ct::cpu
