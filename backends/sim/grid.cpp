// Blocks run one at a time. Within a block, one wave runs all the way to the next barrier before
// another starts, and within a wave one lane runs all the way to the next shuffle: the schedule
// under which a missing barrier does most harm. A thread takes a fibre only for as long as it
// lives, so a kernel without barriers or shuffles runs on one stack and never switches.
#include "sim/grid.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "sim/fibre.hpp"
#include "sim/shared.hpp"

namespace ct::sim {

Running running;
MatrixCores matrix_cores;

namespace {

constexpr size_t kSharedLimit = 48 << 10;

const Kernel* last_kernel;

// Visits 0 to count - 1 in an order that `random` picks: forwards, backwards or in strides.
class Tour {
 public:
  Tour() = default;
  Tour(uint64_t count, uint64_t random) : count_(count), left_(count) {
    const uint64_t kind = random % 4;
    step_ = kind == 0 ? 1 : kind == 1 ? count - 1 : (random >> 8) % count;
    while (std::gcd(step_, count) != 1) ++step_;
    at_ = kind == 0 ? count - 1 : kind == 1 ? 0 : (random >> 32) % count;
  }

  bool done() const { return left_ == 0; }
  uint64_t next() {
    --left_;
    at_ += step_;
    if (at_ >= count_) at_ -= count_;
    return at_;
  }

 private:
  uint64_t count_ = 0, left_ = 0, step_ = 0, at_ = 0;
};

struct Stop {
  enum Kind { end, barrier, shuffle } kind;
  Site site;

  bool operator!=(const Stop& other) const {
    return kind != other.kind || site.line != other.site.line;
  }
};

struct PendingCopy {
  void* target;
  char bytes[16];
};

struct Thread {
  std::vector<PendingCopy> copies;
  Fibre* fibre = nullptr;
  float offered[2];  // a lane may reach the next shuffle before its partner has read this one
};

std::string name_of(Site site) {
  const char* slash = std::strrchr(site.file, '/');
  return std::string(slash ? slash + 1 : site.file) + ":" + std::to_string(site.line);
}

std::string name_of(const Stop& stop) {
  if (stop.kind == Stop::end) return "the kernel's end";
  return (stop.kind == Stop::barrier ? "the barrier at " : "the shuffle at ") + name_of(stop.site);
}

// Fibres outlive a launch, because making them costs more than most launches do.
struct FibrePool {
  std::vector<std::unique_ptr<Fibre>> all;
  std::vector<Fibre*> idle;
};

class Scheduler;
Scheduler* scheduler;

class Scheduler {
 public:
  Scheduler(const Grid& grid, FibrePool& pool)
      : grid_(grid), pool_(pool), random_(grid.seed), threads_(grid.kernel->threads) {
    while (pool.all.size() < threads_.size()) {
      pool.all.push_back(std::make_unique<Fibre>([] {
        for (;;) scheduler->run_thread();
      }));
      pool.idle.push_back(pool.all.back().get());
    }
    blocks_ = Tour(uint64_t{grid.blocks[0]} * grid.blocks[1] * grid.blocks[2], next_random());
  }

  std::string run() {
    running = {};
    matrix_cores = grid_.matrix_cores;
    start_block();
    running.thread = wave_begin_ + lanes_.next();
    host_.switch_to(take_fibre());
    if (!fault_.empty()) pool_ = {};  // its fibres stopped in mid-kernel
    return fault_;
  }

  void wait(Stop stop) {
    Fibre& own = *threads_[running.thread].fibre;
    advance(stop);
    Fibre& next = take_fibre();
    if (&next != &own) own.switch_to(next);
  }

  float shuffle_xor(float value, int mask, int width, Site site) {
    const int partner = running.thread ^ mask;
    if (mask < 0 || mask >= width || width > grid_.wave_size || (width & (width - 1)) ||
        partner >= wave_begin_ + wave_lanes_) {
      fail([&] {
        return name_of(site) + ": a shuffle with mask " + std::to_string(mask) + " and width " +
               std::to_string(width) + " in a wave of " + std::to_string(wave_lanes_) + " lanes";
      });
    }
    const int turn = shuffles_ % 2;
    threads_[running.thread].offered[turn] = value;
    wait({Stop::shuffle, site});
    return threads_[partner].offered[turn];
  }

  const Offer* exchange(const Offer& own, Site site) {
    if (wave_lanes_ != grid_.wave_size) refuse("a matrix instruction needs a whole wave", site);
    Offer* offers = offers_[shuffles_ % 2];
    offers[running.thread - wave_begin_] = own;
    wait({Stop::shuffle, site});
    return offers;
  }

