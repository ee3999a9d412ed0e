// GEMV: a GEMM with one row or one column. It is bound by reading the matrix, which it does once
// and in its own dtype. Threads take runs of the matrix's lines.
#include "cpu/array.hpp"
#include "cpu/epilogue.hpp"

namespace ct::cpu {
namespace {

struct Gemv {
  Array matrix, vector;
  i64 lines, k, line_stride, k_stride, vector_stride, result_stride;
};

template <DType kDType>
void sum_lines(const Gemv g, Range lines, const float* vector, float* sums) {
  constexpr int kAtOnce = 4;
  const Real* matrix = words_of(g.matrix);
  if (g.k_stride == 1) {
    for (i64 line = lines.begin; line < lines.end; line += kAtOnce) {
      Vec totals[kAtOnce] = {};
      for_each_vector(g.k, [&](i64 k, i64 count) CT_LAMBDA {
        CT_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          const i64 start = std::min(line + i, lines.end - 1) * g.line_stride;
          totals[i] = multiply_add(load_real<kDType>(matrix, start + k, count),
                                   load(vector + k, count), totals[i]);
        }
      });
      for (int i = 0; i < kAtOnce; ++i) sums[line - lines.begin + i] = sum_lanes(totals[i]);
    }
    return;
  }
  fill_run(sums, Vec{}, round_up(lines.size(), kLanes));
  const auto add_terms = [&](i64 first, auto terms) CT_LAMBDA {
    for_each_vector(lines.size(), [&](i64 i, i64 count) CT_LAMBDA {
      Vec sum = load(sums + i);
      CT_UNROLL
      for (i64 k = first; k < first + terms.value; ++k) {
        const i64 at = k * g.k_stride + (lines.begin + i) * g.line_stride;
        float strided[kLanes] = {};
        if (g.line_stride != 1) load_registers(g.matrix + at, g.line_stride, count, strided);
        const Vec x = g.line_stride == 1 ? load_real<kDType>(matrix, at, count) : load(strided);
        sum = multiply_add(x, broadcast(vector[k]), sum);
      }
      store(sums + i, sum);
    });
  };
  i64 k = 0;
  for (; k + kAtOnce <= g.k; k += kAtOnce) add_terms(k, std::integral_constant<int, kAtOnce>{});
  for (; k < g.k; ++k) add_terms(k, std::integral_constant<int, 1>{});
}

template <DType kDType>
void finish_lines(const GemmArgs& call, const Gemv& g, Range lines, const float* sums) {
  const i64 step = call.m == 1 ? kLanes : 1;
  for (i64 line = lines.begin; line < lines.end; line += step) {
    const i64 at = line * g.result_stride, count = std::min(step, lines.end - line);
    const Vec x = finish<kDType>(call.epilogue, load(sums + line - lines.begin, count), at,
                                 call.m == 1 ? line : 0, count);
    store_real<kDType>(call.c, at, x, count);
  }
}

}  // namespace

void prepare_gemv(const GemmArgs& call, Builder& builder) {
  const Array a = array_of(call.a, call.dtype), b = array_of(call.b, call.dtype);
  const MatrixStrides &left = call.a_strides, &right = call.b_strides;
  const Gemv g = call.m == 1 ? Gemv{b, a, call.n, call.k, right.column, right.row, left.column, 1}
                             : Gemv{a,        b,           call.m,    call.k,
                                    left.row, left.column, right.row, call.c_strides.row};
  const Range results = sweep({0, 1}, {0, g.lines}, g.result_stride);
  builder.reads(g.matrix, sweep(sweep({0, 1}, {0, g.k}, g.k_stride), {0, g.lines}, g.line_stride));
  builder.reads(g.vector, sweep({0, 1}, {0, g.k}, g.vector_stride));
  builder.writes(array_of(call.c, call.result_dtype), results);
  declare_reads(builder, call.epilogue, results, call.n, call.result_dtype);
  const auto sum = with_dtype(call.dtype, [](auto dtype) { return &sum_lines<dtype>; });
  const auto finish =
      with_dtype(call.result_dtype, [](auto dtype) { return &finish_lines<dtype>; });
  const i64 pitch = round_up(g.k, kCacheLineFloats);
  builder.split(
      g.lines, 2 * kCacheLineFloats, g.lines * g.k / 4,
      [=](Range lines, float* vector) {
        load_registers(g.vector, g.vector_stride, g.k, vector);
        sum(g, lines, vector, vector + pitch);
        finish(call, g, lines, vector + pitch);
      },
      pitch + g.lines + kCacheLineFloats);
}

}  // namespace ct::cpu
