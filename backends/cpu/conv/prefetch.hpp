// Brings the memory that comes next into the cache in small portions, between stretches of
// arithmetic. The processor's own prefetchers work only while a loop is already waiting for memory.
#pragma once

#include "cpu/rows.hpp"

namespace ct::cpu {

// For a loop that streams through an array.
CT_INLINE void prefetch_ahead(const float* position) {
  constexpr i64 kFloatsAhead = 1536;
  __builtin_prefetch(position + kFloatsAhead, 0, 2);
}

class Prefetcher {
 public:
  explicit Prefetcher(i64 portions) : portions_(std::max<i64>(portions, 1)) {}

  // The stretch of an array that is to it as `part` is to [0, whole). A null array is ignored.
  void add(const float* array, i64 size, Range part, i64 whole) {
    if (!array || part.begin >= whole) return;
    const double scale = static_cast<double>(size) / whole;
    const i64 begin = part.begin * scale;
    const i64 end = std::min(part.end, whole) * scale;
    streams_[count_++] = {array + begin, end - begin,
                          round_up(divide_up(end - begin, portions_), kCacheLineFloats)};
  }

  // The same for an output and all that its epilogue reads.
  void add(const float* output, const Epilogue& epilogue, i64 size, Range part, i64 whole) {
    add(output, size, part, whole);
    if (epilogue.addend != output) add(epilogue.addend, size, part, whole);
    add(epilogue.forward_output, size, part, whole);
  }

  void fetch_portion() {
    for (int i = 0; i < count_; ++i) {
      Stream& stream = streams_[i];
      if (stream.left <= 0) continue;
      prefetch_run(stream.next, stream.portion);
      stream.next += stream.portion;
      stream.left -= stream.portion;
    }
  }

 private:
  struct Stream {
    const float* next;
    i64 left;
    i64 portion;
  };

  i64 portions_;
  Stream streams_[4];
  int count_ = 0;
};

}  // namespace ct::cpu
