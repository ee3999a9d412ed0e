#include "gpu/launch/tiling.hpp"

#include <cmath>
#include <limits>

namespace ct::gpu {
namespace {

struct TiledKernel {
  Entry entry;
  std::string_view entry_name;
  Family family;
  int threads;
  int rows;
  int columns;
  int k;
  int thread_rows;
  int thread_columns;
  int width;
  DType dtype =
      DType::float32;  // any other runs on matrix cores, with a wave's share for a thread's

  std::string name() const {
    const std::string_view sizes = entry_name.substr(entry_name.find_first_of("123456789"));
    return std::string(dtype == DType::float32 ? sizes : sizes.substr(0, sizes.rfind('_')));
  }
};

constexpr TiledKernel kTiledKernels[] = {
#define CT_TILED_ENTRY(name, threads, Parameters, ...) \
  {Entry::name, #name, Family::Parameters, threads, __VA_ARGS__},
#define CT_ENTRY(...)
#include "kernels/entries.def"
#undef CT_ENTRY
#undef CT_TILED_ENTRY
};

// A compute unit, in cycles. The figures are fitted to benchmarks/tiles.py's times on an H100, with
// less bandwidth than its cache gives. They only have to rank the tiles.
constexpr double kLanes = 175;          // threads' multiply-adds, or their like, each cycle
constexpr double kLoneWaveLanes = 40;   // and those of any one wave
constexpr double kMemoryLatency = 375;  // which no step of a lone block can beat
constexpr double kLaunchCycles = 5200;  // of the launch that adds up splits
constexpr double kFloatsPerCycle = 4;   // its share of the memory's bandwidth
constexpr double kSharedLoadCost = 10;  // in multiply-adds: four floats pass a narrow port
constexpr double kGlobalLoadCost = 23;  // with its address, bounds and stores to shared memory
constexpr double kStepCost = 40;        // barrier and loop
constexpr double kSetUpCost = 170;      // before the first step
constexpr double kResultCost = 30;      // for each sum that a thread holds
constexpr double kLeavingCycles = 155;  // for each result that a thread of a lone block writes

constexpr int kSmallTileSide = 32;
constexpr i64 kMaxWorkspaceFloats = 1 << 24;

// For matrix cores. These are estimates from published rates, which no measurement has checked.
constexpr double kMatrixTerms = 1024;  // multiply-adds each cycle
constexpr double kCachedHalves = 20;   // 16-bit operands from the cache each cycle

double matrix_cycles(const Planner& planner, const TiledKernel& kernel, i64 blocks, i64 steps) {
  const double results = kernel.rows * kernel.columns;
  const double step =
      kernel.k * std::max(results / kMatrixTerms, (kernel.rows + kernel.columns) / kCachedHalves);
  const double ends = kSetUpCost + results / kFloatsPerCycle / 2;
  const i64 each = ceil_divide(blocks, planner.device.compute_units),
            resident = 512 / kernel.threads;
  return std::max(each * (steps * step + ends),
                  ceil_divide(each, resident) * (steps + 2) * kMemoryLatency);
}

double plain_cycles(const Planner& planner, const TiledKernel& kernel, i64 all_blocks, i64 steps) {
  const int sums = kernel.thread_rows * kernel.thread_columns;
  const int terms = kernel.k * kernel.rows * kernel.columns / (sums * kernel.threads);
  const int loads = (kernel.rows + kernel.columns) * kernel.k / (kernel.threads * kernel.width);
  const double step =
      terms * (sums + kSharedLoadCost * (kernel.thread_rows + kernel.thread_columns) / 4) +
      loads * kGlobalLoadCost + kStepCost;
  const double ends = kSetUpCost + sums * kResultCost;

  const i64 blocks = ceil_divide(all_blocks, planner.device.compute_units);
  const i64 resident_blocks = (sums > 32 ? 256 : 512) / kernel.threads;  // as registers allow
  const double issuing = blocks * kernel.threads * (steps * step + ends) / kLanes;
  const double pace = planner.device.wave_size / kLoneWaveLanes;
  const double leaving = kLeavingCycles * kernel.rows * kernel.columns / kernel.threads;
  const double lone_block =
      steps * std::max(kMemoryLatency, pace * step) + pace * ends + kMemoryLatency + leaving;
  const double waiting = ceil_divide(blocks, resident_blocks) * lone_block;
  // The longer of the two rules, but they never overlap perfectly.
  return std::sqrt(std::hypot(issuing * issuing, waiting * waiting));
}

double estimate_cycles(const Planner& planner, const TiledKernel& kernel, const GemmShape& shape,
                       i64 tiles, i64 splits, i64 steps) {
  const auto model = kernel.dtype == DType::float32 ? plain_cycles : matrix_cycles;
  double cycles = model(planner, kernel, tiles * splits, steps);
  if (splits > 1) {
    const double floats = 2.0 * splits * shape.matrices * shape.rows * shape.columns;
    cycles += kLaunchCycles + floats / (kFloatsPerCycle * planner.device.compute_units);
  }
  return cycles;
}

std::vector<TiledKernel> candidates(const Planner& planner, Family family, const GemmShape& shape) {
  std::vector<TiledKernel> fitting;
  for (const TiledKernel& kernel : kTiledKernels) {
    if (kernel.family != family || kernel.dtype != shape.dtype ||
        (kernel.width == 4 && !shape.wide))
      continue;
    if (kernel.name() == planner.variant.tile) return {kernel};
    if (planner.device.small_tiles && kernel.width < 8 && kernel.rows > kSmallTileSide) continue;
    if (kernel.width == 8 || kernel.width == width_of(shape.wide)) fitting.push_back(kernel);
  }
  return fitting;
}

std::vector<i64> split_counts(const Planner& planner, const GemmShape& shape, i64 tiles,
                              i64 steps) {
  if (planner.variant.split || planner.variant.unsplit) return {planner.choose_splits(steps, 1, 1)};
  const i64 most =
      std::min(steps, kMaxWorkspaceFloats / shape.matrices / shape.rows / shape.columns);
  if (planner.variant.splits) return {std::clamp<i64>(most, 1, planner.variant.splits)};
  std::vector<i64> counts{1};
  // Each of these gives every compute unit the same number of blocks, or just under.
  for (const int blocks : {1, 2, 3, 4, 6, 8, 12, 16}) {
    const i64 splits = std::min(i64{blocks} * planner.device.compute_units / tiles, most);
    if (splits > counts.back()) counts.push_back(splits);
  }
  return counts;
}

}  // namespace

Tiling choose_tiling(const Planner& planner, Family family, const GemmShape& shape) {
  // With room for the padding of the last tile.
  constexpr i64 kLimit = kMaxIndex - 255;
  TileGrid grid{};
  grid.rows = planner.narrow(shape.rows, "rows in a product", kLimit);
  grid.columns = planner.narrow(shape.columns, "columns in a product", kLimit);
  grid.k = planner.narrow(shape.k, "terms in a sum", kLimit);

  Tiling best{};
  double least = std::numeric_limits<double>::infinity();
  for (const TiledKernel& kernel : candidates(planner, family, shape)) {
    grid.row_tiles = divisor(ceil_divide(shape.rows, kernel.rows));
    grid.column_tiles = divisor(ceil_divide(shape.columns, kernel.columns));
    const i64 tiles = shape.matrices * grid.row_tiles.value * grid.column_tiles.value;
    const i64 all_steps = std::max<i64>(ceil_divide(shape.k, kernel.k), 1);
    for (const i64 wanted : split_counts(planner, shape, tiles, all_steps)) {
      const i64 steps = ceil_divide(all_steps, wanted), splits = ceil_divide(all_steps, steps);
      const double cycles = estimate_cycles(planner, kernel, shape, tiles, splits, steps);
      if (cycles >= least) continue;
      least = cycles;
      grid.k_per_split = i32(steps * kernel.k);
      grid.splits = divisor(splits);
      best = {kernel.entry, grid, kernel.rows};
    }
  }
  return best;
}

std::vector<std::string> tile_names() {
  std::vector<std::string> names;
  for (const TiledKernel& kernel : kTiledKernels) {
    if (std::find(names.begin(), names.end(), kernel.name()) == names.end()) {
      names.push_back(kernel.name());
    }
  }
  return names;
}

bool aligned(const Destination& destination) {
  const Trained &matrix = destination.matrix, &sums = destination.column_sums;
  return aligned(destination.epilogue) &&
         aligned(matrix.values, matrix.first_moment, matrix.second_moment) &&
         aligned(sums.values, sums.first_moment, sums.second_moment);
}

Result contiguous_result(Real* values, DType dtype, i64 rows, i64 columns, const Epilogue& epilogue,
                         float* column_sums) {
  Destination destination{};
  destination.matrix.values = values;
  destination.column_sums.values = column_sums;
  destination.epilogue = epilogue;
  destination.dtype = dtype;
  destination.wide = columns % 4 == 0 && aligned(destination);
  return {destination, 1, 1, rows, columns, {0, 0, columns, 1}};
}

SplitK::SplitK(Planner& planner, const Result& result, i64 splits)
    : planner_(planner), result_(result), splits_(splits), target_(result) {
  if (splits == 1) return;
  const i64 matrix = result.rows * result.columns, floats = result.outer * result.inner * matrix;
  const bool sums = result.destination.column_sums.values;
  split_stride_ = round_up(floats + (sums ? result.columns : 0), 8);
  float* shares = planner.reserve<float>(splits * split_stride_);
  target_.destination = {};
  target_.destination.matrix.values = shares;
  target_.destination.column_sums.values = sums ? advanced(shares, floats) : nullptr;
  target_.destination.wide = result.columns % 4 == 0;
  target_.strides = {result.inner * matrix, matrix, result.columns, 1};
}

void SplitK::finish() const {
  if (splits_ == 1) return;
  constexpr i64 kSplitsPerThread = 8;
  const bool wide = result_.destination.wide && result_.columns % 4 == 0;
  const i64 lines = result_.outer * result_.inner * result_.rows;
  SplitKParameters p{};
  p.groups = make_groups(planner_, lines + (result_.destination.column_sums.values ? 1 : 0),
                         result_.columns / width_of(wide), ceil_divide(splits_, kSplitsPerThread),
                         vectors_in_a_line(wide));
  p.partial = target_.destination.matrix.values;
  p.split_stride = split_stride_;
  p.splits = i32(splits_);
  p.matrix_lines = u32(lines);
  p.columns = i32(result_.columns);
  p.rows = divisor(result_.rows);
  p.inner = divisor(result_.inner);
  p.strides = result_.strides;
  p.destination = result_.destination;
  p.destination.wide = wide;
  planner_.launch(Entry::ct_split_k_reduce, blocks_of(p.groups), p);
  planner_.note("split " + std::to_string(splits_) + " ways");
}

}  // namespace ct::gpu
