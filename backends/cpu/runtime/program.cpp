#include "cpu/runtime/program.hpp"

#include <chrono>
#include <limits>
#include <map>

namespace ct::cpu {
namespace {

constexpr Access kEverything{0, std::numeric_limits<u64>::max(), true};
constexpr Access kSharedScratch{kSharedScratchAddress, kEverything.end, true};
// Prefetchers run on to the end of a page, and would take lines from the next thread's scratch.
constexpr i64 kPageFloats = 1024;

// How often the calls so far have begun a read at each address, since it was last written.
class ReadCounts {
 public:
  int at(u64 address) const {
    const auto found = counts_.find(address);
    return found == counts_.end() ? 0 : found->second.reads;
  }

  void note(const Access& access, size_t call) {
    if (access.is_write) {
      counts_.erase(counts_.lower_bound(access.begin), counts_.lower_bound(access.end));
    } else if (Count& count = counts_[access.begin]; count.reads == 0 || count.last_call != call) {
      count = {count.reads + 1, call};
    }
  }

 private:
  struct Count {
    int reads;
    size_t last_call;
  };
  std::map<u64, Count> counts_;
};

// Records what one call's kernel asks for.
class CallBuilder final : public Builder {
 public:
  CallBuilder(DeviceContext& device, std::vector<Stage>& stages, const ReadCounts& reads)
      : device_(device), stages_(stages), reads_(reads), first_stage_(stages.size()) {}

  int threads() const override { return device_.threads; }
  Caches caches() const override { return device_.caches; }
  int earlier_reads(const void* data) const override {
    return reads_.at(reinterpret_cast<uintptr_t>(data));
  }
  void variant(const std::string& name) override { variant_ = name; }

  void stage(i64 count, Task task, i64 scratch_floats, DeclareTask declare) override {
    if (count <= 0) return;
    thread_floats_ = std::max(thread_floats_, scratch_floats);
    Stage& stage = stages_.emplace_back(Stage{count, std::move(task), {}});
    for (i64 number = 0; declare && number < count; ++number) {
      Footprint footprint;
      declare(number, footprint);
      for (const Access& access : footprint.accesses()) stage.accesses.push_back({access, number});
    }
  }

  SharedScratch shared_scratch(i64 floats) override {
    const SharedScratch scratch(&device_.shared_scratch, shared_floats_);
    shared_floats_ += round_up(floats, kCacheLineFloats);
    return scratch;
  }

  // Takes the scratch memory, completes the stages, and returns the variant's name.
  std::string finish() {
    reserve_scratch();
    std::vector<Access> whole = accesses();
    if (whole.empty()) whole.push_back(kEverything);
    // This keeps a call's own stages in order.
    if (shared_floats_ > 0 || stages_.size() > first_stage_ + 1) whole.push_back(kSharedScratch);
    i64 most_tasks = 1;
    for (size_t number = first_stage_; number < stages_.size(); ++number) {
      Stage& stage = stages_[number];
      most_tasks = std::max(most_tasks, stage.count);
      if (!stage.accesses.empty()) continue;
      for (const Access& access : whole) stage.accesses.push_back({access, kEveryTask});
    }
    const i64 used = std::min<i64>(most_tasks, threads());
    return (variant_.empty() ? "" : variant_ + ", ") + std::to_string(used) +
           (used == 1 ? " thread" : " threads");
  }

 private:
  i64 threads_before() const override {
    return stages_.empty() ? 1 : std::min<i64>(stages_.back().count, threads());
  }

  void reserve_scratch() {
    if (shared_floats_ * sizeof(float) > device_.shared_block.bytes()) {
      device_.shared_block = Block(shared_floats_ * sizeof(float));
      device_.shared_scratch = device_.shared_block.data();
    }
    const i64 stride = round_up(thread_floats_, kPageFloats) + kPageFloats;
    if (stride > device_.thread_scratch.stride) {
      device_.thread_block = Block(stride * threads() * sizeof(float));
      device_.thread_scratch = {device_.thread_block.data(), stride};
    }
  }

  DeviceContext& device_;
  std::vector<Stage>& stages_;
  const ReadCounts& reads_;
  size_t first_stage_;
  std::string variant_;
  i64 shared_floats_ = 0;
  i64 thread_floats_ = 0;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(std::shared_ptr<DeviceContext> device, const std::vector<ct_call>& calls)
      : device_(std::move(device)) {
    ReadCounts reads;
    for (const ct_call& call : calls) {
      CallBuilder builder(*device_, stages_, reads);
      if (!device_->prepare(&call, &builder)) {
        throw Error(CT_INVALID, "cpu: this build has no kernel " + std::to_string(call.kernel) +
                                    " that takes " + std::to_string(call.size) +
                                    " bytes of arguments. Reinstall crosstrain.");
      }
      variants_.push_back(builder.finish());
      for (size_t stage = call_starts_.back(); stage < stages_.size(); ++stage) {
        for (const Access& access : stages_[stage].accesses) reads.note(access, variants_.size());
      }
      call_starts_.push_back(stages_.size());
    }
    schedule_ = schedule_of(0, calls.size());
  }

  ~CpuProgram() override { device_->pool.forget_schedules(); }

  void run(int64_t times) override { device_->pool.run(schedule_, times, device_->thread_scratch); }

  void time_calls(double* seconds) override {
    using Clock = std::chrono::steady_clock;
    for (size_t call = call_schedules_.size(); call < variants_.size(); ++call) {
      call_schedules_.push_back(std::make_unique<Schedule>(schedule_of(call, call + 1)));
    }
    for (const auto& schedule : call_schedules_) {
      const auto start = Clock::now();
      device_->pool.run(*schedule, 1, device_->thread_scratch);
      *seconds++ = std::chrono::duration<double>(Clock::now() - start).count();
    }
  }

  Facts describe() override {
    Facts facts{{"phases", std::to_string(schedule_.phases.size())}};
    for (size_t call = 0; call < variants_.size(); ++call) {
      facts["variant." + std::to_string(call)] = variants_[call];
    }
    return facts;
  }

 private:
  Schedule schedule_of(size_t first_call, size_t end_call) const {
    return make_schedule(stages_.data() + call_starts_[first_call],
                         stages_.data() + call_starts_[end_call], device_->threads);
  }

  std::shared_ptr<DeviceContext> device_;
  std::vector<Stage> stages_;
  std::vector<size_t> call_starts_{0};
  std::vector<std::string> variants_;
  Schedule schedule_;
  std::vector<std::unique_ptr<Schedule>> call_schedules_;
};

}  // namespace

std::unique_ptr<Program> compile_program(std::shared_ptr<DeviceContext> device,
                                         const std::vector<ct_call>& calls) {
  return std::make_unique<CpuProgram>(std::move(device), calls);
}

}  // namespace ct::cpu
