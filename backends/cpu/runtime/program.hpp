// Compiles a list of calls into a schedule.
#pragma once

#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/pool.hpp"
#include "cpu/runtime/processor.hpp"
#include "crosstrain/backend.hpp"

namespace ct::cpu {

// What the programs of one device have in common. They run one at a time, so they share scratch.
struct DeviceContext {
  DeviceContext(Prepare prepare, int threads, Caches caches)
      : prepare(prepare), threads(threads), caches(caches), pool(threads) {}

  const Prepare prepare;
  const int threads;
  const Caches caches;
  Block shared_block;
  float* shared_scratch = nullptr;
  Block thread_block;
  ThreadScratch thread_scratch{};
  Pool pool;
};

std::unique_ptr<Program> compile_program(std::shared_ptr<DeviceContext> device,
                                         const std::vector<ct_call>& calls);

}  // namespace ct::cpu
