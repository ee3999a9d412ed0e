// One GPU as its vendor presents it. Everything else about a GPU backend is in this folder.
#pragma once

#include "gpu/driver.hpp"
#include "gpu/launch.hpp"

namespace ct::gpu {

class Card {
 public:
  explicit Card(const Driver& driver) : driver(driver) {}
  Card(const Card&) = delete;
  virtual ~Card() = default;

  // At least "name" and "architecture". It makes no context, so any card can be listed.
  virtual Facts describe() = 0;
  // Directs this thread's driver calls at the card. The first call makes the context.
  virtual Result make_current() = 0;
  // The driver's own words for a failure, which it then forgets, lest another library find it.
  virtual std::string explain(Result result) = 0;

  const Driver& driver;
  DeviceTraits traits{};
  bool replays_by_default = true;
  bool survives_fork = false;
  bool has_slow_matrix_instructions = false;
};

// Takes the options "variant", and "graphs" and "matrix_cores" (0 or 1). The device needs
// `load_code` before other use.
std::unique_ptr<Device> open_device(std::unique_ptr<Card> card, const Options& options);

// Removes a whole-number option from `options`, and returns it.
uint64_t take_number(Options& options, const std::string& key, uint64_t otherwise);

}  // namespace ct::gpu
