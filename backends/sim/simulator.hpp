// The simulator as a GPU driver. Its library exports this for the tests' stand-in drivers.
#pragma once

#include "gpu/driver.hpp"
#include "sim/wave.hpp"

namespace ct::sim {

struct Settings {
  int wave_size;
  uint64_t memory_bytes;
  uint64_t seed;
  bool watch;  // count memory traffic and look for races, at several times the cost
  MatrixCores matrix_cores;
};

struct Machine;

// A gpu::Function of this driver points at a Kernel.
struct Simulator {
  gpu::Driver driver;
  Machine* (*create)(const Settings& settings);
  void (*destroy)(Machine* machine);
  // Chooses the machine that this thread's driver calls go to.
  void (*make_current)(Machine* machine);
  // Why this thread's last call failed.
  const char* (*last_failure)();
};

}  // namespace ct::sim

extern "C" __attribute__((visibility("default"))) const ct::sim::Simulator* ct_get_simulator();
