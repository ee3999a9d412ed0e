// Threads walk through a whole run by themselves. A phase ends when its jobs are done, rather than
// when every thread has arrived, and a thread with no jobs left takes over those that others have
// not begun. So a thread that is asleep or has lost its core holds nobody up between jobs.
#include "cpu/runtime/pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "cpu/runtime/processor.hpp"
#include "crosstrain/backend.hpp"
#include "system/system.hpp"

namespace ct::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// How long a waiting thread goes before it takes over jobs, offers its core, and sleeps.
constexpr microseconds kPatience{2};
constexpr microseconds kSpinTime{30};
constexpr microseconds kYieldTime{500};

// Processors fetch lines in pairs.
constexpr int kApart = 2 * kCacheLineBytes;

// A number that only grows, and that threads can wait on.
class Signal {
 public:
  u64 value() const { return value_.load(); }

  void advance_to(u64 value) {
    value_.store(value);
    if (sleepers_.load() == 0) return;
    // A thread between its last check and its sleep holds the mutex.
    mutex_.lock();
    mutex_.unlock();
    changed_.notify_all();
  }

  // Whether the value left `seen` within the time.
  bool spin_past(u64 seen, microseconds limit) const {
    if (value() != seen) return true;
    const auto deadline = Clock::now() + limit;
    do {
      for (int i = 0; i < 16; ++i) {
        relax();
        if (value() != seen) return true;
      }
    } while (Clock::now() < deadline);
    return false;
  }

  void wait_past(u64 seen) {
    if (spin_past(seen, kSpinTime)) return;
    for (const auto deadline = Clock::now() + kYieldTime; Clock::now() < deadline;) {
      std::this_thread::yield();
      if (spin_past(seen, kPatience)) return;
    }
    std::unique_lock<std::mutex> lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, [&] { return value() != seen; });
    --sleepers_;
  }

 private:
  alignas(kApart) std::atomic<u64> value_{0};
  std::atomic<int> sleepers_{0};
  alignas(kApart) std::mutex mutex_;
  std::condition_variable changed_;
};

// Which of one thread's jobs are taken. The owner takes from the front and others from the back, so
// that most jobs stay with the cache that served them last time.
class Claims {
 public:
  // The index of a job that is now the caller's, or -1. A phase that has ended yields none.
  int take(u64 phase, int count, bool from_front) {
    u64 state = state_.load(std::memory_order_relaxed);
    for (;;) {
      if (state >> 16 > phase) return -1;
      const u64 current = state >> 16 == phase ? state : phase << 16;
      const int front = current & 0xff;
      const int back = current >> 8 & 0xff;
      if (front + back >= count) return -1;
      if (state_.compare_exchange_weak(state, current + (from_front ? 1 : 0x100))) {
        return from_front ? front : count - 1 - back;
      }
    }
  }

 private:
  static_assert(kMaxJobsPerThread <= 0xff);
  std::atomic<u64> state_{0};  // the phase's number, jobs taken from the back, and from the front
};

void perform(const Job& job, float* scratch) {
  for (const auto& [stage, tasks] : job) {
    for (i64 task = tasks.begin; task < tasks.end; ++task) stage->task(task, scratch);
  }
}

}  // namespace

class Pool::Crew {
 public:
  const i64 process = system::process_id();

  explicit Crew(int threads) : members_(threads) {
    try {
      system::without_signals([&] {
        for (int number = 1; number < threads; ++number) {
          members_[number].thread = std::thread([this, number] { serve(number); });
        }
      });
    } catch (const std::system_error& error) {
      dismiss();
      throw Error(CT_UNAVAILABLE, "cpu: cannot start " + std::to_string(threads) + " threads (" +
                                      error.what() + "). Set CROSSTRAIN_THREADS lower.");
    }
  }

  ~Crew() { dismiss(); }

  void run(const Schedule& schedule, i64 times, ThreadScratch scratch) {
    // Phases are numbered through the crew's whole life, and an empty one stands between runs.
    const u64 first = phase_.value() + 1;
    const Order order{&schedule, first, first + times * schedule.phases.size(), scratch};
    orders_[(runs_.value() + 1) % 2].write(order);
    phase_.advance_to(first);
    runs_.advance_to(runs_.value() + 1);
    follow(order, 0);
  }

  void forget_schedules() {
    for (const Member& member : members_) {
      while (member.is_reading.load()) std::this_thread::yield();
    }
  }

