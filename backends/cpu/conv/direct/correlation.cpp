// The convolution and its data gradient, as one computation: each cell of a target sums the taps of
// a window on a source. The gradient of a strided convolution falls into stride² phases, each with
// the taps that land on its cells, so no product is spent on zeros between strides.
//
// The first stage packs the weights into panels; in the second a task takes one block of cells.
#include <map>
#include <memory>

#include "cpu/conv/direct/blocks.hpp"
#include "cpu/conv/direct/direct.hpp"

namespace ct::cpu {
namespace {

// Position p of a phase is target cell first + p · target_step.
struct AxisPhase {
  struct Tap {
    i64 number;
    i64 offset;  // in the source
  };
  i64 first;
  i64 positions;
  std::vector<Tap> taps;
};

struct Axis {
  std::vector<AxisPhase> phases;
  Reach reach;
  i64 target_step;
};

Axis forward_axis(const WindowAxis& axis) {
  AxisPhase phase{0, axis.output, {}};
  for (i64 tap = 0; tap < axis.size; ++tap) {
    phase.taps.push_back({tap, tap * axis.dilation - axis.padding});
  }
  return {{phase}, reach_of(axis), 1};
}

Axis backward_axis(const WindowAxis& axis) {
  Axis result{{}, {divide_up(axis.input, axis.stride), 1, 0, 0, 1}, axis.stride};
  for (i64 first = 0; first < std::min(axis.stride, axis.input); ++first) {
    AxisPhase phase{first, divide_up(axis.input - first, axis.stride), {}};
    for (i64 tap = axis.size; tap-- > 0;) {
      const i64 distance = first + axis.padding - tap * axis.dilation;
      if (distance % axis.stride != 0) continue;
      phase.taps.push_back({tap, distance / axis.stride});
      result.reach.lowest = std::min(result.reach.lowest, distance / axis.stride);
      result.reach.highest = std::max(result.reach.highest, distance / axis.stride);
    }
    result.phases.push_back(phase);
  }
  if (axis.stride == 1 && (axis.padding - result.reach.lowest) % axis.dilation == 0)
    result.reach.spacing = axis.dilation;
  return result;
}

class Correlation {
 public:
  Correlation(const ConvArgs& conv, bool is_backward, Builder& builder)
      : conv_(conv),
        is_backward_(is_backward),
        is_depthwise_(is_depthwise(conv)),
        target_(is_backward ? inputs_of(conv) : outputs_of(conv)),
        down_(is_backward ? backward_axis(conv.height) : forward_axis(conv.height)),
        across_(is_backward ? backward_axis(conv.width) : forward_axis(conv.width)) {
    const Images source = is_backward ? outputs_of(conv) : inputs_of(conv);
    tap_k_ = source.channels / conv.groups;
    panels_ = make_panels(conv, is_backward);
    threads_ = builder.threads_for(direct_cycles(conv), builder.threads());
    const i64 cell_floats = source.channels * down_.reach.step * across_.reach.step;
    blocks_ = {conv.batch, down_.reach.positions, across_.reach.positions, cell_floats,
               threads_,   builder.caches()};
    source_ = {source, panel_sources(conv, source), down_.reach, across_.reach, blocks_.largest()};
    slices_ =
        threads_ == 1 ? 1 : std::min<i64>(panels_.size(), divide_up(4 * threads_, blocks_.count()));
    list_phases();

    packed_ = builder.shared_scratch(total_width(panels_) * packed_rows());
    most_k_ = builder.caches().level2 / 4 / sizeof(float) / kPanelColumns;
    if (static_cast<i64>(steps_.size()) > most_k_) {
      partial_rows_ = multiples(blocks_.largest().cells(), kPanelColumns);
    }
  }

  i64 threads() const { return threads_; }
  i64 pack_count() const { return panels_.size() * std::max<i64>(1, taps_.size()); }
  i64 task_count() const { return blocks_.count() * slices_; }
  i64 scratch_floats() const {
    return source_.scratch_floats() + partial_rows_.size() * kPanelColumns;
  }

  // A packed panel is its bias, and then a row for each of `steps_`.
  void pack(i64 piece) const {
    const i64 pieces = std::max<i64>(1, taps_.size());
    const Panel& panel = panels_[piece / pieces];
    const i64 width = panel.width();
    float* packed = packed_panel(panel);
    const i64 tap = piece % pieces;
    for (i64 j = 0; j < width && tap == 0; j += kLanes) {
      const float* bias = conv_.epilogue.bias;
      store(packed + j, bias ? load(bias + panel.target + j, panel.columns - j) : Vec{});
    }
    if (taps_.empty()) return;
    pack_tap(conv_, is_backward_, panel, taps_[tap], {0, tap_k_},
             packed + width * (1 + tap * tap_k_));
  }

