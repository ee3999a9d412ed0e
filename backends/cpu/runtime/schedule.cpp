#include "cpu/runtime/schedule.hpp"

#include <map>

namespace ct::cpu {
namespace {

// Enough to even out the load, and few enough for claiming them to cost nothing.
constexpr i64 kMaxJobsPerStage = 32;
constexpr i64 kSeveralThreads = -1;

// Which thread uses each stretch of memory. Stretches that overlap are merged, which can only
// make the answer more cautious.
class Users {
 public:
  bool include_other_than(i64 thread, const Access& access) const {
    for (auto it = by_end_.upper_bound(access.begin); overlaps(it, access); ++it) {
      if (thread == kSeveralThreads || it->second.thread != thread) return true;
    }
    return false;
  }

  void add(i64 thread, const Access& access) {
    Use use{access.begin, thread};
    u64 end = access.end;
    for (auto it = by_end_.upper_bound(access.begin); overlaps(it, access);
         it = by_end_.erase(it)) {
      use = {std::min(use.begin, it->second.begin),
             it->second.thread == use.thread ? use.thread : kSeveralThreads};
      end = std::max(end, it->first);
    }
    by_end_[end] = use;
  }

 private:
  struct Use {
    u64 begin;
    i64 thread;
  };
  using Uses = std::map<u64, Use>;

  bool overlaps(Uses::const_iterator it, const Access& access) const {
    return it != by_end_.end() && it->second.begin < access.end;
  }

  Uses by_end_;
};

// Collects stages for as long as they can share a phase. Those with at most one task for each
// thread are chained: all the t-th tasks form one job, so they may depend on each other. The tasks
// of a longer stage are spread over many jobs, and may depend on nothing in the phase.
class PhaseDraft {
 public:
  explicit PhaseDraft(int threads) : threads_(threads) {}

  bool accepts(const Stage& stage) const {
    if (threads_ == 1) return true;
    if (!is_chained(stage) && most_jobs_ + jobs_per_thread(stage) > kMaxJobsPerThread) return false;
    return std::none_of(stage.accesses.begin(), stage.accesses.end(),
                        [&](const TaskAccess& access) {
                          const i64 thread = thread_of(stage, access);
                          return writers_.include_other_than(thread, access) ||
                                 (access.is_write && readers_.include_other_than(thread, access));
                        });
  }

  void add(const Stage& stage) {
    if (threads_ == 1) return chains_[0].push_back({&stage, {0, stage.count}});
    for (const TaskAccess& access : stage.accesses) {
      (access.is_write ? writers_ : readers_).add(thread_of(stage, access), access);
    }
    if (is_chained(stage)) {
      for (i64 task = 0; task < stage.count; ++task) {
        chains_[task].push_back({&stage, {task, task + 1}});
      }
    } else {
      spread_.push_back(&stage);
      most_jobs_ += jobs_per_thread(stage);
    }
  }

  Phase finish() const {
    Phase phase;
    const auto give = [&](size_t thread, Job job) {
      if (phase.jobs_by_thread.size() <= thread) phase.jobs_by_thread.resize(thread + 1);
      phase.jobs_by_thread[thread].push_back(std::move(job));
      ++phase.job_count;
    };
    for (const auto& [thread, chain] : chains_) give(thread, chain);
    for (const Stage* stage : spread_) {
      for (i64 thread = 0; thread < threads_; ++thread) {
        const Range share = part_of(stage->count, threads_, thread);
        const i64 jobs = std::min(share.size(), kMaxJobsPerStage);
        for (i64 job = 0; job < jobs; ++job) {
          const Range tasks = part_of(share.size(), jobs, job);
          give(thread, {{stage, {share.begin + tasks.begin, share.begin + tasks.end}}});
        }
      }
    }
    return phase;
  }

 private:
  bool is_chained(const Stage& stage) const { return stage.count <= threads_; }
  i64 thread_of(const Stage& stage, const TaskAccess& access) const {
    if (stage.count == 1) return 0;
    return is_chained(stage) && access.task != kEveryTask ? access.task : kSeveralThreads;
  }
  i64 jobs_per_thread(const Stage& stage) const {
    return std::min(divide_up(stage.count, threads_), kMaxJobsPerStage);
  }

  int threads_;
  Users readers_;
  Users writers_;
  std::map<i64, Job> chains_;
  std::vector<const Stage*> spread_;
  i64 most_jobs_ = 1;  // a chain
};

}  // namespace

Schedule make_schedule(const Stage* first, const Stage* last, int threads) {
  Schedule schedule;
  while (first != last) {
    PhaseDraft draft(threads);
    for (; first != last && draft.accepts(*first); ++first) draft.add(*first);
    const Phase& phase = schedule.phases.emplace_back(draft.finish());
    schedule.threads = std::max<int>(schedule.threads, phase.jobs_by_thread.size());
  }
  return schedule;
}

}  // namespace ct::cpu
