// The CPU backend's device. Its options are "threads", "instruction_set" and "cache_kib".
#include <charconv>
#include <unordered_map>

#include "cpu/runtime/program.hpp"

namespace ct::cpu {
namespace {

constexpr int kMaxThreads = 1024;

std::string joined(const std::vector<std::string>& names, const char* separator) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : separator) + name;
  return text;
}

int whole_option(const Options& options, const std::string& key, int least, int most, int usual) {
  const auto option = options.find(key);
  if (option == options.end()) return usual;
  const std::string& text = option->second;
  int value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  if (end != text.data() + text.size() || value < least || value > most) {
    throw Error(CT_INVALID, "cpu: expected '" + key + "' to be a whole number from " +
                                std::to_string(least) + " to " + std::to_string(most) + ", got '" +
                                text + "'.");
  }
  return value;
}

// The option stands in for the second level's size, so that tests reach every kind of blocking.
Caches chosen_caches(const Options& options) {
  Caches caches = processor_caches();
  caches.level2 = i64{whole_option(options, "cache_kib", 16, 1 << 20, caches.level2 >> 10)} << 10;
  caches.level1 = std::min(caches.level1, caches.level2 / 4);
  return caches;
}

std::string chosen_instruction_set(const Options& options) {
  const std::vector<std::string> usable = usable_instruction_sets();
  if (usable.empty()) {
    throw Error(CT_UNAVAILABLE, "cpu: this build holds no kernels that " + processor_name() +
                                    " can run. Rebuild without CROSSTRAIN_CPU_ISAS.");
  }
  const auto option = options.find("instruction_set");
  if (option == options.end()) return usable.front();
  if (std::find(usable.begin(), usable.end(), option->second) == usable.end()) {
    throw Error(CT_UNAVAILABLE, "cpu: the instruction set '" + option->second +
                                    "' is not usable on " + processor_name() +
                                    " with this build. Choose from: " + joined(usable, ", ") + ".");
  }
  return option->second;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Options& options)
      : instruction_set_(chosen_instruction_set(options)),
        device_(std::make_shared<DeviceContext>(load_kernels(instruction_set_),
                                                whole_option(options, "threads", 1, kMaxThreads, 1),
                                                chosen_caches(options))) {}

  Facts describe() override {
    return {{"name", processor_name()},
            {"architecture", instruction_set_},
            {"instruction_sets", joined(usable_instruction_sets(), ",")},
            {"threads", std::to_string(device_->threads)},
            {"host_memory", "1"}};
  }

  bool supports(Kernel kernel, DType dtype) override {
    // The others are bound by arithmetic, so it costs little that the planner widens their
    // operands.
    constexpr Kernel kTake16Bits[] = {
        Kernel::gemv,       Kernel::batch_norm,          Kernel::batch_norm_backward,
        Kernel::layer_norm, Kernel::layer_norm_backward, Kernel::cross_entropy};
    if (dtype != DType::float32 &&
        !std::count(std::begin(kTake16Bits), std::end(kTake16Bits), kernel))
      return false;
    const ct_call call{static_cast<i32>(kernel), 0, nullptr};
    return device_->prepare(&call, nullptr);
  }

  void load_code(const void*, size_t) override {
    throw Error(CT_INVALID, "cpu: only a GPU backend can load a code object.");
  }

  uint64_t free_memory() override { return available_memory(); }

  ct_address allocate(uint64_t bytes) override {
    Block block(bytes);
    const auto address = reinterpret_cast<ct_address>(block.data());
    blocks_.emplace(address, std::move(block));
    return address;
  }

  void release(ct_address address) override {
    if (!blocks_.erase(address)) throw Error(CT_INVALID, "cpu: released memory is not allocated.");
  }

  void upload(ct_address target, const void* source, uint64_t bytes) override {
    std::memcpy(reinterpret_cast<void*>(target), source, bytes);
  }

  void download(void* target, ct_address source, uint64_t bytes) override {
    std::memcpy(target, reinterpret_cast<const void*>(source), bytes);
  }

  std::unique_ptr<Program> compile(const std::vector<ct_call>& calls) override {
    return compile_program(device_, calls);
  }

  void synchronize() override {}  // a run returns when its work is done

 private:
  std::string instruction_set_;
  std::shared_ptr<DeviceContext> device_;
  std::unordered_map<ct_address, Block> blocks_;
};

struct Factory {
  static int count(const Options&) { return 1; }

  static std::unique_ptr<Device> open(const Options& options, int index) {
    if (index != 0) {
      throw Error(CT_INVALID, "cpu: expected device 0, got " + std::to_string(index) + ".");
    }
    for (const auto& [key, value] : options) {
      if (key != "threads" && key != "instruction_set" && key != "cache_kib") {
        throw Error(CT_INVALID,
                    "cpu: unknown option '" + key +
                        "'. The options are 'threads', 'instruction_set' and 'cache_kib'.");
      }
    }
    return std::make_unique<CpuDevice>(options);
  }
};

}  // namespace
}  // namespace ct::cpu

const ct_backend* ct_get_backend() { return ct::BackendTable<ct::cpu::Factory>::get(); }
