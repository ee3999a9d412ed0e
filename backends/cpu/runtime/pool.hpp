// The threads that run schedules. The calling thread is number 0.
#pragma once

#include <memory>

#include "cpu/runtime/schedule.hpp"

namespace ct::cpu {

// Thread t's scratch memory starts at first + t · stride.
struct ThreadScratch {
  float* first;
  i64 stride;
};

class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();

  void run(const Schedule& schedule, i64 times, ThreadScratch scratch);

  // A slow thread can still be reading a schedule after its run. This waits until none is.
  void forget_schedules();

 private:
  class Crew;
  Crew* living_crew();

  int threads_;
  std::unique_ptr<Crew> crew_;  // started by the first run that needs it
};

}  // namespace ct::cpu
