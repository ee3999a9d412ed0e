"""Softmax, and its cross-entropy computed from the logits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.dtypes import HALVES, is_integer
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.operators import public
from crosstrain._graph.ops import reductions
from crosstrain._graph.ops.arguments import as_axis
from crosstrain._graph.ops.assertions import refusing
from crosstrain._graph.ops.elementwise import (
    as_float,
    autocast,
    before_widening,
    cast,
    exp,
    if_taken,
    log,
    position,
    unrounded,
    where,
)
from crosstrain._graph.ops.leaves import as_tensor, fill_value, full
from crosstrain._graph.ops.norms import check_rows, row_fields
from crosstrain._graph.ops.views import expand_dims, stop_gradient, swapaxes
from crosstrain._graph.tensor import Node, Op, Spec, Tensor
from crosstrain._graph.view import View


@dataclass(frozen=True)
class Softmax(Op):
    """Along the last axis."""

    optional_kernel = "softmax"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, inputs[0].dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        return cast(exp(log_softmax(cast(inputs[0], "float32"))), inputs[0].dtype)

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor:
        return SoftmaxBackward()(node.output(), gradients[None])

    def lower(self, node: Node, lowering: Lowering) -> None:
        (x,) = node.inputs
        lowering.emit(
            "softmax", x=lowering.dense(x), y=lowering.output(node.output()), **row_fields(x)
        )


@dataclass(frozen=True)
class SoftmaxBackward(Op):
    optional_kernel = "softmax_backward"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[0].shape, inputs[0].dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        y, g = (cast(each, "float32") for each in inputs)
        return cast(y * (g - reductions.sum(g * y, -1, keepdims=True)), inputs[0].dtype)

    def lower(self, node: Node, lowering: Lowering) -> None:
        y, gradient = map(lowering.dense, node.inputs)
        x = lowering.output(node.output())
        lowering.emit("softmax_backward", y=y, gradient=gradient, x=x, **row_fields(node.output()))


def softmax(x: Any, axis: int = -1) -> Tensor:
    x = as_float(x)
    if x.ndim and not x.size:
        return x
    check_rows("softmax", x)
    axis = as_axis(axis, x.ndim, "softmax")
    return autocast(swapaxes(Softmax()(swapaxes(unrounded(x), axis, -1)), axis, -1), x.dtype)


@public()
def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    """The logarithm of `softmax` along the axis, without underflow."""
    x = as_float(x)
    shifted = cast(x, "float32") - stop_gradient(reductions.max(x, axis, keepdims=True))
    return cast(shifted - log(reductions.sum(exp(shifted), axis, keepdims=True)), x.dtype)


@dataclass(frozen=True)
class CrossEntropy(Op):
    """Of (logits, int32 labels or float32 targets, and optionally each row's gradient scale).

    Its results are "loss", "hit", and for a float key, the loss's gradient times that number.
    One kernel call computes them all.
    """

    optional_kernel = "cross_entropy"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        logits = inputs[0]
        return (
            (logits.shape, logits.dtype)
            if isinstance(key, float)
            else (logits.shape[:-1], "float32")
        )

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        logits, targets = cast(inputs[0], "float32"), inputs[1]
        if targets.dtype == "int32":
            is_bad = (targets < 0) | (targets >= logits.shape[-1])
            labels = refusing(targets, is_bad, "cross_entropy", _bad_label(logits))
            targets = as_float(expand_dims(labels, -1) == position(logits.shape[-1]))
        if key == "hit":
            return as_float(reductions.argmax(logits, -1) == reductions.argmax(targets, -1))
        if key == "loss":
            return -reductions.sum(where(targets == 0.0, 0.0, targets * log_softmax(logits)), -1)
        mass = reductions.sum(targets, -1, keepdims=True)
        scale = expand_dims(inputs[2], -1) * key if inputs[2:] else key
        return cast((exp(log_softmax(logits)) * mass - targets) * scale, inputs[0].dtype)

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor | None:
        if any(isinstance(key, float) for key in gradients):
            return super().gradient(node, index, gradients)
        if "loss" not in gradients:
            return None
        gradient = gradients["loss"]
        if index == 1:
            return -expand_dims(gradient, -1) * log_softmax(node.inputs[0])
        scale = fill_value(gradient)
        if scale is None and node.inputs[0].dtype in HALVES:  # unscaled, it might underflow
            return Node(self, (*node.inputs, gradient)).output(1.0)
        return node.output(1.0) * expand_dims(gradient, -1) if scale is None else node.output(scale)

    def lower(self, node: Node, lowering: Lowering) -> None:
        logits, truth, *row_scales = node.inputs
        classes = logits.shape[-1]
        rows = lowering.view(logits).reshaped((logits.size // classes, classes))
        pitch = max(rows.strides[0], classes) if rows else classes
        is_pitched = rows is not None and rows.strides == (pitch, 1) and pitch < classes + 8
        pitch = pitch if is_pitched else classes
        common: dict[str, Any] = {
            "logits": rows if is_pitched else lowering.dense(logits),
            "padding": pitch - classes,
            "row_scales": lowering.dense(row_scales[0]) if row_scales else None,
            "labels" if truth.dtype == "int32" else "targets": lowering.dense(truth),
            "fault": lowering.fault(_bad_label(logits)),
            **row_fields(logits, "classes"),
        }
        wanted = lowering.wanted(node)
        fields: dict[str, Any] = {
            key: lowering.output(wanted[key]) for key in ("loss", "hit") if key in wanted
        }
        scales = [key for key in wanted if isinstance(key, float)]
        if not scales:
            lowering.emit("cross_entropy", **common, **fields)
        for scale in scales:
            gradient = lowering.output(
                wanted[scale], View.pitched(logits.shape, logits.dtype, pitch)
            )
            lowering.emit("cross_entropy", **common, **fields, gradient=gradient, scale=scale)
            fields = {}


def _bad_label(logits: Tensor) -> str:
    return f"expected labels from 0 to {logits.shape[-1] - 1}, got one outside."


def _against(logits: Any, truth: Any, key: str) -> Tensor:
    logits, truth = before_widening(as_float(logits)), as_tensor(truth)
    if 0 in logits.shape[:-1]:
        return full(logits.shape[:-1], 0.0)
    check_rows("cross_entropy", logits)
    is_sparse = is_integer(truth.dtype)
    expected = logits.shape[:-1] if is_sparse else logits.shape
    if shapes_differ(truth.shape, expected):
        raise ValueError(
            f"cross_entropy: expected {'labels' if is_sparse else 'targets'} of shape {expected} "
            f"for outputs of shape {logits.shape}, got {truth.shape}."
        )
    truth = if_taken(cast(truth, "int32")) if is_sparse else cast(truth, "float32")
    return Node(CrossEntropy(), (logits, truth)).output(key)


def cross_entropy(logits: Any, truth: Any) -> Tensor:
    """The loss of each row of logits, against int32 labels or rows of float targets."""
    return _against(logits, truth, "loss")


def hits(scores: Any, truth: Any) -> Tensor:
    """1.0 for each row whose highest score is the true class. It is free beside `cross_entropy`."""
    return _against(scores, truth, "hit")
