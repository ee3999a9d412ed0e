#include "cpu/runtime/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "cpu/builder.hpp"
#include "crosstrain/backend.hpp"

namespace ct::cpu {
namespace {

constexpr u64 kPageBytes = 4096;
constexpr u64 kHugePageBytes = 2 << 20;
constexpr u64 kLeastMappedBytes = 64 << 10;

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
    if (posix_memalign(&start_, kCacheLineBytes, round_up(bytes + 1, kCacheLineBytes))) {
      refuse(bytes);
    }
    data_ = static_cast<float*>(start_);
    return;
  }
  const u64 offset = next_page_offset();
  const u64 alignment = bytes < kHugePageBytes ? kPageBytes : kHugePageBytes;
  mapped_bytes_ = bytes + offset + alignment - kPageBytes;
  start_ = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start_ == MAP_FAILED) refuse(bytes);
  const u64 aligned = round_up(reinterpret_cast<uintptr_t>(start_), alignment);
#ifdef MADV_HUGEPAGE
  // Only a hint. Walking down a matrix's columns otherwise misses the TLB on every row.
  if (alignment == kHugePageBytes)
    madvise(reinterpret_cast<void*>(aligned), bytes + offset, MADV_HUGEPAGE);
#endif
  data_ = reinterpret_cast<float*>(aligned + offset);
}

Block::~Block() {
  if (mapped_bytes_) {
    munmap(start_, mapped_bytes_);
  } else {
    std::free(start_);
  }
}

void Block::swap(Block& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
}

u64 available_memory() {
  std::ifstream facts("/proc/meminfo");
  std::string name;
  for (u64 kibibytes; facts >> name >> kibibytes; facts.ignore(80, '\n')) {
    if (name == "MemAvailable:") return kibibytes << 10;
  }
  return static_cast<u64>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2;
}

}  // namespace ct::cpu
