// Runs one launch of a kernel.
#pragma once

#include <mutex>
#include <string>

#include "sim/memory.hpp"
#include "sim/traffic.hpp"
#include "sim/wave.hpp"

namespace ct::sim {

struct Grid {
  const Kernel* kernel;
  unsigned blocks[3];
  const void* parameters;
  int wave_size;
  uint64_t seed;  // decides the order of blocks, waves and lanes
  const Memory* memory;
  Traffic* traffic;  // if given, accesses are counted and shared memory is watched for races
  MatrixCores matrix_cores = MatrixCores::none;
};

// Returns what went wrong, or nothing. Only one grid may run at a time: hold `grid_mutex`.
std::string run_grid(const Grid& grid);
std::mutex& grid_mutex();

}  // namespace ct::sim
