"""Scaled dot-product attention over (batch, steps, heads, size), which stores no scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain._graph.extents import differ, shapes_differ
from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops import reductions
from crosstrain._graph.ops.autodiff import backpropagate
from crosstrain._graph.ops.elementwise import as_float, cast, common_dtype, position, where
from crosstrain._graph.ops.leaves import as_tensor, full
from crosstrain._graph.ops.matmul import matmul
from crosstrain._graph.ops.probabilities import softmax
from crosstrain._graph.ops.random import random_uniform
from crosstrain._graph.ops.views import Reshape, broadcast_to, pad_with_zeros, reshape, swapaxes
from crosstrain._graph.tensor import Node, Op, Shape, Spec, Tensor
from crosstrain._graph.trace import is_exporting

_LARGEST_HEAD = 128  # the kernels' kMaxHeadSize
_MAIN = "query", "key", "value"


class Dropout(NamedTuple):
    rate: float
    seed: Tensor
    draw: Tensor
    first_position: int = 0


def _scores_shape(query: Tensor, key: Tensor) -> Shape:
    return query.shape[0], query.shape[2], query.shape[1], key.shape[1]


def by_head(x: Tensor, heads: int) -> Tensor:
    """As (batch, heads, steps, size), with its own heads repeated as often as that takes."""
    batch, steps, own, size = x.shape
    x = swapaxes(x, 1, 2)
    if own == heads:
        return x
    x = broadcast_to(
        reshape(x, (batch, own, 1, steps, size)), (batch, own, heads // own, steps, size)
    )
    return reshape(x, (batch, heads, steps, size))


@dataclass(frozen=True)
class Attention(Op):
    """Its other result, "statistics", is only for its gradient's kernel."""

    operands: tuple[str, ...]  # its inputs' names in AttentionArgs
    scale: float
    causal: bool
    dropout: float
    first_position: int
    optional_kernel = "attention"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        query, keys, value = inputs[:3]
        if key:
            return (*_scores_shape(query, keys)[:3], 2), "float32"
        return (*query.shape[:3], value.shape[3]), query.dtype

    def weights(self, *inputs: Tensor) -> Tensor:
        """Before dropout, in float32."""
        given = dict(zip(self.operands, inputs, strict=False))
        query, key = (cast(by_head(x, inputs[0].shape[2]), "float32") for x in inputs[:2])
        scores = matmul(query * self.scale, swapaxes(key, 2, 3)) + given.get("bias", 0.0)
        if "mask" in given:
            scores = where(given["mask"], scores, -math.inf)
        if self.causal:
            last_seen = position((scores.shape[2], 1)) + given.get("query_offset", 0)
            scores = where(position(scores.shape[3]) <= last_seen, scores, -math.inf)
        if given.keys().isdisjoint(("bias", "mask", "query_offset")):
            return softmax(scores)
        is_blind = reductions.min(scores == -math.inf, -1, keepdims=True)
        return where(is_blind, 0.0, softmax(where(is_blind, 0.0, scores)))

    def attend(self, weights: Tensor, *inputs: Tensor) -> Tensor:
        given, value = dict(zip(self.operands, inputs, strict=False)), inputs[2]
        if self.dropout:
            places = position(weights.shape) + ((self.first_position + 2**31) % 2**32 - 2**31)
            is_kept = random_uniform(places, given["seed"], given["draw"]) >= self.dropout
            weights = where(is_kept, weights / (1 - self.dropout), 0.0)
        return swapaxes(matmul(cast(weights, value.dtype), by_head(value, weights.shape[1])), 1, 2)

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        if key:  # the gradient's plain twin does not read them
            return full(self.result(key, *inputs)[0], 0.0)
        return self.attend(self.weights(*inputs), *inputs)

    def plain_gradient(self, index: int, gradient: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        own = [Reshape(x.shape)(x) for x in inputs]
        (found,) = backpropagate([(self.plain(None, *own), gradient)], [own[index]], frozenset(own))
        assert found is not None
        return cast(found, inputs[index].dtype)

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> list[Tensor | None]:
        gradient = cast(gradients[None], node.output().dtype)
        saved = node.output(), node.output("statistics"), gradient
        backward = Node(AttentionBackward(self), (*node.inputs, *saved))
        # A learned bias's gradient is as large as the scores, so there is no memory to save.
        return [
            backward.output(i) if i < 3 else self.plain_gradient(i, gradient, node.inputs)
            for i in indices
        ]

    def fields(self, inputs: Sequence[Tensor], lowering: Lowering) -> dict[str, Any]:
        query, key, value = inputs[:3]
        shape = _scores_shape(query, key)
        fields: dict[str, Any] = {name: x for name, x in vars(self).items() if name != "operands"}
        fields.update(zip(("batch", "heads", "queries", "keys"), shape, strict=True))
        fields.update(key_heads=key.shape[2], key_size=key.shape[3], value_size=value.shape[3])
        for name, x in zip(self.operands, inputs, strict=False):
            fields[name] = view = lowering.aligned(x) if name in _MAIN else lowering.view(x)
            if name in _MAIN:
                axes, strides = ["batch", "step", "head"], view.strides
            elif name in ("bias", "mask"):
                axes, strides = ["outer", "inner", "row", "column"], view.broadcast(shape).strides
            else:
                continue
            fields[f"{name}_strides"] = dict(zip(axes, strides, strict=False))
        return fields

    def lower(self, node: Node, lowering: Lowering) -> None:
        fields = self.fields(node.inputs, lowering)
        if (statistics := lowering.wanted(node).get("statistics")) is not None:
            fields["statistics"] = lowering.output(statistics)
        lowering.emit("attention", output=lowering.aligned_output(node.output()), **fields)


@dataclass(frozen=True)
class AttentionBackward(Op):
    """Of the forward op's inputs, its two results and the gradient. Result i is that at input i."""

    forward: Attention
    optional_kernel = "attention_backward"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        return inputs[key].shape, inputs[key].dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        return self.forward.plain_gradient(key, inputs[-1], inputs[:-3])

    def lower(self, node: Node, lowering: Lowering) -> None:
        output, statistics, gradient = node.inputs[-3:]
        lowering.emit(
            "attention_backward",
            None,
            **self.forward.fields(node.inputs, lowering),
            output=lowering.aligned(output, dense=True),
            statistics=lowering.dense(statistics),
            output_gradient=lowering.aligned(gradient, dense=True),
            **{
                f"{x}_gradient": lowering.aligned_output(node.output(i))
                for i, x in enumerate(_MAIN)
            },
        )


def attention(query: Any, key: Any, value: Any, *args: Any, **options: Any) -> Tensor:
    """Flash attention. Groups of the query's heads may share a key's head.

    The options are `prepare`'s. A query that sees no key gets zeros.
    """
    op, inputs = prepare(query, key, value, *args, **options)
    shape, dtype = op.result(None, *inputs)
    if any(0 in x.shape for x in inputs[:3]):
        return full(shape, 0, dtype)
    if is_exporting() or max(inputs[0].shape[3], shape[3]) > _LARGEST_HEAD:
        return op.plain(None, *inputs)
    padded = [pad_with_zeros(x, [(0, 0)] * 3 + [(0, -x.shape[3] % 8)]) for x in inputs[:3]]
    output = op(*padded, *inputs[3:])
    return output[..., : shape[3]] if shape[3] % 8 else output


def attention_with_weights(*args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """The same by the plain path, and the weights before dropout: (batch, heads, queries, keys)."""
    op, inputs = prepare(*args, **options)
    weights = op.weights(*inputs)
    return op.attend(weights, *inputs), cast(weights, inputs[0].dtype)


def prepare(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    causal: bool = False,
    query_offset: Any = None,
    scale: float | None = None,
    dropout: Dropout | None = None,
) -> tuple[Attention, list[Tensor]]:
    """`bias` and `mask` broadcast to (batch, heads, queries, keys). With `causal`, query i sees the
    keys up to i + `query_offset`."""
    main = [as_float(x) for x in (query, key, value)]
    q, k, v = (cast(x, common_dtype(*main)) for x in main)
    if (
        not q.ndim == k.ndim == v.ndim == 4
        or shapes_differ(k.shape[:3], v.shape[:3])
        or shapes_differ(q.shape[::3], k.shape[::3])
        or differ(q.shape[2] % (k.shape[2] or 1), 0)
    ):
        raise ValueError(
            "attention: expected shapes (batch, steps, heads, size), with a value for each key and "
            f"a whole number of the query's heads for each key's, got {q.shape}, {k.shape} and "
            f"{v.shape}."
        )
    given, shape = dict(zip(_MAIN, (q, k, v), strict=True)), _scores_shape(q, k)
    for name, x, dtype in (("bias", bias, "float32"), ("mask", mask, "bool")):
        if x is not None:
            given[name] = x = cast(x, dtype)
            pairs = zip(x.shape[::-1], shape[::-1], strict=False)
            if x.ndim > 4 or any(differ(own, 1) and differ(own, n) for own, n in pairs):
                raise ValueError(
                    f"attention: expected a {name} that broadcasts to {shape}, got {x.shape}."
                )
    if query_offset is not None:
        given["query_offset"] = reshape(cast(query_offset, "int32"), ())
    if dropout:
        given.update(seed=as_tensor(dropout.seed), draw=as_tensor(dropout.draw))
    scale = 1 / math.sqrt(q.shape[3] or 1) if scale is None else float(scale)
    rate, first = (dropout.rate, dropout.first_position % 2**32) if dropout else (0.0, 0)
    return Attention(tuple(given), scale, bool(causal), rate, first), list(given.values())
