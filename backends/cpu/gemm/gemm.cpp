// c (m, n) = a (m, k) · b (k, n), in up to three stages: pack a, multiply, and add up the slices of
// k. A small GEMM has only the middle one, and reads both operands where they lie.
#include "cpu/gemm/gemm.hpp"

#include "cpu/rows.hpp"

namespace ct::cpu::gemm {
namespace {

void add_slices(const Gemm& gemm, Range rows, float* sums) {
  const GemmArgs& g = gemm.arguments;
  const Destination results = Destination::of_gemm(g);
  const i64 slices = gemm.plan.slices;
  const i64 slice_floats = gemm.slice_floats();
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const float* first = gemm.slices.data() + row * gemm.slice_stride();
    for_each_vector(g.n, [&](i64 i, i64 count) CT_LAMBDA {
      Vec sum = load(first + i, count);
      for (i64 slice = 1; slice < slices; ++slice) {
        sum += load(first + slice * slice_floats + i, count);
      }
      store(sums + i, sum);
    });
    if (row < g.m) {
      results.finish(sums, 0, row * results.stride, 0, 1, g.n);
    } else {
      results.of_column_sums(g).finish(sums, 0, 0, 0, 1, g.n);
    }
  }
}

// The offsets that some rows and columns of some matrices cover.
Range span_of(const GemmArgs& g, const MatrixStrides& strides, Range matrices, Range rows,
              Range columns) {
  const Range outer{matrices.begin / g.inner, divide_up(matrices.end, g.inner)};
  const Range span = sweep(sweep({0, 1}, columns, strides.column), rows, strides.row);
  return sweep(sweep(span, {0, g.inner}, strides.inner), outer, strides.outer);
}

// For the work that finishes some rows of some matrices.
void declare_results(const GemmArgs& g, Range matrices, Range rows, bool has_column_sums,
                     Footprint& footprint) {
  const MatrixStrides strides{g.c_strides.outer, g.c_strides.inner, g.c_strides.row, 1};
  const Range results = span_of(g, strides, matrices, rows, {0, g.n});
  declare_reads(footprint, g.epilogue, results, g.n);
  declare_reads(footprint, g.update);
  declare_writes(footprint, {g.c, g.first_moment, g.second_moment}, results);
  if (!has_column_sums) return;
  declare_writes(footprint, {g.column_sums, g.bias_first_moment, g.bias_second_moment}, {0, g.n});
}

void declare_piece(const Gemm& gemm, const Piece& piece, Footprint& footprint) {
  const GemmArgs& g = gemm.arguments;
  const Plan& plan = gemm.plan;
  const Range rows = plan.bands.span(piece.bands);
  const Range steps = part_of(g.k, plan.slices, piece.slice);
  if (plan.packs_a) {
    footprint.reads(gemm.packed_a, piece.bands * packed_band_floats(plan, g.k));
  }
  footprint.reads(g.a, span_of(g, g.a_strides, piece.matrices, rows, steps));
  footprint.reads(g.b, span_of(g, g.b_strides, piece.matrices, steps, {0, g.n}));
  if (plan.slices > 1) {
    footprint.writes(gemm.slices, Range{piece.slice, piece.slice + 1} * gemm.slice_floats());
  } else {
    declare_results(g, piece.matrices, rows, rows.begin == 0, footprint);
  }
}

std::string describe(const Plan& plan, i64 n) {
  std::string name = std::to_string(plan.bands.largest()) + "x" +
                     std::to_string(plan.panels.largest() * kLanes) + " tiles";
  if (plan.tiled_columns < n) name = plan.tiled_columns > 0 ? name + ", narrow rest" : "narrow";
  if (plan.is_one_row) name = "one row";
  if (plan.packs_a) name += ", a packed";
  if (plan.copies_a) name += ", a in strips";
  if (plan.packs_b) name += plan.tiles_pack_b ? ", b copied by tiles" : ", b packed";
  if (plan.slices > 1) name += ", k in " + std::to_string(plan.slices) + " slices";
  return name;
}

}  // namespace
}  // namespace ct::cpu::gemm

void ct::cpu::prepare_gemm(const GemmArgs& g, Builder& builder) {
  using namespace gemm;
  const auto gemm = std::make_shared<Gemm>(Gemm{g, make_plan(g, builder), {}, {}});
  const Plan& plan = gemm->plan;
  builder.variant(describe(plan, g.n));
  if (plan.slices > 1) {
    gemm->slices = builder.shared_scratch(plan.slices * gemm->slice_floats());
  }
  if (plan.packs_a) {
    const i64 band_floats = packed_band_floats(plan, g.k);
    gemm->packed_a = builder.shared_scratch(plan.bands.count() * band_floats);
    builder.split_rows(
        plan.bands.count(), g.m * g.k / 2,
        [gemm](Range bands, float*) {
          pack_a(gemm->arguments, gemm->plan, bands, gemm->packed_a.data());
        },
        [&](Range bands, Footprint& footprint) {
          footprint.reads(g.a, span_of(g, g.a_strides, {0, 1}, plan.bands.span(bands), {0, g.k}));
          footprint.writes(gemm->packed_a, bands * band_floats);
        });
  }
  builder.stage(
      plan.pieces.size(),
      [gemm](i64 task, float* scratch) { multiply_piece(*gemm, gemm->plan.pieces[task], scratch); },
      gemm->scratch_floats(),
      [&](i64 task, Footprint& footprint) { declare_piece(*gemm, plan.pieces[task], footprint); });
  if (plan.slices > 1) {
    const i64 floats = plan.slices * gemm->slice_floats();
    builder.split_rows(
        g.m + (g.column_sums != nullptr), floats / 4,
        [gemm](Range rows, float* sums) { add_slices(*gemm, rows, sums); },
        [&](Range rows, Footprint& footprint) {
          footprint.reads(gemm->slices, {0, floats});
          declare_results(g, {0, 1}, {rows.begin, std::min(rows.end, g.m)}, rows.end > g.m,
                          footprint);
        },
        gemm->slice_stride());
  }
}