  void start_copy(void* target, const void* source, size_t bytes, Site site) {
    const auto from = reinterpret_cast<uintptr_t>(source);
    PendingCopy copy{target, {}};
    if (bytes > 0 && from % sizeof copy.bytes) refuse("an asynchronous copy is misaligned", site);
    if (bytes == sizeof copy.bytes) {
      std::memcpy(copy.bytes, resolve(from, bytes, Space::global, Access::load, site), bytes);
    }
    for (size_t i = 0; i < bytes % sizeof copy.bytes; i += 2) {
      std::memcpy(copy.bytes + i, resolve(from + i, 2, Space::global, Access::load, site), 2);
    }
    poison(target_of(copy, site), sizeof copy.bytes);
    threads_[running.thread].copies.push_back(copy);
  }

  void wait_for_copies(Site site) {
    std::vector<PendingCopy>& copies = threads_[running.thread].copies;
    for (const PendingCopy& copy : copies)
      std::memcpy(target_of(copy, site), copy.bytes, sizeof copy.bytes);
    copies.clear();
  }

  [[noreturn]] void refuse(const char* reason, Site site) {
    fail([&] { return name_of(site) + ": " + reason; });
  }

  void* shared_instance(const void* identity, size_t bytes, size_t alignment) {
    size_t total = bytes;
    for (const SharedInstance& instance : shared_) {
      if (instance.identity == identity) return instance.data;
      total += instance.bytes;
    }
    if (total > kSharedLimit) {
      fail([&] { return std::to_string(total) + " bytes of shared memory exceed 48 KiB"; });
    }
    const SharedInstance& added = shared_.emplace_back(identity, bytes, alignment);
    // The inline check sees only where an access starts, so the last part is left to the full one.
    const uintptr_t end = (added.begin() + bytes) / 16 * 16;
    if (!grid_.traffic && end > added.begin() + running.unchecked_bytes) {
      running.unchecked_begin = added.begin();
      running.unchecked_bytes = end - added.begin();
    }
    return added.data;
  }

  void* resolve(uintptr_t address, size_t bytes, Space space, Access access, Site site) {
    char* global = space == Space::global ? grid_.memory->find(address, bytes) : nullptr;
    if (global && !(address & (bytes - 1)) && !grid_.traffic) return global;
    return resolve_rare(address, bytes, space, access, site);
  }

 private:
  void* target_of(const PendingCopy& copy, Site site) {
    return resolve(reinterpret_cast<uintptr_t>(copy.target), sizeof copy.bytes, Space::shared,
                   Access::store, site);
  }

  __attribute__((noinline)) void* resolve_rare(uintptr_t address, size_t bytes, Space space,
                                               Access access, Site site) {
    const auto attempt = [&] {
      return name_of(site) + (access == Access::load ? ": a load of " : ": a store of ") +
             std::to_string(bytes) + " bytes ";
    };
    if (address & (bytes - 1)) fail([&] { return attempt() + "is misaligned"; });
    const int lane = running.thread - wave_begin_;
    if (char* global = grid_.memory->find(address, bytes)) {
      if (space != Space::global)
        fail([&] { return attempt() + "takes global memory for shared"; });
      log_.record(site, access, false, bytes, lane, address);
      return global;
    }
    void* pointer = reinterpret_cast<void*>(address);
    for (SharedInstance& instance : shared_) {
      if (!instance.holds(address, bytes)) continue;
      if (space != Space::shared)
        fail([&] { return attempt() + "takes shared memory for global"; });
      if (!grid_.traffic) return pointer;
      log_.record(site, access, true, bytes, lane, address);
      const int rival = instance.find_rival(address, bytes, access, running.thread, phase_);
      if (rival < 0) return pointer;
      fail([&] {
        return attempt() + "in shared memory races with thread " + std::to_string(rival);
      });
    }
    fail([&] { return attempt() + locate(address); });
  }

  std::string locate(uintptr_t address) const {
    for (const SharedInstance& instance : shared_) {
      const auto offset = static_cast<int64_t>(address - instance.begin());
      if (std::abs(offset) > static_cast<int64_t>(2 * kSharedLimit)) continue;
      return "at byte " + std::to_string(offset) + " of " + std::to_string(instance.bytes) +
             " bytes of shared memory";
    }
    return grid_.memory->locate(address);
  }

  // Takes a function, so that no string is left alive on the stack that it abandons.
  template <class Describe>
  [[noreturn]] __attribute__((noinline, cold)) void fail(Describe describe) {
    fault_ = std::string(grid_.kernel->name) + ", block (" + std::to_string(running.block[0]) +
             ", " + std::to_string(running.block[1]) + ", " + std::to_string(running.block[2]) +
             "), thread " + std::to_string(running.thread) + ": " + describe();
    threads_[running.thread].fibre->switch_to(host_);
    __builtin_trap();
  }

  void run_thread() {
    grid_.kernel->body(grid_.parameters);
    Thread& finished = threads_[running.thread];
    if (!finished.copies.empty())
      fail([] { return "it ends without waiting for its asynchronous copies"; });
    const bool more = advance({Stop::end, {}});
    Fibre& own = *finished.fibre;
    finished.fibre = nullptr;
    pool_.idle.push_back(&own);
    Fibre& next = more ? take_fibre() : host_;
    if (&next != &own) own.switch_to(next);  // it may resume under another scheduler
  }

