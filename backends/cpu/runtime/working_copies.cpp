#include "cpu/runtime/working_copies.hpp"

namespace ct::cpu {

std::shared_ptr<WorkingCopy>& WorkingCopies::join(const void* array, size_t call,
                                                  const Footprint& rest) {
  Entry& entry = copies_[array];
  entry.rest_by_call[call] = rest;
  return entry.copy;
}

bool WorkingCopies::is_private(const Entry& entry, const std::vector<Stage>& stages,
                               const std::vector<size_t>& call_starts) {
  Footprint originals;
  entry.copy->declare_originals(originals);
  const auto touch_originals = [&](const auto& accesses) {
    for (const Access& access : accesses) {
      for (const Access& original : originals.accesses()) {
        if (access.begin < original.end && original.begin < access.end) return true;
      }
    }
    return false;
  };
  for (size_t call = 0; call + 1 < call_starts.size(); ++call) {
    if (const auto joined = entry.rest_by_call.find(call); joined != entry.rest_by_call.end()) {
      if (touch_originals(joined->second.accesses())) return false;
      continue;
    }
    for (size_t stage = call_starts[call]; stage < call_starts[call + 1]; ++stage) {
      if (touch_originals(stages[stage].accesses)) return false;
    }
  }
  return true;
}

i64 WorkingCopies::settle(const std::vector<Stage>& stages, const std::vector<size_t>& call_starts,
                          int threads) {
  i64 floats = 0;
  for (auto it = copies_.begin(); it != copies_.end();) {
    Entry& entry = it->second;
    if (entry.copy->floats() == 0 || !is_private(entry, stages, call_starts)) {
      it = copies_.erase(it);
      continue;
    }
    entry.offset = floats;
    floats += round_up(entry.copy->floats(), kCacheLineFloats);
    ++it;
  }
  fill_ = moving_stage(&WorkingCopy::fill, threads);
  write_back_ = moving_stage(&WorkingCopy::write_back, threads);
  fill_schedule_ = make_schedule(&fill_, &fill_ + 1, threads);
  write_back_schedule_ = make_schedule(&write_back_, &write_back_ + 1, threads);
  return floats;
}

Stage WorkingCopies::moving_stage(void (WorkingCopy::*move)(i64, i64) const, int threads) const {
  const auto task = [this, move, threads](i64 part, float*) {
    for (const auto& [array, entry] : copies_) {
      if (entry.copy->memory) (*entry.copy.*move)(threads, part);
    }
  };
  return {threads, task, {}};
}

bool WorkingCopies::run(Pool& pool, const Schedule& schedule, i64 times, ThreadScratch scratch,
                        float* memory) {
  bool has_copy = false;
  for (auto& [array, entry] : copies_) {
    if (!entry.copy->repays()) continue;
    entry.copy->memory = memory + entry.offset;
    has_copy = true;
  }
  if (has_copy) pool.run(fill_schedule_, 1, scratch);
  pool.run(schedule, times, scratch);
  if (has_copy) pool.run(write_back_schedule_, 1, scratch);
  for (auto& [array, entry] : copies_) entry.copy->memory = nullptr;
  return has_copy;
}

}  // namespace ct::cpu