 private:
  struct Order {
    const Schedule* schedule;
    u64 first_phase;
    u64 end_phase;
    ThreadScratch scratch;
  };

  // A late thread may read one while it is rewritten, and then finds that `runs_` has moved on.
  class PostedOrder {
   public:
    void write(const Order& order) {
      const auto words = bit_cast<Words>(order);
      for (size_t i = 0; i < kWords; ++i) words_[i].store(words.at[i]);
    }
    Order read() const {
      Words words;
      for (size_t i = 0; i < kWords; ++i) words.at[i] = words_[i].load();
      return bit_cast<Order>(words);
    }

   private:
    static constexpr size_t kWords = sizeof(Order) / sizeof(u32);
    struct Words {
      u32 at[kWords];
    };
    std::atomic<u32> words_[kWords] = {};
  };

  struct alignas(kApart) Member {
    Claims claims;
    std::atomic<bool> is_reading{false};
    std::thread thread;
  };

  void serve(int number) {
    const FloatMode mode;
    for (u64 run = 0;;) {
      runs_.wait_past(run);
      run = runs_.value();
      if (is_dismissed_.load()) return;
      members_[number].is_reading.store(true);
      const Order order = orders_[run % 2].read();
      const bool is_current = runs_.value() == run && phase_.value() < order.end_phase;
      if (is_current && number < order.schedule->threads) follow(order, number);
      members_[number].is_reading.store(false);
    }
  }

  void follow(const Order& order, int thread) {
    const std::vector<Phase>& phases = order.schedule->phases;
    float* scratch = order.scratch.first + thread * order.scratch.stride;
    for (u64 number; (number = phase_.value()) < order.end_phase;) {
      const Phase& phase = phases[(number - order.first_phase) % phases.size()];
      const int owners = phase.jobs_by_thread.size();
      if (thread < owners) do_jobs(phase, number, thread, true, scratch);
      if (phase_.spin_past(number, kPatience)) continue;
      for (int step = 1; step <= owners && phase_.value() == number; ++step) {
        do_jobs(phase, number, (thread + step) % owners, false, scratch);
      }
      phase_.wait_past(number);
    }
  }

  void do_jobs(const Phase& phase, u64 number, int owner, bool is_own, float* scratch) {
    const std::vector<Job>& jobs = phase.jobs_by_thread[owner];
    const int count = jobs.size();
    i64 done = 0;
    for (int job;
         done < count && (job = members_[owner].claims.take(number, count, is_own)) >= 0;) {
      perform(jobs[job], scratch);
      ++done;
    }
    if (done == 0) return;
    if (done < phase.job_count) {
      if (jobs_done_.fetch_add(done) + done < phase.job_count) return;
      jobs_done_.store(0, std::memory_order_relaxed);
    }
    phase_.advance_to(number + 1);
  }

  void dismiss() {
    is_dismissed_.store(true);
    runs_.advance_to(runs_.value() + 1);
    for (Member& member : members_) {
      if (member.thread.joinable()) member.thread.join();
    }
  }

  std::vector<Member> members_;
  std::atomic<bool> is_dismissed_{false};
  PostedOrder orders_[2];
  Signal runs_;
  Signal phase_;
  alignas(kApart) std::atomic<i64> jobs_done_{0};
};

Pool::Pool(int threads) : threads_(threads) {}

Pool::~Pool() { living_crew(); }

Pool::Crew* Pool::living_crew() {
  // A forked child has none of the threads, and its locks may be held for ever: abandon it all.
  if (crew_ && crew_->process != system::process_id()) static_cast<void>(crew_.release());
  return crew_.get();
}

void Pool::run(const Schedule& schedule, i64 times, ThreadScratch scratch) {
  if (schedule.phases.empty() || times <= 0) return;
  const FloatMode mode;
  if (schedule.threads > 1) {
    if (!living_crew()) crew_ = std::make_unique<Crew>(threads_);
    return crew_->run(schedule, times, scratch);
  }
  for (i64 time = 0; time < times; ++time) {
    for (const Phase& phase : schedule.phases) {
      for (const Job& job : phase.jobs_by_thread[0]) perform(job, scratch.first);
    }
  }
}

void Pool::forget_schedules() {
  if (Crew* crew = living_crew()) crew->forget_schedules();
}

}  // namespace ct::cpu