  Fibre& take_fibre() {
    Fibre*& fibre = threads_[running.thread].fibre;
    if (!fibre) {
      fibre = pool_.idle.back();
      pool_.idle.pop_back();
    }
    return *fibre;
  }

  // Moves `running` on from a thread that has stopped. False when the grid is done.
  bool advance(const Stop& stop) {
    agree(wave_stop_, stop);
    if (lanes_.done() && !finish_wave(stop)) return false;
    running.thread = wave_begin_ + lanes_.next();
    return true;
  }

  void agree(std::optional<Stop>& expected, const Stop& stop) {
    if (!expected) {
      expected = stop;
    } else if (*expected != stop) {
      fail([&] {
        return "threads diverge: it reached " + name_of(stop) + ", and another " +
               name_of(*expected);
      });
    }
  }

  __attribute__((noinline)) bool finish_wave(const Stop& stop) {
    if (stop.kind == Stop::shuffle) {
      ++shuffles_;
      start_lanes();
      return true;
    }
    agree(block_stop_, stop);
    if (grid_.traffic) log_.flush(*grid_.traffic);
    if (!waves_.done()) {
      start_wave();
    } else if (stop.kind == Stop::barrier) {
      start_phase();
    } else if (!blocks_.done()) {
      start_block();
    } else {
      return false;
    }
    return true;
  }

  void start_block() {
    const uint64_t block = blocks_.next();
    running.block[0] = block % grid_.blocks[0];
    running.block[1] = block / grid_.blocks[0] % grid_.blocks[1];
    running.block[2] = block / grid_.blocks[0] / grid_.blocks[1];
    for (SharedInstance& instance : shared_) poison(instance.data, instance.bytes);
    start_phase();
  }

  void start_phase() {
    ++phase_;
    block_stop_.reset();
    waves_ = Tour((grid_.kernel->threads + grid_.wave_size - 1) / grid_.wave_size, next_random());
    start_wave();
  }

  void start_wave() {
    wave_begin_ = waves_.next() * grid_.wave_size;
    wave_lanes_ = std::min(grid_.wave_size, grid_.kernel->threads - wave_begin_);
    start_lanes();
  }

  void start_lanes() {
    wave_stop_.reset();
    lanes_ = Tour(wave_lanes_, next_random());
  }

  uint64_t next_random() {
    random_ = (random_ + 1) * 0x9e3779b97f4a7c15;
    return random_ ^= random_ >> 29;
  }

  const Grid grid_;
  FibrePool& pool_;
  uint64_t random_;
  std::vector<Thread> threads_;
  Fibre host_;
  Tour blocks_, waves_, lanes_;
  int wave_begin_ = 0, wave_lanes_ = 0;
  std::optional<Stop> wave_stop_, block_stop_;
  uint64_t phase_ = 0, shuffles_ = 0;
  std::vector<SharedInstance> shared_;
  Offer offers_[2][64];  // as in Thread
  WaveLog log_;
  std::string fault_;
};

}  // namespace

Kernel::Kernel(const char* name, int threads, size_t parameter_bytes, void (*body)(const void*))
    : name(name),
      threads(threads),
      parameter_bytes(parameter_bytes),
      body(body),
      previous(last_kernel) {
  last_kernel = this;
}

const Kernel* Kernel::find(const char* name) {
  const Kernel* kernel = last_kernel;
  while (kernel && std::strcmp(kernel->name, name) != 0) kernel = kernel->previous;
  return kernel;
}

std::string run_grid(const Grid& grid) {
  static FibrePool& pool = *new FibrePool;  // another thread may still be running at exit
  const auto owned = std::make_unique<Scheduler>(grid, pool);
  scheduler = owned.get();
  return scheduler->run();
}

std::mutex& grid_mutex() {
  static std::mutex mutex;
  return mutex;
}

void* shared_instance(const void* identity, size_t bytes, size_t alignment) {
  return scheduler->shared_instance(identity, bytes, alignment);
}

void barrier(Site site) { scheduler->wait({Stop::barrier, site}); }

float shuffle_xor(float value, int mask, int width, Site site) {
  return scheduler->shuffle_xor(value, mask, width, site);
}

const Offer* exchange(const Offer& own, Site site) { return scheduler->exchange(own, site); }

void start_copy(void* target, const void* source, size_t bytes, Site site) {
  scheduler->start_copy(target, source, bytes, site);
}

void wait_for_copies(Site site) { scheduler->wait_for_copies(site); }

void refuse(const char* reason, Site site) { scheduler->refuse(reason, site); }

void* resolve_checked(uintptr_t address, size_t bytes, Space space, Access access, Site site) {
  return scheduler->resolve(address, bytes, space, access, site);
}

}  // namespace ct::sim
