#include "gpu/context.hpp"

#include <cstdio>

#include "kernels/parameters.hpp"
#include "system/system.hpp"

namespace ct::gpu {
namespace {

constexpr EntryInfo kEntries[] = {
#define CT_ENTRY(name, threads, Parameters) {#name, threads, sizeof(ct::Parameters)},
#define CT_TILED_ENTRY(name, threads, Parameters, ...) CT_ENTRY(name, threads, Parameters)
#include "kernels/entries.def"
#undef CT_ENTRY
#undef CT_TILED_ENTRY
};

std::string readable_size(uint64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " bytes";
  const char* const units[] = {"KiB", "MiB", "GiB", "TiB"};
  double amount = bytes / 1024.0;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < std::size(units); ++unit) amount /= 1024;
  char text[32];
  std::snprintf(text, sizeof text, "%.1f %s", amount, units[unit]);
  return text;
}

}  // namespace

Context::Context(std::unique_ptr<Card> card)
    : driver(card->driver),
      card_(std::move(card)),
      name_(card_->describe().at("name")),
      process_(system::process_id()),
      module_(driver.unload_module),
      stream_(driver.destroy_stream) {}

void Context::enter() {
  if (!card_->survives_fork && system::process_id() != process_) {
    throw Error(CT_UNAVAILABLE, name_ + ": " + kForked);
  }
  check(card_->make_current(), "making its context", stream() ? CT_DEVICE_FAULT : CT_UNAVAILABLE);
  if (!stream()) replace_stream();
}

void Context::settle() noexcept {
  if (stream() && card_->make_current() == kSuccess) driver.synchronize_stream(stream());
}

void Context::check(Result result, const char* doing, ct_status status) {
  if (result == kSuccess) return;
  const std::string cause = card_->explain(result);
  if (result == kOutOfMemory) {
    throw Error(CT_OUT_OF_MEMORY, name_ + ": out of memory while " + doing +
                                      ". Close other programs that use this GPU.");
  }
  if (result == kLaunchTimeout) {
    throw Error(CT_DEVICE_FAULT,
                name_ + ": the system's watchdog stopped a kernel that ran too long: " + cause +
                    ". Use a smaller batch, or a card that drives no "
                    "display on Linux, and restart the process.");
  }
  if (result >= kIllegalAddress && result <= kLaunchFailure && result != kOutOfResources) {
    throw Error(CT_DEVICE_FAULT, name_ + ": a kernel faulted: " + cause +
                                     ". The device is lost to this process. Restart it, and run "
                                     "`crosstrain selftest` to check the card.");
  }
  throw Error(status, name_ + ": the driver failed while " + doing + ": " + cause + ".");
}

void Context::load_code(const void* code, size_t size, bool with_matrix_cores) {
  if (has_code()) throw Error(CT_INVALID, name_ + ": a code object is already loaded.");
  image_.assign(static_cast<const char*>(code), size);  // which also ends PTX with a zero
  Owned<Module> module(driver.unload_module);
  check(driver.load_module(module.receive(), image_.c_str()), "loading code", CT_UNAVAILABLE);
  std::vector<Function> functions;
  bool float16 = with_matrix_cores, bfloat16 = with_matrix_cores;
  for (const EntryInfo& entry : kEntries) {
    const std::string name = entry.name, suffix = name.substr(name.rfind('_'));
    bool* uses = suffix == "_f16" ? &float16 : suffix == "_bf16" ? &bfloat16 : nullptr;
    functions.emplace_back();
    if (uses && !*uses) continue;
    const Result found = driver.find_function(&functions.back(), module.get(), entry.name);
    if (uses && found == kNotFound) {
      card_->explain(found);
      *uses = false;
      continue;
    }
    check(found, ("looking for the kernel " + name).c_str(), CT_UNAVAILABLE);
  }
  card_->traits.float16_matrices = float16;
  card_->traits.bfloat16_matrices = bfloat16;
  module_ = std::move(module);
  functions_ = std::move(functions);
}

Entry Context::custom_entry(const CustomLaunch& launch) {
  const std::string_view image(launch.code, launch.code_bytes);
  size_t number = std::size(kEntries);
  for (const CustomKernel& known : custom_kernels_) {
    if (known.name == launch.name && known.image == image) return static_cast<Entry>(number);
    ++number;
  }
  CustomKernel& kernel = custom_kernels_.emplace_back(
      CustomKernel{std::string(image), launch.name, launch.threads, launch.parameter_bytes,
                   Owned<Module>(driver.unload_module)});
  try {
    const std::string doing = "loading the kernel " + kernel.name;
    Function function;
    check(driver.load_module(kernel.module.receive(), kernel.image.c_str()), doing.c_str(),
          CT_UNAVAILABLE);
    check(driver.find_function(&function, kernel.module.get(), launch.name), doing.c_str(),
          CT_UNAVAILABLE);
    functions_.push_back(function);
  } catch (...) {
    custom_kernels_.pop_back();
    throw;
  }
  return static_cast<Entry>(number);
}

EntryInfo Context::info_of(Entry entry) const {
  const auto number = static_cast<size_t>(entry);
  if (number < std::size(kEntries)) return kEntries[number];
  const CustomKernel& kernel = custom_kernels_[number - std::size(kEntries)];
  return {kernel.name.c_str(), kernel.threads, kernel.parameter_bytes};
}

void Context::replace_stream() {
  // A blocking stream would wait for other libraries' work on the default one.
  Owned<Stream> fresh(driver.destroy_stream);
  check(driver.create_stream(fresh.receive(), kStreamNonBlocking), "making a stream");
  stream_ = std::move(fresh);
}

void Context::synchronize() { check(driver.synchronize_stream(stream()), "waiting for its work"); }

Result Context::launch(const Launch& launch) {
  void* parameters[] = {const_cast<unsigned char*>(launch.parameters.data())};
  return driver.launch(functions_[static_cast<int>(launch.entry)], launch.blocks[0],
                       launch.blocks[1], launch.blocks[2], info_of(launch.entry).threads, 1, 1, 0,
                       stream(), parameters, nullptr);
}

uint64_t Context::free_memory() {
  size_t free = 0, total = 0;
  check(driver.memory_info(&free, &total), "measuring free memory");
  return free;
}

Owned<Address> Context::allocate(uint64_t bytes) {
  Owned<Address> memory(driver.release);
  // Windows gives the host's memory rather than refuse, and training then crawls.
  const bool would_spill = system::kWindows && bytes >= (1 << 20) && bytes > free_memory();
  const Result result = would_spill ? kOutOfMemory : driver.allocate(memory.receive(), bytes);
  if (result == kOutOfMemory) {
    card_->explain(result);
    throw Error(CT_OUT_OF_MEMORY,
                name_ + ": out of memory: " + readable_size(bytes) + " more is needed, and " +
                    readable_size(free_memory()) +
                    " is free. Use a smaller batch or model, or close programs that use this GPU.");
  }
  check(result, "allocating memory");
  return memory;
}

Owned<Event> Context::create_event(unsigned flags) {
  Owned<Event> event(driver.destroy_event);
  check(driver.create_event(event.receive(), flags), "making an event");
  return event;
}

}  // namespace ct::gpu
