// The CPU backend's device. Its options are "threads" and "instruction_set".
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

int chosen_threads(const Options& options) {
  const auto option = options.find("threads");
  if (option == options.end()) return 1;
  const std::string& text = option->second;
  int threads = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), threads).ptr;
  if (end != text.data() + text.size() || threads < 1 || threads > kMaxThreads) {
    throw Error(CT_INVALID, "cpu: expected 'threads' to be a whole number from 1 to " +
                                std::to_string(kMaxThreads) + ", got '" + text + "'.");
  }
  return threads;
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
        workshop_(
            std::make_shared<Workshop>(load_kernels(instruction_set_), chosen_threads(options))) {}

  Facts describe() override {
    return {{"name", processor_name()},
            {"architecture", instruction_set_},
            {"instruction_sets", joined(usable_instruction_sets(), ",")},
            {"threads", std::to_string(workshop_->threads)},
            {"host_memory", "1"}};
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
    return compile_program(workshop_, calls);
  }

  void synchronize() override {}  // a run returns when its work is done

 private:
  std::string instruction_set_;
  std::shared_ptr<Workshop> workshop_;
  std::unordered_map<ct_address, Block> blocks_;
};

struct Factory {
  static int count(const Options&) { return 1; }

  static std::unique_ptr<Device> open(const Options& options, int index) {
    if (index != 0) {
      throw Error(CT_INVALID, "cpu: expected device 0, got " + std::to_string(index) + ".");
    }
    for (const auto& [key, value] : options) {
      if (key != "threads" && key != "instruction_set") {
        throw Error(CT_INVALID, "cpu: unknown option '" + key +
                                    "'. The options are 'threads' and 'instruction_set'.");
      }
    }
    return std::make_unique<CpuDevice>(options);
  }
};

}  // namespace
}  // namespace ct::cpu

const ct_backend* ct_get_backend() { return ct::BackendTable<ct::cpu::Factory>::get(); }
