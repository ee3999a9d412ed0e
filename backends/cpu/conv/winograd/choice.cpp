// Estimates, in cycles of a core with two multiply-adds per cycle, whether transforms pay.

#include "cpu/conv/panels.hpp"
#include "cpu/conv/winograd/gemm.hpp"
#include "cpu/conv/winograd/winograd.hpp"

namespace ct::cpu::winograd {
namespace {

// Transformed weights beyond this would be immodest scratch memory.
constexpr i64 kMostWeightFloats = 10 << 20;
// A small call saves too little to be worth any accuracy; a coarse method has to save more.
constexpr double kMostShare = 0.9;  // of the direct time
constexpr double kLeastSaving = 20'000;
constexpr i64 kLeastCoarseTiles = 96;

struct Shape {
  double k_count;  // channels that one result sums
  double sources;  // vectors in a cell
  double targets;

  // A tile one vector wide loads an operand for every multiply-add.
  double product_cycles() const { return k_count * targets * (targets == 1 ? 0.7 : 0.5); }
};

double transform_cycles(const Tiling& tiling, i64 cells_across) {
  return 1.5 * tiling.points() + 1.5 * tiling.down.method->points() * cells_across;
}

double tiled_cycles(const Tiling& tiling, const Shape& shape, Pass pass, const Builder& builder) {
  const Method& across = *tiling.across.method;
  const double tile =
      tiling.points() * (shape.product_cycles() + 1.5 * shape.targets) +
      shape.sources * transform_cycles(tiling, across.inputs.step) +
      shape.targets * transform_cycles(tiling, across.cells()) * (tiling.scatters ? 3 : 1);
  // Transformed weights that outgrow the cache go out to memory and back.
  const double vectors = tiling.points() * shape.k_count * shape.targets;
  const bool are_cached = vectors * sizeof(Vec) <= builder.caches().level2;
  const double weights = vectors * (are_cached ? 6 : 16);
  const i64 threads = builder.threads();
  if (pass == Pass::weights) return tiling.tiles() * tile + threads * weights;
  // A thread with few tiles waits for the weights, and takes as long as with several.
  constexpr i64 kLeastTiles = 8;
  const i64 runs = tiling.scatters ? divide_up(tiling.images, threads) * tiling.rows
                                   : divide_up(tiling.runs(), threads);
  const i64 share = std::max(kLeastTiles, runs * tiling.run_tiles);
  return threads * share * tile + weights;
}

std::vector<Tiling> list_tilings(const ConvArgs& conv, bool is_backward) {
  std::vector<Tiling> tilings;
  for (const AxisMethod& down : methods_for(conv.height, is_backward)) {
    for (const AxisMethod& across : methods_for(conv.width, is_backward)) {
      tilings.emplace_back(down, across, conv.batch,
                           is_backward ? inputs_of(conv) : outputs_of(conv));
    }
  }
  if (!is_backward || conv.height.padding < 0 || conv.width.padding < 0) return tilings;
  // Scattering takes an image at a time, which must fit the cache.
  constexpr i64 kMostImageTiles = 36;
  for (Tiling tiling : list_tilings(conv, false)) {
    tiling.scatters = true;
    if (tiling.runs_per_row == 1 && tiling.rows * tiling.run_tiles <= kMostImageTiles) {
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace

std::optional<Tiling> choose_tiling(const ConvArgs& conv, Pass pass, const Builder& builder) {
  const bool is_backward = pass == Pass::data;
  const Images source = is_backward ? outputs_of(conv) : inputs_of(conv);
  const Images target = is_backward ? inputs_of(conv) : outputs_of(conv);
  if (taps_of(conv) == 1 || (conv.groups > 1 && target.channels / conv.groups % kLanes != 0)) {
    return {};
  }
  const i64 k_count = source.channels / conv.groups;
  const Shape shape{static_cast<double>(k_count),
                    static_cast<double>(divide_up(source.channels, kLanes)),
                    static_cast<double>(divide_up(target.channels, kLanes))};
  const double cells = conv.batch * target.height * target.width;
  const double strides = is_backward ? conv.height.stride * conv.width.stride : 1;
  const double moved =
      static_cast<double>(conv.batch) * (source.image_stride() + target.image_stride()) / kLanes;
  const double direct = cells * taps_of(conv) / strides * shape.product_cycles() + 2 * moved;
  double least = kMostShare * direct - kLeastSaving;
  std::optional<Tiling> best;
  for (const Tiling& tiling : list_tilings(conv, is_backward)) {
    if (tiling.points() * k_count * target.channels > kMostWeightFloats) continue;
    // Sigmoid and tanh leave results far smaller than the sums, so an error looks larger.
    if (tiling.is_coarse() &&
        (tiling.tiles() < kLeastCoarseTiles || !is_piecewise_linear(conv.epilogue))) {
      continue;
    }
    const double cycles = tiled_cycles(tiling, shape, pass, builder);
    if (cycles >= least) continue;
    least = cycles;
    best = tiling;
  }
  return best;
}

}  // namespace ct::cpu::winograd
