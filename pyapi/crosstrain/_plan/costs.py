"""What a kernel call has to compute and to move, whatever a backend does to get there."""

from crosstrain._graph.dtypes import size_of
from crosstrain._graph.view import View
from crosstrain._plan.calls import Call, KernelCall

# Arithmetic per element, counting exp, a root or a division as one.
_PER_ELEMENT = dict(
    batch_norm=6, batch_norm_backward=9, layer_norm=6, layer_norm_backward=7, softmax=5,
    softmax_backward=4, cross_entropy=6, reduce=1, scatter_add=1,
)  # fmt: skip
_PER_PARAMETER = dict(sgd=2, momentum=4, nesterov=6, adam=12)


def flops(call: Call) -> int:
    """Of the direct method, so a backend that uses Winograd's may seem to beat its peak."""
    if not isinstance(call, KernelCall):
        return 0
    args = call.args
    if call.kernel.startswith("attention"):
        scores = args.batch * args.heads * args.queries * args.keys // (2 if args.causal else 1)
        return scores * (args.key_size + args.value_size) * (5 if args.output_gradient else 2)
    if call.kernel.startswith("recurrent"):
        return 2 * args.batch * args.steps * args.weights.size
    if call.kernel in ("gemm", "gemv"):
        update = _PER_PARAMETER[args.update.optimizer] if args.update else 0
        return args.c.size * (2 * args.k + update)
    if hasattr(args, "height"):
        taps = args.y.size * args.height.size * args.width.size
        return 2 * taps * args.weights.shape[2] if hasattr(args, "weights") else taps
    if call.kernel == "elementwise":
        return sum(each.op != "constant" for each in args.program) * args.outputs[0].array.size
    if call.kernel == "update":
        return sum(each.size for each in args.parameters) * _PER_PARAMETER[args.rule.optimizer]
    first = args.rows if hasattr(args, "table") else next(call.views())
    return _PER_ELEMENT.get(call.kernel, 0) * first.size


def bytes_moved(call: Call) -> int:
    """Each array once, or twice if it is changed in place."""
    if not isinstance(call, KernelCall):
        return sum(map(_bytes, call.views()))
    args = call.args
    if hasattr(args, "arrays"):
        return 2 * sum(_bytes(array.batch) for array in args.arrays)
    if call.kernel in ("gather", "scatter"):
        return 2 * _bytes(args.rows) + _bytes(args.indices)
    total = sum(_bytes(view) * (1 + (mode == "update")) for view, mode in call.accesses())
    return total + (_bytes(args.c) if call.kernel == "gemm" and args.update else 0)


def _bytes(view: View) -> int:
    size = size_of(view.dtype)
    for extent, stride in zip(view.shape, view.strides, strict=True):
        size *= extent if stride else 1
    return size
