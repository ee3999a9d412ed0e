// How a kernel turns a call into work for the threads. This is all that a kernel sees of the
// runtime, and it holds nothing that depends on the instruction set.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "crosstrain/backend.h"
#include "crosstrain/dtypes.hpp"

namespace ct::cpu {

constexpr int kCacheLineBytes = 64;
constexpr int kCacheLineFloats = kCacheLineBytes / sizeof(float);

constexpr i64 divide_up(i64 count, i64 unit) { return (count + unit - 1) / unit; }
constexpr i64 round_up(i64 count, i64 unit) { return divide_up(count, unit) * unit; }

struct Range {
  i64 begin;
  i64 end;
  i64 size() const { return end - begin; }
  Range operator*(i64 factor) const { return {begin * factor, end * factor}; }
};

// The offsets that `span` covers when it is moved by each multiple of `stride` in `steps`.
inline Range sweep(Range span, Range steps, i64 stride) {
  if (span.size() <= 0 || steps.size() <= 0) return {0, 0};
  const i64 first = steps.begin * stride, last = (steps.end - 1) * stride;
  return {span.begin + std::min(first, last), span.end + std::max(first, last)};
}

// One of `parts` nearly equal pieces of [0, count), cut at multiples of `unit`. It can be empty
// only where there are more parts than units.
inline Range part_of(i64 count, i64 parts, i64 part, i64 unit = 1) {
  const i64 units = divide_up(count, unit);
  return {units * part / parts * unit, std::min(count, units * (part + 1) / parts * unit)};
}

// One core's, in bytes.
struct Caches {
  i64 level1;
  i64 level2;
};

// Scratch memory that all the tasks of one call see. Its address is known only inside a task.
class SharedScratch {
 public:
  SharedScratch() = default;
  SharedScratch(float* const* base, i64 offset) : base_(base), offset_(offset) {}
  float* data() const { return *base_ + offset_; }
  i64 offset() const { return offset_; }

 private:
  float* const* base_ = nullptr;
  i64 offset_ = 0;
};

// A range of addresses that is read or written.
struct Access {
  u64 begin;
  u64 end;
  bool is_write;
};

// Shared scratch has no address yet while calls are prepared, so it stands above all real memory.
constexpr u64 kSharedScratchAddress = u64{1} << 62;

// The memory that some work touches. A null pointer is ignored.
class Footprint {
 public:
  template <class Element>
  void reads(const Element* data, i64 count) {
    reads(data, Range{0, count});
  }
  template <class Element>
  void writes(const Element* data, i64 count) {
    writes(data, Range{0, count});
  }
  template <class Element>
  void reads(const Element* data, Range elements) {
    add(reinterpret_cast<uintptr_t>(data), sizeof(Element), elements, false);
  }
  template <class Element>
  void writes(const Element* data, Range elements) {
    add(reinterpret_cast<uintptr_t>(data), sizeof(Element), elements, true);
  }
  void reads(const Array& array, Range elements) {
    add(reinterpret_cast<uintptr_t>(array.data), size_of(array.dtype), elements, false);
  }
  void writes(const Array& array, Range elements) {
    add(reinterpret_cast<uintptr_t>(array.data), size_of(array.dtype), elements, true);
  }
  void reads(SharedScratch scratch, Range floats) { add(address_of(scratch), 4, floats, false); }
  void writes(SharedScratch scratch, Range floats) { add(address_of(scratch), 4, floats, true); }

  const std::vector<Access>& accesses() const { return accesses_; }

 private:
  static u64 address_of(SharedScratch scratch) {
    return kSharedScratchAddress + scratch.offset() * sizeof(float);
  }
  void add(u64 address, u64 element_bytes, Range elements, bool is_write) {
    if (address == 0 || elements.size() <= 0) return;
    accesses_.push_back({address + elements.begin * element_bytes,
                         address + elements.end * element_bytes, is_write});
  }

