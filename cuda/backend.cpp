// The cuda backend: NVIDIA cards, through libcuda.
#include "cuda/driver.hpp"
#include "gpu/library.hpp"

namespace ct::cuda {
namespace {

constexpr int kOldestVersion = 10000;  // the first to read the fallback PTX

// The smaller Turing chips run mma.sync without tensor cores, and slower than float32. Only their
// names tell them apart.
bool lacks_tensor_cores(const std::string& name) {
  for (const char* part :
       {"GTX 16", " MX", " T400", " T5", " T600", " T1000", " T1200", " T2000"}) {
    if (name.find(part) != std::string::npos) return true;
  }
  return false;
}

struct Vendor {
  explicit Vendor(const std::string& path) : library(path) {
#define CT_REQUIRED(field, symbol) library.find(driver.field, #symbol);
#define CT_OPTIONAL(field, symbol) library.find_optional(driver.field, #symbol);
#include "cuda/driver.def"
    const Result started = driver.initialize(0);
    if (started == gpu::kNoDevice || started == kStubLibrary) return;
    if (started == kDriverMismatch) {
      throw Error(CT_UNAVAILABLE,
                  "the driver's library and its kernel module differ in version, as they do after "
                  "an update. Restart the machine.");
    }
    check(started, "starting");
    check(driver.version(&version), "giving its version");
    if (version < kOldestVersion) library.refuse("it supports " + release() + ", not CUDA 10.0");
    check(driver.count_devices(&device_count), "counting devices");
  }

  std::string release() const {
    return "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  }

  std::string explain(Result result) const {
    const char* name = nullptr;
    const char* text = nullptr;
    driver.error_name(result, &name);
    driver.error_text(result, &text);
    return name && text ? std::string(text) + " (" + name + ")" : "error " + std::to_string(result);
  }

  void check(Result result, const std::string& doing) const {
    if (result == gpu::kSuccess) return;
    throw Error(CT_UNAVAILABLE, "the driver failed while " + doing + ": " + explain(result) +
                                    ". Check that nvidia-smi works.");
  }

  gpu::Library library;
  Driver driver{};
  int version = 0;
  int device_count = 0;
};

class Card final : public gpu::Card {
 public:
  Card(const Vendor& vendor, int index) : gpu::Card(vendor.driver), vendor_(vendor) {
    char name[256] = {}, pci[32] = {};
    size_t memory = 0;
    check(vendor.driver.get_device(&device_, index));
    check(vendor.driver.device_name(name, sizeof name - 1, device_));
    check(vendor.driver.device_memory(&memory, device_));
    vendor.driver.pci_address(pci, sizeof pci - 1, device_);  // not every device has one
    const int capability = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
    traits.wave_size = 32;
    traits.compute_units = attribute(kMultiprocessorCount);
    traits.small_tiles = capability == 30;
    has_slow_matrix_instructions = capability == 75 && lacks_tensor_cores(name);
    facts_ = {{"name", name},
              {"architecture", "sm_" + std::to_string(capability)},
              {"index", std::to_string(index)},
              {"memory", std::to_string(memory)},
              {"pci", pci},
              {"integrated", attribute(kIntegrated) ? "1" : "0"},
              {"driver", vendor.release()},
              {"driver_version", std::to_string(vendor.version)}};
  }

  Facts describe() override { return facts_; }

  // The primary context is the one that CuPy and PyTorch use, so it is kept and never reset.
  Result make_current() override {
    if (!context_) {
      const Result retained = vendor_.driver.retain_context(&context_, device_);
      if (retained != gpu::kSuccess) return retained;
    }
    return vendor_.driver.set_context(context_);
  }

  std::string explain(Result result) override { return vendor_.explain(result); }

 private:
  void check(Result result) const { vendor_.check(result, "describing a device"); }

  int attribute(int which) const {
    int value = 0;
    check(vendor_.driver.attribute(&value, which, device_));
    return value;
  }

  const Vendor& vendor_;
  int device_ = 0;
  Context context_ = nullptr;
  Facts facts_;
};

}  // namespace
}  // namespace ct::cuda

const ct_backend* ct_get_backend() {
  return ct::BackendTable<ct::gpu::Factory<ct::cuda::Vendor, ct::cuda::Card>>::get();
}
