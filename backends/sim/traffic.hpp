// Counts what a kernel's memory accesses would cost a GPU.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "sim/thread.hpp"

namespace ct::sim {

struct Traffic {
  uint64_t launches = 0;
  uint64_t global_requests = 0;         // loads and stores, one for a whole wave
  uint64_t global_bytes_requested = 0;  // in whole 32-byte sectors, as if there were no cache
  uint64_t global_bytes_used = 0;
  uint64_t shared_requests = 0;
  uint64_t bank_conflicts = 0;  // extra passes over 32 banks of 4 bytes
};

// Lanes run one after another here, so their accesses are put back together: the nth access of
// each lane from one line of source counts as one instruction of the wave.
class WaveLog {
 public:
  void record(Site site, Access access, bool shared, size_t bytes, int lane, uintptr_t address);
  // Called when the wave reaches a barrier or its end.
  void flush(Traffic& traffic);

 private:
  static constexpr int kLanes = 64;
  using Key = std::tuple<int, const char*, Access, bool, size_t>;

  std::map<Key, std::vector<std::vector<uintptr_t>>> addresses_;  // by lane, then in order
};

}  // namespace ct::sim
