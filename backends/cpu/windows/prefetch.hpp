// Brings the memory that comes next into the cache in small portions, between stretches of
// arithmetic. The processor's own prefetchers work only while a loop is already waiting for memory.
#pragma once

#include "cpu/builder.hpp"

namespace ct::cpu {

class Prefetcher {
 public:
  explicit Prefetcher(i64 portions) : portions_(portions) {}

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
    add(epilogue.gate, size, part, whole);
  }

  void fetch_portion() {
    for (int i = 0; i < count_; ++i) {
      Stream& stream = streams_[i];
      const i64 floats = std::min(stream.portion, stream.left);
      for (i64 at = 0; at < floats; at += kCacheLineFloats)
        __builtin_prefetch(stream.next + at, 0, 2);
      stream.next += floats;
      stream.left -= floats;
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
