#include "sim/traffic.hpp"

#include <algorithm>

namespace ct::sim {
namespace {

constexpr size_t kSectorBytes = 32;
constexpr size_t kBanks = 32;

void keep_distinct(std::vector<uintptr_t>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

void count_global(std::vector<uintptr_t>& addresses, size_t bytes, Traffic& traffic) {
  keep_distinct(addresses);
  traffic.global_bytes_used += addresses.size() * bytes;
  for (uintptr_t& address : addresses) address /= kSectorBytes;
  keep_distinct(addresses);
  traffic.global_bytes_requested += addresses.size() * kSectorBytes;
}

// Lanes that want the same word share a pass. An aligned wide access covers neighbouring banks, so
// its first word stands for all of it.
void count_conflicts(std::vector<uintptr_t>& addresses, Traffic& traffic) {
  for (uintptr_t& address : addresses) address /= 4;
  keep_distinct(addresses);
  int passes[kBanks] = {};
  for (const uintptr_t word : addresses) ++passes[word % kBanks];
  traffic.bank_conflicts += std::max(*std::max_element(passes, passes + kBanks) - 1, 0);
}

}  // namespace

void WaveLog::record(Site site, Access access, bool shared, size_t bytes, int lane,
                     uintptr_t address) {
  auto& lanes = addresses_[{site.line, site.file, access, shared, bytes}];
  lanes.resize(kLanes);
  lanes[lane].push_back(address);
}

void WaveLog::flush(Traffic& traffic) {
  std::vector<uintptr_t> together;
  for (auto& [key, lanes] : addresses_) {
    const auto [line, file, access, shared, bytes] = key;
    size_t instructions = 0;
    for (const auto& lane : lanes) instructions = std::max(instructions, lane.size());
    (shared ? traffic.shared_requests : traffic.global_requests) += instructions;
    // Shared memory serves 128 bytes at a time: 32 lanes of words, or 8 lanes of four words.
    const int group = shared ? kBanks * 4 / std::max<size_t>(bytes, 4) : kLanes;
    for (size_t nth = 0; nth < instructions; ++nth) {
      for (int first = 0; first < kLanes; first += group) {
        together.clear();
        for (int lane = first; lane < first + group; ++lane) {
          if (nth < lanes[lane].size()) together.push_back(lanes[lane][nth]);
        }
        shared ? count_conflicts(together, traffic) : count_global(together, bytes, traffic);
      }
    }
    for (auto& lane : lanes) lane.clear();
  }
}

}  // namespace ct::sim
