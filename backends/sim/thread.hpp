// What a simulated GPU thread can ask of the simulator. One thread runs at a time in a process.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Hidden declarations are reached without the dynamic linker's tables.
#pragma GCC visibility push(hidden)

namespace ct::sim {

// Constructing one adds it to those that `find` knows.
struct Kernel {
  Kernel(const char* name, int threads, size_t parameter_bytes, void (*body)(const void*));
  static const Kernel* find(const char* name);

  const char* name;
  int threads;
  size_t parameter_bytes;
  void (*body)(const void* parameters);
  const Kernel* previous;
};

// A place in a kernel's source.
struct Site {
  const char* file;
  int line;
};

constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return {file, line};
}

enum class Access { load, store };
enum class Space { global, shared };

struct Running {
  int thread;
  unsigned block[3];
  // Shared memory that needs no further check. Most accesses of a tiled kernel fall inside it.
  uintptr_t unchecked_begin;
  size_t unchecked_bytes;
};

extern Running running;

void* shared_instance(const void* identity, size_t bytes, size_t alignment);
void barrier(Site site);
float shuffle_xor(float value, int mask, int width, Site site);
void* resolve_checked(uintptr_t address, size_t bytes, Space space, Access access, Site site);

// Where the host keeps the value at a kernel's address. A bad address ends the launch.
template <class T>
inline __attribute__((always_inline)) T* resolve(T* pointer, Space space, Access access,
                                                 Site site) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const bool inside =
      space == Space::shared && address - running.unchecked_begin < running.unchecked_bytes;
  if (__builtin_expect(inside && address % sizeof(T) == 0, 1)) return pointer;
  return static_cast<T*>(resolve_checked(address, sizeof(T), space, access, site));
}

}  // namespace ct::sim

#pragma GCC visibility pop
