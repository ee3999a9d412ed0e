// The kernels that move rows by index. A thread takes one run of one row of the result.
#pragma once

#include "kernels/teams.hpp"

namespace ct::kernels {

template <int kWidth>
CT_INLINE void gather(const IndexParameters& p, u32 block) {
  const IndexArgs& call = p.index;
  const Seat seat = take_seat(p.teams, block);
  if (!seat.active) return;
  const Division line = divide(seat.line, p.outer_lines);
  const i32 index = device::load(call.indices + line.remainder);
  const u32 column = seat.column * kWidth;
  Run<kWidth> run{};
  if (index >= 0 && index < call.extent) {
    run =
        load_run<kWidth>(call.table + (line.quotient * call.extent + index) * call.inner + column);
  } else if (column == 0) {
    device::store(call.fault, 1);
  }
  store_run(call.rows + seat.line * call.inner + column, run);
}
CT_EITHER_WIDTH(ct_gather, IndexParameters, gather)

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

// A pass of a merge sort. Keys are distinct, so a key's place is the number of keys below it.
CT_INLINE void ct_sort_indices(const SortParameters& p, u32 block) {
  const u32 own = block * kBlockThreads + device::thread_index();
  if (own >= p.count) return;
  const auto key_at = [&](u32 i) {
    return p.run_bits == 0 ? u64{u32(device::load(p.indices + i))} << 32 | i
                           : device::load(p.source + i);
  };
  const u64 key = key_at(own), merged = u64{1} << (p.run_bits + kSortFanBits);
  const u32 run = 1u << p.run_bits, first = own & ~(merged - 1);
  const u32 end = lesser<u64>(first + merged, p.count);
  u32 place = first;
  CT_ROLLED for (u32 begin = first; begin < end; begin += run) {
    place += count_below(key, lesser(run, end - begin), [&](u32 i) { return key_at(begin + i); });
  }
  device::store(p.target + place, key);
}

// Each row of the table collects its own terms, in their order: from the sorted keys, or from a
// scan of the indices when they are few.
template <int kWidth>
CT_INLINE void scatter_add(const IndexParameters& p, u32 block) {
  const IndexArgs& call = p.index;
  const Seat seat = take_seat(p.teams, block);
  if (!seat.active) return;
  const Division line = divide(seat.line, p.outer_lines);
  const u32 column = seat.column * kWidth, count = call.count, own = line.remainder;
  const float* rows = call.rows + line.quotient * call.count * call.inner + column;

  Run<kWidth> sum{};
  u32 largest = 0;  // as unsigned, so that it shows a negative index too
  if (p.sorted) {
    const auto key_at = [&](u32 i) { return device::load(p.sorted + i); };
    const u32 end = count_below(u64{own + 1} << 32, count, key_at);
    for (u32 i = count_below(u64{own} << 32, end, key_at); i < end; ++i) {
      sum += load_run<kWidth>(rows + u32(key_at(i)) * call.inner);
    }
    largest = key_at(count - 1) >> 32;
  } else {
    CT_ROLLED for (u32 i = 0; i < count; ++i) {
      const u32 index = device::load(call.indices + i);
      if (index == own) sum += load_run<kWidth>(rows + i * call.inner);
      largest = greater(largest, index);
    }
  }
  store_run(call.table + seat.line * call.inner + column, sum);
  if (largest >= call.extent && seat.line == 0 && column == 0) device::store(call.fault, 1);
}
CT_EITHER_WIDTH(ct_scatter_add, IndexParameters, scatter_add)

template <int kWidth>
CT_INLINE Run<kWidth> load_bytes(const u8* bytes) {
  const u32 word =
      kWidth == 1 ? device::load(bytes) : device::load(reinterpret_cast<const u32*>(bytes));
  Run<kWidth> run;
  CT_EACH(i, kWidth) run[i] = float(word >> (8 * i) & 0xff);
  return run;
}

template <int kWidth>
CT_INLINE void move_batch(const BatchParameters& p, const BatchPart& part, u32 block) {
  const BatchArray& array = part.array;
  const Seat seat = take_seat(part.teams, block - part.first_block);
  if (!seat.active) return;
  i64 sample = i64{device::load(p.cursor)} + seat.line;
  if (p.order) sample = device::load(p.order + sample);
  const i64 column = i64{seat.column} * kWidth, offset = sample * array.width + column;
  float* batch = static_cast<float*>(array.batch) + seat.line * array.width + column;
  if (p.storing) {
    store_run(static_cast<float*>(array.samples) + offset, load_run<kWidth>(batch));
  } else if (array.dtype == DType::uint8) {
    store_run(batch, load_bytes<kWidth>(static_cast<const u8*>(array.samples) + offset));
  } else {
    store_run(batch, load_run<kWidth>(static_cast<const float*>(array.samples) + offset));
  }
}

// load_batch and store_batch. The arrays have a range of blocks each.
CT_INLINE void ct_move_batch(const BatchParameters& p, u32 block) {
  int number = p.count - 1;
  CT_ROLLED while (p.parts[number].first_block > block)-- number;
  const BatchPart& part = p.parts[number];
  if (part.wide) return move_batch<4>(p, part, block);
  move_batch<1>(p, part, block);
}

}  // namespace ct::kernels
