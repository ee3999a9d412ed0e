// What the planners of all kernels share: the plan being built, and the arithmetic of dividing
// work.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "gpu/launch.hpp"
#include "kernels/parameters.hpp"

namespace ct::gpu {

// The "variant" option: any of these parts, joined by '+'.
struct Variant {
  std::string tile;      // such as "64x64" or "64x64_scalar"
  bool split = false;    // split every sum that is long enough, as for a card much too large
  bool unsplit = false;  // split no sum that needn't be, as for a card that is already full
  i64 splits = 0;        // split each tiled GEMM this many ways, as far as it can be
  bool chunked = false;  // act as if 32-bit offsets and grids ran out at once
};

constexpr i64 kMaxIndex = 0x7fffffff;
constexpr i64 kMaxLaunchFloats = (1 << 30) - 1;  // so that their bytes can be counted in 32 bits

class Planner {
 public:
  Planner(const DeviceTraits& device, Variant variant, ct_address workspace, std::string kernel)
      : device(device), variant(std::move(variant)), kernel_(std::move(kernel)), base_(workspace) {}

  const DeviceTraits device;
  const Variant variant;

  template <class Parameters>
  void launch(Entry entry, i64 blocks, const Parameters& parameters) {
    static_assert(offsetof(Parameters, first_block) == 0);
    launch(entry, blocks, &parameters, sizeof parameters);
  }

  // Workspace. In the pass that only measures it, the address may be null.
  template <class T>
  T* reserve(i64 count) {
    const ct_address address = base_ + plan_.workspace_bytes;
    plan_.workspace_bytes += (count * sizeof(T) + 255) / 256 * 256;
    return reinterpret_cast<T*>(address);
  }

  // Adds a remark to the plan's description.
  void note(const std::string& remark) { remarks_ += ", " + remark; }

  // `count`, which a kernel will hold in 32 bits. Too large a one is refused by the name `what`.
  i32 narrow(i64 count, const char* what, i64 limit = kMaxIndex) const;

  // How many items of `floats` each one launch can reach with 32-bit offsets.
  i64 items_per_launch(i64 floats, const char* what) const;

  // Enough threads to hide memory's latency on every compute unit.
  i64 threads_to_fill() const { return device.compute_units * i64{1024}; }

  // Into how many parts to cut a sum of `terms`, when one part keeps `threads` busy and is worth
  // `least_terms` or more.
  i64 choose_splits(i64 terms, i64 threads, i64 least_terms) const;

  LaunchPlan finish();

 private:
  void launch(Entry entry, i64 blocks, const void* parameters, size_t size);

  const std::string kernel_;
  const ct_address base_;
  std::string remarks_;
  LaunchPlan plan_;
};

inline i64 ceil_divide(i64 a, i64 b) { return (a + b - 1) / b; }
inline i64 round_up(i64 a, i64 multiple) { return ceil_divide(a, multiple) * multiple; }

// The least b for which 2^b >= count.
inline int bits_for(i64 count) {
  int bits = 0;
  while ((i64{1} << bits) < count) ++bits;
  return bits;
}

inline Divisor divisor(i64 value) {
  const int shift = bits_for(value);
  return {u32(value), u32((((u64{1} << shift) - value) << 32) / value + 1), u32(shift)};
}

// Whether vectors of four elements may start at each address. An absent array is no obstacle.
inline bool starts_a_vector(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}
inline bool starts_a_vector(const Array& array) {
  return reinterpret_cast<uintptr_t>(array.data) % (4 * size_of(array.dtype)) == 0;
}
template <class... Pointers>
bool aligned(Pointers... pointers) {
  return (starts_a_vector(pointers) && ...);
}
inline bool aligned(const Epilogue& epilogue) {
  return aligned(epilogue.bias, epilogue.addend, epilogue.forward_output);
}
inline int width_of(bool wide, DType dtype = DType::float32) {
  return wide ? 16 / size_of(dtype) : 1;
}
inline bool fills_vectors(i64 count, DType dtype) { return count % width_of(true, dtype) == 0; }

// Of the two that CT_ANY_WIDTH makes.
inline Entry entry_for(bool wide, DType dtype, Entry usual, Entry of_eight) {
  return width_of(wide, dtype) == 8 ? of_eight : usual;
}
#define CT_ENTRY_FOR(name, wide, dtype) entry_for(wide, dtype, Entry::name, Entry::name##_x8)

// A device address further on. An absent array stays absent.
template <class T>
T* advanced(T* pointer, i64 elements) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  return reinterpret_cast<T*>(pointer ? address + elements * sizeof(T) : address);
}
template <class T>
T* advanced(T* reals, i64 elements, DType dtype) {
  const auto address = reinterpret_cast<uintptr_t>(reals);
  return reinterpret_cast<T*>(reals ? address + elements * size_of(dtype) : address);
}
inline Epilogue advanced(Epilogue epilogue, i64 elements, DType dtype) {
  epilogue.addend = advanced(epilogue.addend, elements, dtype);
  epilogue.forward_output = advanced(epilogue.forward_output, elements, dtype);
  return epilogue;
}

// Groups of at most `members` threads, with up to `neighbours` columns side by side. Columns come
// first when a block is too small for both.
ReductionGroups make_groups(const Planner& planner, i64 lines, i64 columns, i64 members = 1,
                            i64 neighbours = kBlockThreads);
i64 blocks_of(const ReductionGroups& groups);

// The columns that make a 128-byte line of memory.
inline i64 vectors_in_a_line(bool wide) { return 32 / width_of(wide); }

// Each is defined in a file of this folder. A kernel without one is not supported on GPUs.
#define CT_CALL(name, Arguments, ...) void plan_##name(Planner& planner, const Arguments& call);
#include "crosstrain/calls.def"
#undef CT_CALL

void plan_depthwise(Planner& planner, const ConvArgs& call, bool backward);
void plan_depthwise_weights(Planner& planner, const ConvArgs& call);

// A dense copy of a 16-bit array in workspace, with zeros to fill `padded`. Axis 0 is the fastest,
// and is padded to a multiple of 8.
struct PadAxis {
  i64 extent;
  i64 stride;
  i64 padded = extent;
};
Real* padded_copy(Planner& planner, const Real* source, std::vector<PadAxis> axes);

// Sorts each row of `p.x`. Without `p.indices`, it returns the sorted keys.
const u64* sort_rows(Planner& planner, SortParameters p, i64 rows, i64 columns);

}  // namespace ct::gpu