  std::vector<Access> accesses_;
};

// Declares all that one task touches, shared scratch included.
using DeclareTask = std::function<void(i64 task, Footprint& footprint)>;

// A task must not throw, allocate or wait. `scratch` is its own until it returns.
using Task = std::function<void(i64 task, float* scratch)>;

// A call that declares all the memory that it touches can run beside its neighbours. One that
// declares none runs alone. All scratch memory is aligned to a cache line and starts with arbitrary
// bits.
class Builder : public Footprint {
 public:
  virtual int threads() const = 0;
  virtual Caches caches() const = 0;

  // How many of the program's calls have read from this address on since it was last written.
  virtual int earlier_reads(const void* data) const = 0;

  // Adds `count` tasks, which start once the call's previous stage has ended. Thread t prefers the
  // t-th run of consecutive tasks, but any thread may take any task, so a result may depend on a
  // task's number and never on its thread. More tasks than threads even out the load.
  //
  // `declare` takes the place of the call's footprint. Where each task then depends only on what
  // its own thread did before, the stage starts without waiting for the other threads.
  virtual void stage(i64 count, Task task, i64 scratch_floats = 0, DeclareTask declare = {}) = 0;

  // Lasts from the call's first stage to its last.
  virtual SharedScratch shared_scratch(i64 floats) = 0;

  // Names the way the call runs, for the profiler.
  virtual void variant(const std::string& name) = 0;

  // How many threads are worth using for work that takes one of them about `cycles`, and that can
  // be cut into at most `pieces`.
  i64 threads_for(i64 cycles, i64 pieces) const {
    // Handing work to another core and fetching its results costs about this much.
    constexpr i64 kLeastCycles = 4000;
    return std::clamp<i64>(cycles / kLeastCycles, 1, std::min<i64>(threads(), pieces));
  }

  // A stage that calls body(Range, scratch) on pieces of [0, count) cut at multiples of `unit`.
  template <class Body>
  void split(i64 count, i64 unit, i64 cycles, Body body, i64 scratch_floats = 0) {
    const i64 parts = threads_for(cycles, divide_up(count, unit));
    stage(
        parts, [=](i64 part, float* scratch) { body(part_of(count, parts, part, unit), scratch); },
        scratch_floats);
  }

  // As threads_for, for a stage that declares its tasks. If the stage before it was shared, the
  // data is in several caches already and no wait is likely, so far less work is worth sharing.
  i64 threads_to_follow(i64 cycles, i64 pieces) const {
    constexpr i64 kLeastCycles = 300;
    const i64 before = threads_before();
    const bool follows = before <= pieces && cycles >= before * kLeastCycles;
    return std::max(threads_for(cycles, pieces), follows ? before : 1);
  }

  // A stage that calls body(Range, scratch) on pieces of [0, rows), each of them declared by
  // declare(Range, Footprint&).
  template <class Body, class Declare>
  void split_rows(i64 rows, i64 cycles, Body body, Declare declare, i64 scratch_floats = 0) {
    const i64 parts = threads_to_follow(cycles, rows);
    stage(
        parts, [=](i64 part, float* scratch) { body(part_of(rows, parts, part), scratch); },
        scratch_floats,
        [&](i64 part, Footprint& footprint) { declare(part_of(rows, parts, part), footprint); });
  }

 protected:
  ~Builder() = default;
  virtual i64 threads_before() const = 0;
};

// Each is defined in its kernel's file. A task keeps its own copy of any argument that it needs.
#define CT_CALL(name, Arguments, ...) \
  void prepare_##name(const Arguments& arguments, Builder& builder);
#include "crosstrain/calls.def"
#undef CT_CALL

}  // namespace ct::cpu

// The one symbol that an instruction set's library exports. It returns false for a kernel that it
// does not know, or arguments of the wrong size. Without a builder, it only looks for the kernel.
extern "C" __attribute__((visibility("default"))) bool ct_cpu_prepare(const ct_call* call,
                                                                      ct::cpu::Builder* builder);
