#include "gpu/program.hpp"

#include <algorithm>

#include "gpu/replay.hpp"

namespace ct::gpu {
namespace {

// The tightest limits of any vendor hold everywhere, so that a plan that runs on one runs on all.
void check_limits(const Launch& launch, const EntryInfo& entry) {
  const auto [x, y, z] = launch.blocks;
  if (launch.parameters.size() != entry.parameter_bytes) {
    throw Error(CT_INVALID,
                std::string(entry.name) + ": expected " + std::to_string(entry.parameter_bytes) +
                    " bytes of parameters, got " + std::to_string(launch.parameters.size()) + ".");
  }
  if (!x || !y || !z || y > 65535 || z > 65535 || u64{x} * entry.threads >> 32) {
    throw Error(CT_INVALID, std::string(entry.name) + ": a GPU cannot launch " + std::to_string(x) +
                                " x " + std::to_string(y) + " x " + std::to_string(z) +
                                " blocks. Use a smaller batch.");
  }
}

class GpuProgram final : public Program {
 public:
  GpuProgram(std::shared_ptr<DeviceContext> device, const std::vector<ct_call>& calls)
      : device_(std::move(device)), context_(device_->context) {
    for (const ct_call& call : calls) {
      workspace_bytes_ = std::max<uint64_t>(workspace_bytes_, plan(call, 0).workspace_bytes);
    }
    if (workspace_bytes_) take_workspace();
    for (const ct_call& call : calls) {
      LaunchPlan planned = plan(call, workspace_ ? workspace_->get() : 0);
      for (Launch& launch : planned.launches) {
        check_limits(launch, context_.info_of(launch.entry));
        launches_.push_back(std::move(launch));
      }
      calls_.push_back({launches_.size(), std::move(planned.variant)});
    }
    replay_.obstacle = launches_.size() < 2 ? "a graph would not help" : device_->replay_obstacle;
  }

  ~GpuProgram() override { context_.settle(); }

  void run(int64_t times) override {
    context_.enter();
    runs_ += times;
    // Making a graph costs more than it saves on a program that runs once.
    if (runs_ > 1 && !replay_.executable.get() && replay_.obstacle.empty()) {
      replay_.obstacle = device_->replay_obstacle;
      if (replay_.obstacle.empty()) replay_ = capture(context_, launches_);
      device_->replay_obstacle = replay_.obstacle;  // a driver that failed once is not trusted
    }
    for (int64_t i = 0; i < times; ++i) {
      if (const Executable graph = replay_.executable.get()) {
        context_.check(context_.driver.replay(graph, context_.stream()), "replaying a graph");
      } else {
        launch(0, launches_.size());
      }
    }
  }

  void time_calls(double* seconds) override {
    context_.enter();
    const Driver& driver = context_.driver;
    std::vector<Owned<Event>> marks;
    for (size_t i = 0; i <= calls_.size(); ++i) marks.push_back(context_.create_event(0));
    for (size_t i = 0; i <= calls_.size(); ++i) {
      context_.check(driver.record_event(marks[i].get(), context_.stream()), "timing");
      if (i < calls_.size()) launch(i ? calls_[i - 1].end : 0, calls_[i].end);
    }
    context_.synchronize();
    for (size_t i = 0; i < calls_.size(); ++i) {
      float elapsed = 0;
      context_.check(driver.elapsed_time(&elapsed, marks[i].get(), marks[i + 1].get()), "timing");
      seconds[i] = elapsed / 1e3;
    }
  }

  Facts describe() override {
    Facts facts{{"launches", std::to_string(launches_.size())},
                {"workspace_bytes", std::to_string(workspace_bytes_)},
                {"replay", replay_.obstacle.empty() ? "graph" : "launches"}};
    if (!replay_.obstacle.empty()) facts["replay_obstacle"] = replay_.obstacle;
    for (size_t i = 0, next = 0; i < calls_.size(); ++i) {
      facts["variant." + std::to_string(i)] = calls_[i].variant;
      std::string& entries = facts["entries." + std::to_string(i)];
      for (; next < calls_[i].end; ++next) {
        entries +=
            std::string(entries.empty() ? "" : ",") + context_.info_of(launches_[next].entry).name;
      }
    }
    return facts;
  }

 private:
  struct PlannedCall {
    size_t end;  // of its launches
    std::string variant;
  };

  LaunchPlan plan(const ct_call& call, Address workspace) {
    if (call.kernel == kCustomKernel) return plan_custom(call);
    return plan_launches(call, context_.card().traits, workspace, device_->launch_options);
  }

  LaunchPlan plan_custom(const ct_call& call) {
    LaunchPlan planned{{}, 0, "custom"};
    for (size_t at = 0; at + sizeof(CustomLaunch) <= call.size; at += sizeof(CustomLaunch)) {
      CustomLaunch each;
      std::memcpy(&each, static_cast<const char*>(call.arguments) + at, sizeof each);
      planned.launches.push_back({context_.custom_entry(each),
                                  {each.blocks[0], each.blocks[1], each.blocks[2]},
                                  {each.parameters, each.parameters + each.parameter_bytes}});
    }
    return planned;
  }

  void take_workspace() {
    if (workspace_bytes_ <= device_->workspace_bytes) workspace_ = device_->workspace.lock();
    if (workspace_) return;
    // Earlier programs keep the smaller one, so doubling bounds the sum however many there are.
    const u64 least = device_->workspace.expired() ? 0 : 2 * device_->workspace_bytes;
    const u64 bytes = std::max<u64>(workspace_bytes_, least);
    workspace_ = std::make_shared<Owned<Address>>(context_.allocate(bytes));
    device_->workspace = workspace_;
    device_->workspace_bytes = bytes;
  }

  void launch(size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      context_.check(context_.launch(launches_[i]), "launching a kernel");
    }
  }

  std::shared_ptr<DeviceContext> device_;
  Context& context_;
  uint64_t workspace_bytes_ = 0;
  std::shared_ptr<Owned<Address>> workspace_;
  std::vector<Launch> launches_;
  std::vector<PlannedCall> calls_;
  Replay replay_;
  int64_t runs_ = 0;
};

}  // namespace

std::unique_ptr<Program> compile_program(std::shared_ptr<DeviceContext> device,
                                         const std::vector<ct_call>& calls) {
  return std::make_unique<GpuProgram>(std::move(device), calls);
}

}  // namespace ct::gpu
