// Lays a program's stages out in phases. The jobs of a phase are independent of one another, and a
// phase starts when the one before it has ended.
#pragma once

#include <vector>

#include "cpu/builder.hpp"

namespace ct::cpu {

constexpr i64 kEveryTask = -1;

struct TaskAccess : Access {
  i64 task;
};

struct Stage {
  i64 count;
  Task task;
  std::vector<TaskAccess> accesses;
};

struct TaskRun {
  const Stage* stage;
  Range tasks;
};

// What a thread claims at once, and does in order.
using Job = std::vector<TaskRun>;

constexpr int kMaxJobsPerThread = 255;

struct Phase {
  std::vector<std::vector<Job>> jobs_by_thread;
  i64 job_count = 0;
};

struct Schedule {
  std::vector<Phase> phases;
  int threads = 1;  // how many of them have jobs
};

// The schedule points into the stages.
Schedule make_schedule(const Stage* first, const Stage* last, int threads);

}  // namespace ct::cpu
