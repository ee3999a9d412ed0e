// Decides which of a program's working copies may be made, and makes them around a run.
#pragma once

#include <map>
#include <memory>

#include "cpu/runtime/pool.hpp"
#include "cpu/working_copy.hpp"

namespace ct::cpu {

class WorkingCopies {
 public:
  WorkingCopies() = default;
  WorkingCopies(const WorkingCopies&) = delete;  // its stages point to it

  // See Builder::working_copy.
  std::shared_ptr<WorkingCopy>& join(const void* array, size_t call, const Footprint& rest);

  // Drops each copy whose originals some call would still use. Returns the floats that the others
  // need. Call i made the stages from call_starts[i] to call_starts[i + 1].
  i64 settle(const std::vector<Stage>& stages, const std::vector<size_t>& call_starts, int threads);

  bool is_empty() const { return copies_.empty(); }

  // Runs on every copy that repays it, and returns whether there was one.
  bool run(Pool& pool, const Schedule& schedule, i64 times, ThreadScratch scratch, float* memory);

 private:
  struct Entry {
    std::shared_ptr<WorkingCopy> copy;
    std::map<size_t, Footprint> rest_by_call;
    i64 offset;
  };

  static bool is_private(const Entry& entry, const std::vector<Stage>& stages,
                         const std::vector<size_t>& call_starts);
  Stage moving_stage(void (WorkingCopy::*move)(i64, i64) const, int threads) const;

  std::map<const void*, Entry> copies_;
  Stage fill_, write_back_;
  Schedule fill_schedule_, write_back_schedule_;
};

}  // namespace ct::cpu
