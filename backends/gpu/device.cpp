// The device of every GPU backend.
#include <algorithm>
#include <charconv>
#include <optional>
#include <unordered_map>

#include "gpu/program.hpp"
#include "gpu/replay.hpp"
#include "gpu/uploader.hpp"

namespace ct::gpu {
namespace {

std::string listed_variants() {
  std::string text;
  for (const std::string& name : variant_names()) text += (text.empty() ? "" : ",") + name;
  return text;
}

class GpuDevice final : public Device {
 public:
  GpuDevice(std::unique_ptr<Card> card, Options options)
      : device_(std::make_shared<DeviceContext>(std::move(card))), context_(device_->context) {
    if (!take_number(options, "graphs", context_.card().replays_by_default)) {
      device_->replay_obstacle = "graphs are turned off";
    }
    uses_matrix_cores_ =
        take_number(options, "matrix_cores", !context_.card().has_slow_matrix_instructions);
    check_launch_options(options);
    device_->launch_options = options;
  }

  ~GpuDevice() override { context_.settle(); }

  Facts describe() override {
    Facts facts = context_.card().describe();
    facts["wave_size"] = std::to_string(context_.card().traits.wave_size);
    facts["compute_units"] = std::to_string(context_.card().traits.compute_units);
    facts["variants"] = listed_variants();
    if (context_.has_code()) {
      const DeviceTraits& traits = context_.card().traits;
      facts["matrix_cores"] = traits.bfloat16_matrices  ? "bfloat16,float16"
                              : traits.float16_matrices ? "float16"
                                                        : "";
      const std::string& obstacle = device_->replay_obstacle;
      facts["stream"] = std::to_string(reinterpret_cast<uintptr_t>(context_.stream()));
      facts["replay"] = obstacle.empty() ? "graph" : "launches";
      if (!obstacle.empty()) facts["replay_obstacle"] = obstacle;
    }
    return facts;
  }

  bool supports(Kernel kernel, DType dtype) override {
    return can_plan(kernel, dtype, context_.card().traits);
  }

  void load_code(const void* code, size_t size) override {
    context_.enter();
    context_.load_code(code, size, uses_matrix_cores_);
    if (device_->replay_obstacle.empty()) device_->replay_obstacle = rehearse_replay(context_);
  }

  uint64_t free_memory() override {
    context_.enter();
    return context_.free_memory();
  }

  ct_address allocate(uint64_t bytes) override {
    context_.enter();
    Owned<Address> memory = context_.allocate(bytes);
    const Address address = memory.get();
    allocations_.emplace(address, std::move(memory));
    return address;
  }

  void release(ct_address address) override {
    context_.enter();
    context_.synchronize();  // queued work may still use it
    if (!allocations_.erase(address)) {
      throw Error(CT_INVALID, context_.name() + ": released memory is not allocated.");
    }
  }

  void upload(ct_address target, const void* source, uint64_t bytes) override {
    context_.enter();
    if (!uploader_) uploader_.emplace(context_);
    uploader_->upload(target, source, bytes);
  }

  void download(void* target, ct_address source, uint64_t bytes) override {
    context_.enter();
    context_.check(context_.driver.download(target, source, bytes, context_.stream()),
                   "downloading");
    context_.synchronize();
  }

  std::unique_ptr<Program> compile(const std::vector<ct_call>& calls) override {
    context_.enter();
    if (!context_.has_code()) throw Error(CT_INVALID, context_.name() + ": no code is loaded.");
    return compile_program(device_, calls);
  }

  void synchronize() override {
    context_.enter();
    context_.synchronize();
  }

 private:
  std::shared_ptr<DeviceContext> device_;
  Context& context_;
  bool uses_matrix_cores_;
  std::optional<Uploader> uploader_;
  std::unordered_map<Address, Owned<Address>> allocations_;
};

}  // namespace

std::unique_ptr<Device> open_device(std::unique_ptr<Card> card, const Options& options) {
  return std::make_unique<GpuDevice>(std::move(card), options);
}

uint64_t take_number(Options& options, const std::string& key, uint64_t otherwise) {
  const auto option = options.extract(key);
  if (!option) return otherwise;
  const std::string& text = option.mapped();
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error(CT_INVALID, "'" + key + "': expected a whole number, got '" + text + "'.");
  }
  return number;
}

}  // namespace ct::gpu
