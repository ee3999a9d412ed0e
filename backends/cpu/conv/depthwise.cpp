// A depthwise convolution does so little with each cell that a copy would double its time. These
// kernels stream rows where they lie, and use each loaded cell for all the taps across that see it.
// That takes the window's width and stride as constants; its height can be any. Tasks take rows.
#include "cpu/conv/depthwise.hpp"

#include "cpu/conv/panels.hpp"
#include "cpu/conv/partial_gradients.hpp"
#include "cpu/conv/prefetch.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu {
namespace {

constexpr int kCells = 8;  // that a kernel holds in registers
constexpr int kMostTapRows = 16;

// One row of results, or for the weight gradient one row of y, and the rows that its taps meet.
struct Row {
  struct Taps {
    const float* source;
    float* weights;
  };
  Taps taps[kMostTapRows];
  int tap_rows;
  float* cells;
  i64 width;
  i64 source_width;
  i64 channels;
  i64 padding;
};

// A bit for each of `count` columns from `first` that lies inside [0, width).
u32 inside_bits(i64 first, int count, i64 width) {
  const Overlap overlap = overlap_of({first, first + count}, width);
  return ((1u << overlap.inside) - 1) << overlap.before;
}

template <int kSize, int kStride, Pass kPass>
struct Slide {
  static constexpr bool kIsBackward = kPass == Pass::data;
  static constexpr int kBehind = (kSize - 1) / kStride;
  static constexpr int kSources =
      kIsBackward ? kBehind + kCells / kStride : (kCells - 1) * kStride + kSize;

  // Calls body(cell, tap, source) for each pair of a cell and a source that a tap joins.
  template <class Body>
  static CT_INLINE void for_each_pair(const float* sources, u32 inside, i64 pitch, i64 count,
                                      Body body) {
    CT_UNROLL
    for (int j = 0; j < kSources; ++j, sources += pitch) {
      if (!(inside >> j & 1)) continue;
      const Vec source = load(sources, count);
      CT_UNROLL
      for (int cell = 0; cell < kCells; ++cell) {
        const int tap = kIsBackward ? cell - (j - kBehind) * kStride : j - cell * kStride;
        if (tap >= 0 && tap < kSize) body(cell, tap, source);
      }
    }
  }

