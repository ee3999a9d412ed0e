#include "cpu/runtime/schedule.hpp"

namespace ct::cpu {
namespace {

// Enough to even out the load, and few enough for claiming them to cost nothing.
constexpr i64 kMaxJobsPerStage = 32;
// Keeps the search for conflicts linear in the length of the program.
constexpr size_t kMaxStagesPerPhase = 64;

bool conflict(const Stage& first, const Stage& second) {
  for (const Access& a : first.accesses) {
    for (const Access& b : second.accesses) {
      if ((a.is_write || b.is_write) && a.begin < b.end && b.begin < a.end) return true;
    }
  }
  return false;
}

// Collects stages for as long as they can share a phase.
class PhaseDraft {
 public:
  explicit PhaseDraft(int threads) : threads_(threads) {}

  // Single tasks are chained into one job, so they may depend on each other.
  bool accepts(const Stage& stage) const {
    const auto blocks = [&](const Stage* earlier) { return conflict(*earlier, stage); };
    if (std::any_of(spread_.begin(), spread_.end(), blocks)) return false;
    if (is_single(stage)) return true;
    return spread_.size() + chain_.size() < kMaxStagesPerPhase &&
           most_jobs_ + jobs_per_thread(stage) < kMaxJobsPerThread &&
           std::none_of(chain_.begin(), chain_.end(), blocks);
  }

  void add(const Stage& stage) {
    (is_single(stage) ? chain_ : spread_).push_back(&stage);
    if (!is_single(stage)) most_jobs_ += jobs_per_thread(stage);
  }

  Phase finish() const {
    Phase phase;
    const auto give = [&](size_t thread, Job job) {
      if (phase.jobs_by_thread.size() <= thread) phase.jobs_by_thread.resize(thread + 1);
      phase.jobs_by_thread[thread].push_back(std::move(job));
      ++phase.job_count;
    };
    Job chain;
    for (const Stage* stage : chain_) chain.push_back({stage, {0, stage->count}});
    if (!chain.empty()) give(0, std::move(chain));
    for (const Stage* stage : spread_) {
      const i64 threads = std::min<i64>(threads_, stage->count);
      for (i64 thread = 0; thread < threads; ++thread) {
        const Range share = part_of(stage->count, threads, thread);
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
  bool is_single(const Stage& stage) const { return stage.count == 1 || threads_ == 1; }
  i64 jobs_per_thread(const Stage& stage) const {
    return std::min(divide_up(stage.count, threads_), kMaxJobsPerStage);
  }

  int threads_;
  std::vector<const Stage*> chain_;
  std::vector<const Stage*> spread_;
  i64 most_jobs_ = 0;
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
