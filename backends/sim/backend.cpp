// The sim32 and sim64 backends. Their own options are "compute_units", "small_tiles", "memory" (in
// bytes), "seed", "watch" and "layout", which says whose matrix instructions it has. The facts
// named "count.*" add up from when the device was opened.
#include <algorithm>

#include "gpu/card.hpp"
#include "sim/machine.hpp"

namespace ct::sim {
namespace {

MatrixCores take_layout(Options& options) {
  const std::vector<std::pair<std::string, MatrixCores>> layouts{
#if CT_WAVE_SIZE == 32
      {"sm_80", MatrixCores::sm_80},
      {"sm_75", MatrixCores::sm_75},
      {"gfx11", MatrixCores::gfx11},
      {"gfx12", MatrixCores::gfx12},
#else
      {"gfx90a", MatrixCores::gfx90a},
      {"gfx908", MatrixCores::gfx908},
#endif
      {"none", MatrixCores::none}};
  const auto option = options.extract("layout");
  std::string known;
  for (const auto& [name, cores] : layouts) {
    if (!option || option.mapped() == name) return cores;
    known += (known.empty() ? "" : ", ") + name;
  }
  throw Error(CT_INVALID,
              "'layout': expected one of " + known + ", got '" + option.mapped() + "'.");
}

class SimulatedCard final : public gpu::Card {
 public:
  explicit SimulatedCard(Options& options)
      : Card(ct_get_simulator()->driver),
        machine_(ct_get_simulator()->create(
                     {CT_WAVE_SIZE, gpu::take_number(options, "memory", 4ull << 30),
                      gpu::take_number(options, "seed", 0),
                      gpu::take_number(options, "watch", 0) != 0, take_layout(options)}),
                 ct_get_simulator()->destroy) {
    traits.wave_size = CT_WAVE_SIZE;
    traits.compute_units =
        std::clamp<uint64_t>(gpu::take_number(options, "compute_units", 4), 1, 4096);
    traits.small_tiles = gpu::take_number(options, "small_tiles", 0);
    survives_fork = true;
  }

  Facts describe() override {
    Facts facts{{"name", "GPU simulator"},
                {"architecture", "wave" + std::to_string(CT_WAVE_SIZE)},
                {"memory", std::to_string(machine_->memory.capacity())}};
    const auto put = [&](const std::string& key, uint64_t count) {
      facts["count." + key] = std::to_string(count);
    };
    const Counts& counts = machine_->counts;
    put("launches", counts.launches);
    put("replays", counts.replays);
    put("uploads", counts.uploads);
    put("downloads", counts.downloads);
    put("synchronizations", counts.synchronizations);
    for (const auto& [kernel, traffic] : counts.kernels) {
      put(kernel + ".launches", traffic.launches);
      if (!machine_->settings.watch) continue;
      put(kernel + ".global_requests", traffic.global_requests);
      put(kernel + ".global_bytes_requested", traffic.global_bytes_requested);
      put(kernel + ".global_bytes_used", traffic.global_bytes_used);
      put(kernel + ".shared_requests", traffic.shared_requests);
      put(kernel + ".bank_conflicts", traffic.bank_conflicts);
    }
    return facts;
  }

  gpu::Result make_current() override {
    ct_get_simulator()->make_current(machine_.get());
    return gpu::kSuccess;
  }

  std::string explain(gpu::Result) override { return ct_get_simulator()->last_failure(); }

 private:
  std::unique_ptr<Machine, void (*)(Machine*)> machine_;
};

struct Factory {
  static int count(const Options&) { return 1; }

  static std::unique_ptr<Device> open(Options options, int index) {
    if (index != 0) {
      throw Error(CT_INVALID, "simulator: expected device 0, got " + std::to_string(index) + ".");
    }
    auto card = std::make_unique<SimulatedCard>(options);
    std::unique_ptr<Device> device = gpu::open_device(std::move(card), options);
    device->load_code("", 0);
    return device;
  }
};

}  // namespace
}  // namespace ct::sim

const ct_backend* ct_get_backend() { return ct::BackendTable<ct::sim::Factory>::get(); }
