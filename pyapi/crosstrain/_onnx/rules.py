"""Each op of the graph as ONNX nodes. A rule takes one result of an op, and returns its name."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import is_integer
from crosstrain._graph.ops import indexing, norms, probabilities, reductions, views
from crosstrain._graph.ops.convolution import Convolution, Pool
from crosstrain._graph.ops.elementwise import Elementwise
from crosstrain._graph.ops.external import External
from crosstrain._graph.ops.leaves import Alias, Fill, fill_value
from crosstrain._graph.ops.loops import Loop
from crosstrain._graph.ops.matmul import MatMul
from crosstrain._graph.tensor import Constant, Tensor, ancestors
from crosstrain._graph.variable import Variable
from crosstrain._onnx import conv_pool
from crosstrain._onnx.builder import Builder
from crosstrain._onnx.maths import COMPOSED
from crosstrain._onnx.traces import Inexpressible, refusal, varying

_INSTRUCTIONS = {
    "absolute": "Abs",
    "divide": "Div",
    "less_equal": "LessOrEqual",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "subtract": "Sub",
} | {
    kind.lower(): kind
    for kind in (
        *("Add", "Cos", "Equal", "Erf", "Exp", "Floor", "Less", "Log", "Relu", "Round"),
        *("Sigmoid", "Sin", "Sqrt", "Tanh"),
    )
}
_REDUCTIONS = {"product": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}
_BEFORE_THE_START = -(2**62)  # where a backward slice ends that takes element 0


def translate(add: Builder, roots: Iterable[Tensor]) -> None:
    """Gives a name to the roots, and to whatever they need that has none."""
    needed = [x for x in ancestors(roots, add.names) if x not in add.names]
    for tensor in sorted(needed, key=lambda x: x.node.serial if x.node else -1):
        if tensor.node is None or tensor in add.names:
            continue
        add.scope = tensor.node.scope or "model"
        rule = next((_RULES[kind] for kind in type(tensor.op).__mro__ if kind in _RULES), _unknown)
        try:
            if isinstance(tensor.op, Alias) and isinstance(tensor.inputs[0], Variable):
                continue  # `add.name` stores it, perhaps transposed
            for source in tensor.inputs:
                expand_constant(add, source)
            add.names[tensor] = rule(add, tensor, tensor.op)
        except Inexpressible as what:
            raise refusal(tensor, what) from None


def expand_constant(add: Builder, x: Tensor) -> None:
    """An array such as np.zeros((batch, 3)) is one row, repeated, and arange(batch) a Range."""
    if not isinstance(x, Constant) or x in add.names:
        return
    shape = add.traces.shape(x)
    row = x.array[tuple(slice(1 if extent.per_sample else None) for extent in shape)]
    repeats = add.traces.each(x, lambda v: np.isclose(v.array, row, 0, 0, equal_nan=True).all())
    if not all(repeats):
        if not all(add.traces.each(x, lambda v: (v.array.ravel() == np.arange(v.size)).all())):
            raise varying()
        add.names[x] = _positions(add, x)
    elif row.shape != x.shape:
        add.names[x] = add("Expand", add.constant(row), add.extents(shape))


def _positions(add: Builder, y: Tensor) -> str:
    size = add("Squeeze", add.extents(add.traces.extents(y, lambda v: [v.size])))
    count = add("Range", add.constant(0, np.int64), size, add.constant(1, np.int64))
    return add.reshaped(add.cast(count, "int64", y.dtype), add.traces.shape(y))


def _unknown(add: Builder, y: Tensor, op: Any) -> str:
    what = f"custom op '{op.name}'" if isinstance(op, External) else f"op {type(op).__name__}"
    raise Inexpressible(f"the {what}, which ONNX cannot express. Export a model without it")


def _elementwise(add: Builder, y: Tensor, op: Elementwise) -> str:
    name = add.traces.fixed(y, lambda v: v.op.instruction).removeprefix("int_")
    if name == "position":
        return _positions(add, y)
    if name == "copy" and is_integer(y.dtype) != is_integer(y.inputs[0].dtype):
        raise Inexpressible("the bits of one dtype as another, which ONNX cannot express")
    if name in ("copy", "to_float", "float_to_int", "round_to_bfloat16", "round_to_float16"):
        return add.cast(add.name(y.inputs[0]), y.inputs[0].dtype, y.dtype)
    if name == "select":
        chosen = add("Where", add.name(y.inputs[0]), *(_number(add, x) for x in y.inputs[1:]))
        return add.cast(chosen, _number_type(y), y.dtype)
    operands = [_number(add, x) for x in y.inputs]
    if name == "not_equal":
        return add("Not", add("Equal", *operands))
    if (
        name == "bitwise_and"
        and (mask := fill_value(y.inputs[1]) or 0) > 0
        and not int(mask) & int(mask + 1)
    ):
        return add("Mod", operands[0], add.constant(mask + 1, np.int32))
    if name in COMPOSED:
        return add.cast(COMPOSED[name](add, *operands), _number_type(y), y.dtype)
    if name == "uniform":
        raise Inexpressible(
            "random numbers even in prediction, which ONNX cannot repeat. Remove training=True"
        )
    if name not in _INSTRUCTIONS:
        raise Inexpressible(f"the op {name}, which ONNX cannot express. Export a model without it")
    result = add(_INSTRUCTIONS[name], *operands)
    is_comparison = name in ("equal", "less", "less_equal")
    return result if is_comparison else add.cast(result, _number_type(y), y.dtype)


def _number_type(x: Tensor) -> str:
    """What the kernels compute in. Few of ONNX's ops take the narrower types."""
    return "int32" if is_integer(x.dtype) else "float32"


