// y (outer, inner) from x (outer, extent, inner).
#include "cpu/rows.hpp"

namespace ct::cpu {
namespace {

void reduce_one(const ReduceArgs& arguments, i64 index) {
  const i64 inner = arguments.inner;
  const float* x = arguments.x + index / inner * arguments.extent * inner + index % inner;
  const ReduceOp op = arguments.op;
  if (op == ReduceOp::sum || op == ReduceOp::product) {
    double total = x[0];
    for (i64 i = 1; i < arguments.extent; ++i) {
      total = op == ReduceOp::sum ? total + x[i * inner] : total * x[i * inner];
    }
    static_cast<float*>(arguments.y)[index] = op == ReduceOp::sum ? total * arguments.scale : total;
    return;
  }
  const float sign = op == ReduceOp::max || op == ReduceOp::argmax ? 1 : -1;
  i64 best = 0;
  for (i64 i = 1; i < arguments.extent; ++i) {
    if (displaces(sign * x[i * inner], sign * x[best * inner])) best = i;
  }
  if (op == ReduceOp::max || op == ReduceOp::min) {
    static_cast<float*>(arguments.y)[index] = x[best * inner];
  } else {
    static_cast<i32*>(arguments.y)[index] = best;
  }
}

}  // namespace

void prepare_reduce(const ReduceArgs& arguments, Builder& builder) {
  const i64 results = arguments.outer * arguments.inner;
  builder.split(results, 1, results * arguments.extent, [arguments](Range part, float*) {
    for (i64 index = part.begin; index < part.end; ++index) reduce_one(arguments, index);
  });
}

}  // namespace ct::cpu
