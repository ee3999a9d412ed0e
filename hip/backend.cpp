// The hip backend: AMD cards, through libamdhip64.
#include "gpu/library.hpp"
#include "hip/driver.hpp"
#include "system/system.hpp"

namespace ct::hip {
namespace {

constexpr int kMajor = 10000000, kMinor = 100000;

// HIP 5 calls no device integrated. Such a GPU may report more memory than the card beside it.
bool is_built_into_processors(const std::string& architecture) {
  for (const char* name : {"gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036",
                           "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"}) {
    if (architecture == name) return true;
  }
  return false;
}

struct Vendor {
  explicit Vendor(const std::string& path) : library(path) {
#define CT_REQUIRED(field, symbol) library.find(driver.field, #symbol);
#define CT_OPTIONAL(field, symbol) library.find_optional(driver.field, #symbol);
#include "hip/driver.def"
    // Any call starts the runtime, and this one alone says plainly that there is no device.
    const Result counted = driver.count_devices(&device_count);
    if (counted == gpu::kNoDevice) device_count = 0;
    if (counted != gpu::kNoDevice) check(counted, "starting");
    if (!device_count) return;
    check(driver.version(&version), "giving its version");
    if (version < 5 * kMajor) library.refuse("it is older than HIP 5.0");
  }

  std::string release() const {
    return "HIP " + std::to_string(version / kMajor) + "." +
           std::to_string(version % kMajor / kMinor);
  }

  std::string explain(Result result) const {
    const char* name = driver.error_name(result);
    driver.take_last_error();
    return name ? name : "error " + std::to_string(result);
  }

  void check(Result result, const std::string& doing) const {
    if (result == gpu::kSuccess) return;
    throw Error(CT_UNAVAILABLE,
                "the driver failed while " + doing + ": " + explain(result) +
                    (system::kWindows ? ". Update AMD's driver." : ". Check that rocminfo works."));
  }

  gpu::Library library;
  Driver driver{};
  int version = 0;
  int device_count = 0;
};

class Card final : public gpu::Card {
 public:
  Card(const Vendor& vendor, int index) : gpu::Card(vendor.driver), vendor_(vendor), index_(index) {
    const Driver& hip = vendor.driver;
    alignas(8) char properties[2 * kProperties6.bytes] = {};  // with room for it to grow
    check((hip.properties6 ? hip.properties6 : hip.properties5)(properties, index));
    // As in "gfx906:sramecc+:xnack-". The code objects run with either setting of each feature.
    std::string architecture =
        properties + (hip.properties6 ? kProperties6 : kProperties5).architecture;
    architecture = architecture.substr(0, architecture.find(':'));

    char pci[32] = {};
    size_t memory = 0;
    check(hip.device_memory(&memory, index));
    if (hip.pci_address(pci, sizeof pci - 1, index) != gpu::kSuccess) hip.take_last_error();

    // What counts is the wave size that device.hpp compiles for. RDNA reports pairs of units.
    traits.wave_size = architecture.rfind("gfx1", 0) == 0 ? 32 : 64;
    const bool rdna = traits.wave_size == 32 && architecture != "gfx1250";
    traits.compute_units = attribute(kMultiprocessorCount) * (rdna ? 2 : 1);
    replays_by_default = false;  // several ROCm releases replay graphs wrongly
    const bool integrated = attribute(kIntegrated) || is_built_into_processors(architecture);
    facts_ = {{"name", properties[0] ? properties : "AMD GPU"},
              {"architecture", architecture},
              {"index", std::to_string(index)},
              {"memory", std::to_string(memory)},
              {"pci", pci},
              {"integrated", integrated ? "1" : "0"},
              {"driver", vendor.release()},
              {"driver_version", std::to_string(vendor.version)}};
  }

  Facts describe() override { return facts_; }
  Result make_current() override { return vendor_.driver.set_device(index_); }
  std::string explain(Result result) override { return vendor_.explain(result); }

 private:
  void check(Result result) const { vendor_.check(result, "describing a device"); }

  int attribute(int which) const {
    int value = 0;
    check(vendor_.driver.attribute(&value, which, index_));
    return value;
  }

  const Vendor& vendor_;
  int index_;
  Facts facts_;
};

}  // namespace
}  // namespace ct::hip

const ct_backend* ct_get_backend() {
  return ct::BackendTable<ct::gpu::Factory<ct::hip::Vendor, ct::hip::Card>>::get();
}