def _number(add: Builder, x: Tensor) -> str:
    return add.cast(add.name(x), x.dtype, _number_type(x))


def _fill(add: Builder, y: Tensor, op: Fill) -> str:
    values = add.traces.each(y, lambda v: v.op.value)
    if len(set(add.traces.each(y, lambda v: v.op.bits))) == 1:
        value = add.constant(op.value, y.dtype)
    elif all(float(each).is_integer() for each in values):  # such as shape(x)[0]
        count = add.extents(add.traces.extents(y, lambda v: [int(v.op.value)]))
        value = add.cast(add("Squeeze", count), "int64", y.dtype)
    else:
        raise varying()
    return add("Expand", value, add.extents(add.traces.shape(y))) if y.shape else value


def _alias(add: Builder, y: Tensor, op: Alias) -> str:
    return add.name(y.inputs[0])


def _sliced(add: Builder, y: Tensor, ranges: Callable[[Any], list[range]]) -> str:
    def stop(part: range) -> int:
        end = part[-1] + (1 if part.step > 0 else -1)
        return _BEFORE_THE_START if end < 0 else end

    starts = add.traces.extents(y, lambda v: [part.start for part in ranges(v)])
    stops = add.traces.extents(y, lambda v: [stop(part) for part in ranges(v)])
    steps = add.traces.fixed(y, lambda v: [part.step for part in ranges(v)])
    add.traces.shape(y)  # a stride along the batch gives an extent that no formula follows
    limits = add.extents(starts), add.extents(stops)
    axes = add.integers(range(y.ndim))
    return add("Slice", add.name(y.inputs[0]), *limits, axes, add.integers(steps))


def _split(add: Builder, y: Tensor, op: views.Split) -> str:
    def ranges(part: Any) -> list[range]:
        start = sum(part.op.sizes[: part.key])
        return [
            range(start, start + n) if a == op.axis else range(n) for a, n in enumerate(part.shape)
        ]

    return _sliced(add, y, ranges)


def _place(add: Builder, y: Tensor, op: views.Place) -> str:
    def margins(version: Any) -> list[int]:
        pairs = list(zip(version.op.ranges, version.shape, strict=True))
        before = [part.start if part.step == 1 else 0 for part, _ in pairs]
        return before + [n - part[-1] - 1 if part.step == 1 else 1 for part, n in pairs]

    value = add("Pad", _number(add, y.inputs[0]), add.extents(add.traces.extents(y, margins)))
    # An axis with a stride has gained one zero, which every gap takes.
    for axis, part in enumerate(op.ranges):
        if part.step != 1:
            if add.traces.shape(y)[axis].per_sample:
                raise varying()
            sources = [part.index(i) if i in part else len(part) for i in range(y.shape[axis])]
            value = add("Gather", value, add.integers(sources), axis=axis)
    return add.cast(value, _number_type(y), y.dtype)


