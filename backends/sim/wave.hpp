// What the simulator's matrix instructions need beyond thread.hpp: whole waves, and slow copies.
#pragma once

#include "sim/thread.hpp"

#pragma GCC visibility push(hidden)

namespace ct::sim {

// Whose matrix instructions a machine has.
enum class MatrixCores { none, sm_75, sm_80, gfx11, gfx12, gfx908, gfx90a };
extern MatrixCores matrix_cores;  // of the launch that is running

struct Offer {
  float values[32];
};

// Every lane of the wave must reach it. Returns all their offers, which last until the next one.
const Offer* exchange(const Offer& own, Site site);

// Like cp.async. The target holds poison until the thread waits.
void start_copy(void* target, const void* source, size_t bytes, Site site);
void wait_for_copies(Site site);

// Ends the launch.
void refuse(const char* reason, Site site);

}  // namespace ct::sim

#pragma GCC visibility pop
