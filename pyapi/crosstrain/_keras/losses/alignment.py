"""Lines up targets, weights and masks with a model's outputs, or says why it cannot."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.entropies import as_labels
from crosstrain._graph.ops.arguments import as_axis
from crosstrain._graph.tensor import Tensor


def same_rank(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Bridges a last axis of extent 1: (n,) becomes (n, 1), and (n, t, 1) becomes (n, t)."""
    if b.ndim > a.ndim:
        b, a = same_rank(b, a)
    elif a.ndim == b.ndim + 1 and a.shape[-1] == 1:
        a, b = (a, ops.expand_dims(b, -1)) if b.ndim == 1 else (ops.squeeze(a, -1), b)
    return a, b


def paired(where: str, y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    """Both as floats of one shape. Broadcasting them would hide a mistake."""
    given, outputs = ops.as_float(y_true), ops.as_float(y_pred)
    y_true, y_pred = same_rank(given, outputs)
    if y_true.shape == y_pred.shape:
        return y_true, y_pred
    if given.shape in (outputs.shape[:-1], (*outputs.shape[:-1], 1)):
        fix = (
            "For class numbers, use sparse_categorical_crossentropy and the sparse metrics, or "
            "convert them with utils.to_categorical. For one value each, end the model in one unit."
        )
    elif outputs.shape == (*given.shape[:-1], 1):
        fix = (
            f"End the model in {given.shape[-1]} units, with categorical_crossentropy if the "
            "targets are one-hot."
        )
    else:
        fix = "Change the model's last layer, or the targets."
    raise ValueError(
        f"{where}: expected targets of the outputs' shape, {outputs.shape}, got {given.shape}. "
        + fix
    )


def labelled(where: str, y_true: Any, y_pred: Any, axis: int = -1) -> tuple[Tensor, Tensor]:
    """An int32 label for each row of scores along the axis, and the scores."""
    labels, scores = as_labels(y_true), ops.as_float(y_pred)
    axis = as_axis(axis, scores.ndim, where)
    before, after = scores.shape[:axis], scores.shape[axis + 1 :]
    if labels.shape in ((*before, *after), (*before, 1, *after)):
        return ops.reshape(labels, before + after), scores
    fix = "Give one class number for each row of scores."
    if labels.shape == scores.shape:
        fix = f"For one-hot targets, use {where.replace('sparse_', '')}."
    raise ValueError(
        f"{where}: expected labels of shape {before + after} for outputs of shape {scores.shape}, "
        f"got {labels.shape}. {fix}"
    )


def along_leading_axes(where: str, values: Tensor, weights: Any) -> tuple[Tensor, Tensor]:
    """Values and their weights at one rank, with their first axes together."""
    given = ops.as_float(weights)
    weights = given
    while weights.ndim > values.ndim and weights.shape[-1] == 1:
        weights = ops.squeeze(weights, -1)
    if any(w not in (1, v) for v, w in zip(values.shape, weights.shape, strict=False)):
        raise ValueError(
            f"{where}: expected sample weights or a mask for values of shape {values.shape}, "
            f"got shape {given.shape}."
        )
    rank = max(values.ndim, weights.ndim)
    values, weights = (ops.reshape(x, x.shape + (1,) * (rank - x.ndim)) for x in (values, weights))
    return values, weights


def telling_axes(weights: Tensor) -> int:
    """How many axes they have, without the last ones of extent 1."""
    return max((axis + 1 for axis, extent in enumerate(weights.shape) if extent != 1), default=0)


def leading(weights: Tensor, x: Tensor) -> Any:
    """The weights at the rank of x, or None unless their axes are its first ones."""
    shape = weights.shape[: telling_axes(weights)]
    if len(shape) > x.ndim or any(w not in (1, n) for w, n in zip(shape, x.shape, strict=False)):
        return None
    return ops.reshape(weights, shape + (1,) * (x.ndim - len(shape)))


def weights_of(where: str, x: Tensor, weights: Any) -> Tensor:
    """At the rank of x, which must have a value for each of them."""
    given = ops.as_float(weights)
    if (aligned := leading(given, x)) is None:
        raise ValueError(
            f"{where}: expected sample weights or a mask for values of shape {x.shape}, "
            f"got shape {given.shape}."
        )
    return aligned


def weighted_pair(
    where: str, y_true: Any, y_pred: Any, sample_weight: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """As `paired`, then the masked weights at their rank. Targets that do not count become 0."""
    given = masked_weights(where, sample_weight, mask_of(y_pred))
    y_true, y_pred = paired(where, y_true, y_pred)
    weights = weights_of(where, y_pred, 1.0 if given is None else given)
    return y_true if given is None else ops.where(weights != 0.0, y_true, 0.0), y_pred, weights


def mask_of(tensor: Any, also: Tensor | None = None) -> Tensor | None:
    """True where the tensor's mask, and the other one, are."""
    mask = getattr(tensor, "_keras_mask", None)
    if mask is None or also is None:
        return also if mask is None else mask
    rank = max(mask.ndim, also.ndim)
    return ops.logical_and(
        *(ops.reshape(x, x.shape + (1,) * (rank - x.ndim)) for x in (mask, also))
    )


def masked_weights(where: str, weights: Any, mask: Tensor | None) -> Any:
    if mask is None or weights is None:
        return weights if mask is None else ops.as_float(mask)
    return ops.multiply(*along_leading_axes(where, ops.as_float(mask), weights))