  void run(i64 task, float* scratch) const {
    const Block block = blocks_[task / slices_];
    const Range slice = part_of(panels_.size(), slices_, task % slices_);
    Prefetcher prefetcher(phases_.size() * count_tiles(block.cells(), panels_, slice));
    if (slices_ == 1) {
      const Range next{task + 1, task + 2};
      const Images& source = source_.images();
      prefetcher.add(source.data, conv_.batch * source.image_stride(), next, blocks_.count());
      prefetcher.add(target_.data, conv_.epilogue, conv_.batch * target_.image_stride(), next,
                     blocks_.count());
    }
    Product product{};
    product.prefetcher = &prefetcher;
    for (i64 number = slice.begin; number < slice.end; ++number) {
      const Panel& panel = panels_[number];
      if (number == slice.begin || panel.source != panels_[number - 1].source) {
        product.a = source_.fetch(block, panel.source, scratch);
      }
      for (const Phase& phase : phases_) {
        const Block part = part_in_phase(block, *phase.down, *phase.across);
        if (part.cells() == 0) continue;
        const i64 corner =
            panel.target +
            target_.index(block.images.begin,
                          phase.down->first + block.rows.begin * down_.target_step,
                          phase.across->first + block.columns.begin * across_.target_step);
        product.a_rows = phase.cells->windows.data();
        product.c_rows = phase.cells->targets.data();
        product.rows = part.cells();
        product.c = target_.data + corner;
        product.epilogue = epilogue_at(conv_.epilogue, corner);
        multiply_deep(product, panel, phase.steps, scratch + source_.scratch_floats());
      }
    }
  }

 private:
  struct CellLists {
    std::vector<i64> windows;
    std::vector<i64> targets;
  };

  struct Phase {
    const AxisPhase* down;
    const AxisPhase* across;
    const CellLists* cells;
    Range steps;
  };

  // A later phase may be one position shorter than the first.
  static Block part_in_phase(Block block, const AxisPhase& down, const AxisPhase& across) {
    block.rows.end = std::min(block.rows.end, down.positions);
    block.columns.end = std::min(block.columns.end, across.positions);
    return block;
  }

  const CellLists& cell_lists(const Block& block) {
    const auto [entry, is_new] = cell_lists_.try_emplace({block.rows.end, block.columns.end});
    if (is_new) {
      entry->second = {source_.list_windows(block),
                       list_cells(block, target_, down_.target_step, across_.target_step)};
    }
    return entry->second;
  }

  void list_phases() {
    for (const AxisPhase& down : down_.phases) {
      for (const AxisPhase& across : across_.phases) {
        const i64 first = steps_.size();
        for (const AxisPhase::Tap& row : down.taps) {
          for (const AxisPhase::Tap& column : across.taps) {
            taps_.push_back(row.number * conv_.width.size + column.number);
            const i64 cell = source_.tap_offset(row.offset - down_.reach.lowest,
                                                column.offset - across_.reach.lowest);
            for (i64 c = 0; c < tap_k_; ++c) steps_.push_back(cell + c);
          }
        }
        const CellLists& cells = cell_lists(part_in_phase(blocks_.largest(), down, across));
        phases_.push_back({&down, &across, &cells, {first, static_cast<i64>(steps_.size())}});
      }
    }
  }

  i64 packed_rows() const { return 1 + steps_.size(); }
  float* packed_panel(const Panel& panel) const {
    return packed_.data() + panel.offset * packed_rows();
  }

  // Takes K in pieces whose weights stay in cache, with the sums so far in `partial`.
  void multiply_deep(const Product& whole, const Panel& panel, Range steps, float* partial) const {
    const float* packed = packed_panel(panel);
    const i64 pieces = std::max<i64>(1, divide_up(steps.size(), most_k_));
    for (i64 piece = 0; piece < pieces; ++piece) {
      const Range k_count = part_of(steps.size(), pieces, piece);
      Product product = whole;
      product.a_steps = steps_.data() + steps.begin + k_count.begin;
      product.k_count = k_count.size();
      product.b = packed + (1 + steps.begin + k_count.begin) * panel.width();
      product.columns = panel.columns;
      product.start = piece == 0 ? packed : partial;
      product.start_stride = piece == 0 ? 0 : kPanelColumns;
      if (piece + 1 < pieces) {
        product.c = partial;
        product.c_rows = partial_rows_.data();
        product.columns = panel.width();
        product.epilogue = {};
      }
      is_depthwise_ ? multiply_lanewise(product) : multiply(product);
    }
  }

  ConvArgs conv_;
  bool is_backward_;
  bool is_depthwise_;
  Images target_;
  Axis down_;
  Axis across_;
  i64 tap_k_;
  i64 most_k_;
  i64 threads_;
  i64 slices_;  // of the panels, where blocks alone are too few to share
  Blocks blocks_;
  WindowSource source_;
  std::vector<Panel> panels_;
  std::vector<Phase> phases_;
  std::map<std::pair<i64, i64>, CellLists> cell_lists_;  // by rows and columns
  std::vector<i64> taps_;                                // in the order of the phases
  std::vector<i64> steps_;  // for each of those taps, its channels' offsets in a window
  std::vector<i64> partial_rows_;
  SharedScratch packed_;
};

}  // namespace

void prepare_direct(const ConvArgs& conv, bool is_backward, Builder& builder) {
  const auto plan = std::make_shared<const Correlation>(conv, is_backward, builder);
  builder.variant(is_depthwise(conv) ? "depthwise" : "direct");
  builder.split(plan->pack_count(), 1, weight_count(conv) / 4, [plan](Range pieces, float*) {
    for (i64 piece = pieces.begin; piece < pieces.end; ++piece) plan->pack(piece);
  });
  const i64 tasks = plan->threads() == 1 ? 1 : plan->task_count();
  builder.stage(
      tasks,
      [plan, tasks](i64 task, float* scratch) {
        const Range share = part_of(plan->task_count(), tasks, task);
        for (i64 number = share.begin; number < share.end; ++number) plan->run(number, scratch);
      },
      plan->scratch_floats());
}

}  // namespace ct::cpu
