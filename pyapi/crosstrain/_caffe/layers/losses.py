"""Loss layers, and Accuracy."""

import math

import numpy as np

from crosstrain._caffe.layers.axes import canonical, place_of, reshaped, shape_of, with_axis_last
from crosstrain._caffe.layers.layer import Layer, layer_type
from crosstrain._caffe.schema import Message, enum_name
from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._jobs.formulas import softplus
from crosstrain._jobs.layouts import channels_first

# Caffe takes the log of no less than the smallest normal float, but does not clamp the gradient.
_LARGEST_LOSS = -math.log(np.finfo(np.float32).tiny)


@layer_type("SoftmaxWithLoss", 2, (1, 2), is_loss=True)
def softmax_with_loss(layer: Layer, x: Tensor, truth: Tensor) -> list[Tensor]:
    axis = canonical(layer.spec.softmax_param.axis, x)
    logits = with_axis_last(x, axis)
    labels, counts = _labels(layer, logits, truth, layer.spec.loss_param)
    exact = ops.cross_entropy(logits, labels)
    losses = ops.custom_gradient(ops.minimum(exact, _LARGEST_LOSS), [exact], lambda g: [g])
    loss = _normalized(layer, losses, counts, math.prod(shape_of(x)[:axis]), "VALID")
    return [loss, ops.softmax(x, place_of(axis, x))]


@layer_type("SigmoidCrossEntropyLoss", 2, is_loss=True)
def sigmoid_cross_entropy_loss(layer: Layer, x: Tensor, truth: Tensor) -> Tensor:
    options, truth = layer.spec.loss_param, ops.stop_gradient(_like(truth, x))
    counts = None
    if options.HasField("ignore_label"):
        counts = ops.cast(truth, "int32") != options.ignore_label
    # softplus(x) - x · truth, arranged so that large logits do not cancel.
    losses = softplus(-x) * truth + softplus(x) * (1.0 - truth)
    losses = ops.custom_gradient(losses, [x], lambda g: [g * (ops.sigmoid(x) - truth)])
    return _normalized(layer, losses, counts, _rows(x), "BATCH_SIZE")


@layer_type("EuclideanLoss", 2, is_loss=True)
def euclidean_loss(layer: Layer, x: Tensor, goal: Tensor) -> Tensor:
    return ops.sum(ops.square(x - _like(goal, x))) * (0.5 / _rows(x))


@layer_type("HingeLoss", 2, is_loss=True)
def hinge_loss(layer: Layer, x: Tensor, truth: Tensor) -> Tensor:
    scores = reshaped(x, (_rows(x), -1))
    labels = _checked(_labels(layer, scores, truth)[0], scores.shape[1])
    is_true = ops.position(scores.shape[1:]) == ops.expand_dims(labels, 1)
    margins = ops.relu(ops.where(is_true, -scores, scores) + 1.0)
    is_squared = enum_name(layer.spec.hinge_loss_param, "norm") == "L2"
    return ops.sum(ops.square(margins) if is_squared else margins) * (1 / _rows(x))


@layer_type("ContrastiveLoss", 3, is_loss=True)
def contrastive_loss(layer: Layer, a: Tensor, b: Tensor, truth: Tensor) -> Tensor:
    options, rows = layer.spec.contrastive_loss_param, _rows(a)
    if truth.size != rows:
        raise ValueError(f"expected a label for each of {rows} pairs, got {shape_of(truth)}.")
    squared = ops.sum(ops.square(reshaped(a - _like(b, a), (rows, -1))), 1)
    if options.legacy_version:
        apart = ops.relu(options.margin - squared)
    else:
        distance = ops.sqrt(squared)
        gap = ops.relu(options.margin - distance)
        # Caffe's small term keeps the gradient finite for equal pairs.
        apart = ops.custom_gradient(gap * gap, [squared], lambda g: [-g * gap / (distance + 1e-4)])
    is_similar = ops.cast(ops.reshape(truth, rows), "int32") != 0
    return ops.sum(ops.where(is_similar, squared, apart)) * (0.5 / rows)


@layer_type("Accuracy", 2, (1, 2))
def accuracy(layer: Layer, x: Tensor, truth: Tensor) -> list[Tensor]:
    options, top_k = layer.spec.accuracy_param, layer.positive("accuracy_param", "top_k")
    scores = with_axis_last(x, options.axis)
    classes = scores.shape[-1]
    if top_k > classes:
        raise layer.error(
            f"expected a top_k of at most its {classes} classes, got {top_k}.",
            "accuracy_param",
            "top_k",
        )
    labels, counts = _labels(layer, scores, truth, options)
    labels = _checked(labels, classes)
    seen = ops.full(labels.shape, 1.0) if counts is None else ops.as_float(counts)
    hits = ops.as_float(_rank(scores, labels) < top_k) * seen
    hits_by_class, seen_by_class = (ops.scatter_add(each, labels, classes) for each in (hits, seen))
    return [
        ops.sum(hits) / ops.maximum(ops.sum(seen), 1.0),
        hits_by_class / ops.maximum(seen_by_class, 1.0),
    ]


def _rank(scores: Tensor, labels: Tensor) -> Tensor:
    """How many classes beat the true one. Of two with equal scores, the later wins."""
    classes, label = ops.position(scores.shape[-1:]), ops.expand_dims(labels, -1)
    true_score = ops.sum(ops.where(classes == label, scores, 0.0), -1, keepdims=True)
    # Written as negations so that a NaN never counts as a right answer.
    beats = ops.where(classes > label, ~(scores < true_score), ~(scores <= true_score))
    return ops.sum(ops.as_float(beats), -1)


def _labels(
    layer: Layer, scores: Tensor, truth: Tensor, options: Message = None
) -> tuple[Tensor, Tensor | None]:
    """A whole number for each row of scores, and which rows count if some are ignored."""
    *rows, classes = scores.shape
    if truth.size != math.prod(rows):
        raise ValueError(
            f"expected {math.prod(rows)} labels, one for each prediction, got the shape "
            f"{shape_of(truth)}. The scores are the first bottom, and the labels the second."
        )
    ignores = options is not None and options.HasField("ignore_label")
    layer.labels(truth, classes, options.ignore_label if ignores else None)
    labels = ops.cast(ops.reshape(channels_first(truth), rows), "int32")
    if not ignores:
        return labels, None
    counts = labels != options.ignore_label
    return ops.where(counts, labels, 0), counts


def _checked(labels: Tensor, classes: int) -> Tensor:
    """The labels, through a kernel that reports any out of range."""
    return ops.gather(ops.position(classes), labels)


def _normalized(
    layer: Layer, losses: Tensor, counts: Tensor | None, rows: int, default: str
) -> Tensor:
    options, mode = layer.spec.loss_param, default
    if options.HasField("normalization"):
        mode = enum_name(options, "normalization")
    elif options.HasField("normalize"):
        mode = "VALID" if options.normalize else "BATCH_SIZE"
    if counts is not None:
        losses = ops.where(counts, losses, 0.0)
        if mode == "VALID":
            return ops.sum(losses) / ops.maximum(ops.sum(ops.as_float(counts)), 1.0)
    return ops.sum(losses) / {"BATCH_SIZE": rows, "NONE": 1}.get(mode, losses.size)


def _rows(x: Tensor) -> int:
    return x.shape[canonical(0, x)]


def _like(other: Tensor, x: Tensor) -> Tensor:
    if other.size != x.size or _rows(other) != _rows(x):
        raise ValueError(f"expected bottoms of one size, got {shape_of(x)} and {shape_of(other)}.")
    return reshaped(other, shape_of(x))