def _scatter_add(add: Builder, y: Tensor, op: indexing.ScatterAdd) -> str:
    if op.axis:
        return _unknown(add, y, op)
    indices = add.name(y.inputs[1])
    rows = _number(add, y.inputs[0])
    zeros = add.cast(add("ConstantOfShape", add.extents(add.traces.shape(y))), "float32", y.dtype)
    places = add("Unsqueeze", add.cast(indices, "int32", "int64"), add.integers([-1]))
    return add("ScatterND", zeros, places, rows, reduction="add")


def _scatter(add: Builder, y: Tensor, op: indexing.Scatter) -> str:
    table, rows, indices = y.inputs
    first = [op.axis, *(axis for axis in range(y.ndim) if axis != op.axis)]
    places = add("Reshape", add.cast(add.name(indices), "int32", "int64"), add.integers([-1, 1]))
    shape = add.traces.extents(
        y, lambda v: [*v.shape[: op.axis], v.inputs[2].size, *v.shape[op.axis + 1 :]]
    )
    new = add("Transpose", add.reshaped(add.name(rows), shape), perm=first)
    whole = add("ScatterND", add("Transpose", add.name(table), perm=first), places, new)
    return add("Transpose", whole, perm=[first.index(axis) for axis in range(y.ndim)])


def _sort(add: Builder, y: Tensor, op: indexing.Sort) -> str:
    count, results = add.extents(add.traces.shape(y)[-1:]), [add.fresh("TopK") for _ in range(2)]
    add.node("TopK", [_number(add, y.inputs[0]), count], results, largest=int(op.descending))
    return add.cast(results[1], "int64", "int32")


def _reduce(add: Builder, y: Tensor, op: reductions.Reduce) -> str:
    x, axes = y.inputs[0], list(range(op.start, op.stop))
    value = _number(add, x)

    def count(version: Any) -> int:
        return math.prod(version.inputs[0].shape[op.start : op.stop])

    if op.kind.startswith("arg"):
        shape = add.traces.extents(
            y, lambda v: [*v.shape[: op.start], count(v), *v.shape[op.stop :]]
        )
        found = add(f"Arg{op.kind[3:].title()}", add.reshaped(value, shape), axis=op.start)
        return add.reshaped(add.cast(found, "int64", "int32"), add.traces.shape(y))
    if op.kind == "sum" and all(
        add.traces.each(y, lambda v: math.isclose(v.op.scale * count(v), 1))
    ):
        return add("ReduceMean", value, axes=axes)
    if op.kind == "sum":
        value = add("ReduceSum", value, add.integers(axes))
    else:
        value = add(_REDUCTIONS[op.kind], value, axes=axes)
    scale = add.traces.fixed(y, lambda v: v.op.scale)
    return value if scale == 1 else add("Mul", value, add.constant(scale, np.float32))


def _batch_norm(add: Builder, y: Tensor, op: norms.BatchNorm) -> str:
    x, scale, shift = map(add.name, y.inputs)
    over = dict(axes=list(range(y.inputs[0].ndim - 1)), keepdims=0)
    mean = add("ReduceMean", x, **over)
    if y.key == "mean":
        return mean
    centred = add("Sub", x, mean)
    variance = add("ReduceMean", add("Mul", centred, centred), **over)
    if y.key == "variance":
        return variance
    deviation = add("Sqrt", add("Add", variance, add.constant(op.epsilon, np.float32)))
    return add("Add", add("Mul", add("Div", centred, deviation), scale), shift)