  static void run(const Row& row, Prefetcher& prefetcher) {
    const i64 pitch = row.channels;
    // Backward, the first cell is one that a window starts on.
    for (i64 first = kIsBackward ? -(row.padding % kStride) : 0; first < row.width;
         first += kCells) {
      const i64 column =
          kIsBackward ? (first + row.padding) / kStride - kBehind : first * kStride - row.padding;
      const u32 sources_inside = inside_bits(column, kSources, row.source_width);
      const u32 cells_inside = inside_bits(first, kCells, row.width);
      for_each_vector(pitch, [&](i64 c, i64 count) CT_LAMBDA {
        prefetcher.fetch_portion();
        float* const at = row.cells + (first * pitch + c);
        Vec cells[kCells];
        CT_UNROLL
        for (int i = 0; i < kCells; ++i) {
          cells[i] =
              kPass == Pass::weights && cells_inside >> i & 1 ? load(at + i * pitch, count) : Vec{};
        }
        for (int number = 0; number < row.tap_rows; ++number) {
          const float* sources = row.taps[number].source + (column * pitch + c);
          float* const weights = row.taps[number].weights + c;
          Vec taps[kSize];
          CT_UNROLL
          for (int t = 0; t < kSize; ++t)
            taps[t] = kPass == Pass::weights ? Vec{} : load(weights + t * pitch, count);
          for_each_pair(sources, sources_inside, pitch, count,
                        [&](int i, int t, Vec source) CT_LAMBDA {
                          if (kPass == Pass::weights) {
                            taps[t] = multiply_add(source, cells[i], taps[t]);
                          } else {
                            cells[i] = multiply_add(source, taps[t], cells[i]);
                          }
                        });
          CT_UNROLL
          for (int t = 0; t < kSize; ++t) {
            if (kPass == Pass::weights)
              store(weights + t * pitch, load(weights + t * pitch, count) + taps[t], count);
          }
        }
        CT_UNROLL
        for (int i = 0; i < kCells; ++i) {
          if (kPass != Pass::weights && cells_inside >> i & 1)
            store(at + i * pitch, cells[i], count);
        }
      });
    }
  }
};

using Slider = void (*)(const Row&, Prefetcher&);

template <int kSize, int kStride>
Slider slider_for(Pass pass) {
  if (pass == Pass::forward) return Slide<kSize, kStride, Pass::forward>::run;
  if (pass == Pass::data) return Slide<kSize, kStride, Pass::data>::run;
  return Slide<kSize, kStride, Pass::weights>::run;
}

Slider slider_for(const WindowAxis& axis, Pass pass) {
  if (axis.dilation != 1 || axis.stride > 2 || axis.padding < 0) return nullptr;
  const bool is_strided = axis.stride == 2;
  if (axis.size == 3) return is_strided ? slider_for<3, 2>(pass) : slider_for<3, 1>(pass);
  if (axis.size == 5) return is_strided ? slider_for<5, 2>(pass) : slider_for<5, 1>(pass);
  return axis.size == 7 && !is_strided ? slider_for<7, 1>(pass) : nullptr;
}

// Row `number` of the whole batch.
Row make_row(const ConvArgs& conv, bool is_backward, i64 number, float* weights) {
  const Images source = is_backward ? outputs_of(conv) : inputs_of(conv);
  const Images target = is_backward ? inputs_of(conv) : outputs_of(conv);
  const WindowAxis& axis = conv.height;
  const i64 image = number / target.height;
  const i64 position = number % target.height;
  Row row;
  row.tap_rows = 0;
  for (i64 tap = 0; tap < axis.size; ++tap) {
    const i64 offset = tap * axis.dilation - axis.padding;
    if (is_backward && (position - offset) % axis.stride != 0) continue;
    const i64 at =
        is_backward ? (position - offset) / axis.stride : position * axis.stride + offset;
    if (at < 0 || at >= source.height) continue;
    row.taps[row.tap_rows++] = {source.at(image, at, 0),
                                weights + tap * conv.width.size * conv.groups};
  }
  row.cells = target.data + number * target.row_stride();
  row.width = target.width;
  row.source_width = source.width;
  row.channels = conv.groups;
  row.padding = conv.width.padding;
  return row;
}

// The kernels hop from cell to cell, which the processor's prefetchers do not follow.
void slide_along(const ConvArgs& conv, bool is_backward, Slider slide, const Row& row, i64 number) {
  const Images source = is_backward ? outputs_of(conv) : inputs_of(conv);
  const Images target = is_backward ? inputs_of(conv) : outputs_of(conv);
  const i64 rows = conv.batch * target.height;
  const i64 ahead = number + conv.height.size / 2 + 2;
  Prefetcher prefetcher(divide_up(row.width, kCells) * divide_up(row.channels, kLanes));
  prefetcher.add(source.data, conv.batch * source.image_stride(), {ahead, ahead + 1}, rows);
  prefetcher.add(target.data, rows * target.row_stride(), {number + 1, number + 2}, rows);
  slide(row, prefetcher);
}

void convolve_rows(const ConvArgs& conv, bool is_backward, Slider slide, Range rows,
                   float* scratch) {
  const Images target = is_backward ? inputs_of(conv) : outputs_of(conv);
  for (i64 number = rows.begin; number < rows.end; ++number) {
    Row row = make_row(conv, is_backward, number, conv.weights);
    if (!is_empty(conv.epilogue)) row.cells = scratch;
    slide_along(conv, is_backward, slide, row, number);
    if (!is_empty(conv.epilogue)) finish_row(conv.epilogue, scratch, target, number);
  }
}

void correlate_rows(const ConvArgs& conv, Slider slide, Range rows, float* weights, float* bias,
                    float* sums) {
  // Sums start afresh this often, which keeps their rounding error small.
  constexpr i64 kRunRows = 32;
  const i64 count = weight_count(conv);
  fill_run(weights, Vec{}, count);
  if (bias) fill_run(bias, Vec{}, conv.groups);
  for (i64 first = rows.begin; first < rows.end; first += kRunRows) {
    fill_run(sums, Vec{}, count + conv.groups);
    for (i64 number = first; number < std::min(rows.end, first + kRunRows); ++number) {
      const Row row = make_row(conv, false, number, sums);
      slide_along(conv, false, slide, row, number);
      if (bias) add_rows(sums + count, row.cells, row.channels, row.width, row.channels);
    }
    add_rows(weights, sums, 0, 1, count);
    if (bias) add_rows(bias, sums + count, 0, 1, conv.groups);
  }
}

}  // namespace

bool prepare_sliding_depthwise(const ConvArgs& conv, Pass pass, Builder& builder) {
  const Slider slide = slider_for(conv.width, pass);
  const bool is_backward = pass == Pass::data;
  const Images target = is_backward ? inputs_of(conv) : outputs_of(conv);
  const i64 rows = conv.batch * target.height;
  if (!slide || !is_depthwise(conv) || conv.height.size > kMostTapRows) return false;
  const i64 cycles = rows * target.row_stride() * taps_of(conv) / kLanes;
  const i64 tasks = task_count(builder, cycles, rows);
  builder.variant("sliding depthwise");
  if (pass != Pass::weights) {
    const auto convolve = [=](i64 task, float* scratch) {
      convolve_rows(conv, is_backward, slide, part_of(rows, tasks, task), scratch);
    };
    builder.stage(tasks, convolve, is_empty(conv.epilogue) ? 0 : target.row_stride());
    return true;
  }
  const i64 wanted = std::min<i64>(tasks, 4 * builder.threads());
  const PartialGradients partial(
      conv, PartialGradients::affordable(conv, builder.threads(), wanted), builder);
  const auto correlate = [=](i64 part, float* scratch) {
    correlate_rows(conv, slide, part_of(rows, partial.parts(), part), partial.weights(part),
                   conv.bias_gradient ? partial.bias(part) : nullptr, scratch);
  };
  builder.stage(partial.parts(), correlate, weight_count(conv) + conv.groups);
  partial.add_stage(builder);
  return true;
}

}  // namespace ct::cpu
