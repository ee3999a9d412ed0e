// A stable merge sort of each row, by ranks: a thread takes one key, and finds its place in the
// merged run by a binary search in each of the runs that are merged.
#pragma once

#include "kernels/array.hpp"

namespace ct::kernels {

// How many of `count` ascending keys, given by `key_at`, are below `key`.
template <class KeyAt>
CT_INLINE u32 count_below(u64 key, u32 count, KeyAt key_at) {
  u32 low = 0, high = count;
  CT_ROLLED while (low < high) {
    const u32 middle = (low + high) / 2;
    const bool below = key_at(middle) < key;
    low = below ? middle + 1 : low;
    high = below ? high : middle;
  }
  return low;
}

// Keys are distinct, so a key's place is the number of keys below it.
CT_INLINE void ct_sort(const SortParameters& p, u32 block) {
  const u32 element = block * kBlockThreads + device::thread_index();
  if (element >= p.count) return;
  const Division own = divide(element, p.columns);
  const u32 row_start = element - own.remainder;
  const auto key_at = [&](u32 i) {
    if (p.run_bits > 0) return device::load(p.source + row_start + i);
    return u64{sort_key(p.x.dtype, load_array<1>(p.x, row_start + i)[0]) ^ p.flipped_bits} << 32 |
           i;
  };
  const u64 key = key_at(own.remainder), merged = u64{1} << (p.run_bits + kSortFanBits);
  const u32 run = 1u << p.run_bits, first = own.remainder & ~(merged - 1);
  const u32 end = lesser<u64>(first + merged, p.columns.value);
  u32 place = first;
  CT_ROLLED for (u32 begin = first; begin < end; begin += run) {
    place += count_below(key, lesser(run, end - begin), [&](u32 i) { return key_at(begin + i); });
  }
  if (!p.indices) return device::store(p.target + row_start + place, key);
  if (place < p.kept) device::store(p.indices + own.quotient * p.kept + place, i32(key));
}

}  // namespace ct::kernels

CT_ENTRY(ct_sort, 256, SortParameters)