def _loop(add: Builder, y: Tensor, op: Loop) -> str:
    """One Scan gives all the results in use, so it names the others too."""
    assert y.node
    stacks = [x for key, x in y.node.outputs.items() if isinstance(key, Tensor) and x in add.traces]
    given = [add.name(x) for x in y.inputs]
    if not op.slices:
        return _counted_loop(add, y, op, stacks, given)
    parameters = [*op.states, *op.slices]
    results = [*op.next_states, *(x.key for x in stacks if isinstance(x.key, Tensor))]
    with add.subgraph() as nodes:
        names = [add.fresh("iteration") for _ in parameters]
        add.names.update(zip(op.boundary, names + given[len(names) :], strict=True))
        translate(add, results)
        inputs = [add.described(name, x) for name, x in zip(names, parameters, strict=True)]
        outputs = [add.described(add("Identity", add.name(x)), x) for x in results]
    wholes = [*(y.node.output(index) for index in range(len(op.states))), *stacks]
    add.names.update({x: add.fresh("Scan") for x in wholes})
    backward = dict(scan_input_directions=[1] * len(op.slices)) if op.reverse else {}
    if op.reverse and stacks:
        backward["scan_output_directions"] = [1] * len(stacks)
    add.node(
        "Scan",
        given[: len(parameters)],
        [add.names[x] for x in wholes],
        body=add.onnx.helper.make_graph(nodes, add.fresh("body"), inputs, outputs),
        num_scan_inputs=len(op.slices),
        **backward,
    )
    return add.names[y]


def _counted_loop(add: Builder, y: Tensor, op: Loop, stacks: list[Tensor], given: list[str]) -> str:
    """One without sequences. In a while loop, state 0 is the condition."""
    assert y.node
    helper, kinds = add.onnx.helper, add.onnx.TensorProto
    results = [*op.next_states, *(x.key for x in stacks if isinstance(x.key, Tensor))]
    with add.subgraph() as nodes:
        count, goes_on, *names = (add.fresh("iteration") for _ in range(len(op.states) + 2))
        add.names.update(zip(op.boundary, names + given[len(names) :], strict=True))
        translate(add, results)
        following = add("Identity", add.name(results[0]) if op.while_true else goes_on)
        inputs = [helper.make_tensor_value_info(count, kinds.INT64, [])]
        inputs += [helper.make_tensor_value_info(goes_on, kinds.BOOL, [])]
        inputs += [add.described(name, x) for name, x in zip(names, op.states, strict=True)]
        outputs = [helper.make_tensor_value_info(following, kinds.BOOL, [])]
        outputs += [add.described(add("Identity", add.name(x)), x) for x in results]
    length = op.length and add(
        "Squeeze", add.extents(add.traces.extents(y, lambda v: [v.op.length]))
    )
    first = given[0] if op.while_true else add.constant(True)
    wholes = [*(y.node.output(index) for index in range(len(op.states))), *stacks]
    names = [add.fresh("Loop") for _ in wholes]
    body = helper.make_graph(nodes, add.fresh("body"), inputs, outputs)
    add.node("Loop", [length or "", first, *given[: len(op.states)]], names, body=body)
    add.names.update(zip(wholes, names, strict=True))
    for stack in stacks if op.reverse else ():
        limits = (add.integers([each]) for each in (-1, _BEFORE_THE_START, 0, -1))
        add.names[stack] = add("Slice", add.names[stack], *limits)
    return add.names[y]


def _broadcast(add: Builder, y: Tensor, op: views.Broadcast) -> str:
    return add("Expand", add.name(y.inputs[0]), add.extents(add.traces.shape(y)))


_RULES: dict[type, Callable[[Builder, Tensor, Any], str]] = {
    Elementwise: _elementwise,
    Fill: _fill,
    Loop: _loop,
    Convolution: conv_pool.convolution,
    Pool: conv_pool.pool,
    indexing.Gather: lambda add, y, op: add("Gather", *map(add.name, y.inputs), axis=op.axis),
    indexing.Scatter: _scatter,
    indexing.Sort: _sort,
    indexing.ScatterAdd: _scatter_add,
    norms.BatchNorm: _batch_norm,
    probabilities.Softmax: lambda add, y, op: add("Softmax", add.name(y.inputs[0]), axis=-1),
    MatMul: lambda add, y, op: add("MatMul", *map(add.name, y.inputs)),
    reductions.Reduce: _reduce,
    Alias: _alias,
    views.Broadcast: _broadcast,
    views.Concatenate: lambda add, y, op: add("Concat", *map(add.name, y.inputs), axis=op.axis),
    views.Place: _place,
    views.Reshape: lambda add, y, op: add.reshaped(add.name(y.inputs[0]), add.traces.shape(y)),
    views.Slice: lambda add, y, op: _sliced(add, y, lambda version: version.op.ranges),
    views.Split: _split,
    views.Transpose: lambda add, y, op: add.transposed(y.inputs[0], op.axes),
}
