"""Layers in which each query takes a weighted mean of values, by how it matches their keys."""

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed import noise
from crosstrain._graph.composed.networks import mean_value, sees_a_key, uses_flash
from crosstrain._graph.ops.arguments import as_axes
from crosstrain._graph.ops.flash_attention import Dropout, attention_with_weights
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, regularizers
from crosstrain._keras.config import Configurable
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.activation import MASKED_SCORE
from crosstrain._keras.layers.dense import EinsumDense
from crosstrain._keras.layers.regularization import _Random
from crosstrain._keras.layers.weighted import _Weighted
from crosstrain._training.shard import current_shard


class _Attending(_Random):
    supports_masking = True

    def _set_dropout(self, dropout: float, seed: int | None) -> None:
        self.dropout = checks.below_one(self, "dropout", dropout)
        self._set_seed(seed)

    def _dropped(self, weights: Tensor, training: bool | None) -> Tensor:
        if not training or not self.dropout:
            return weights
        uniform = self.seed_generator._uniform
        return weights * noise.dropout_factors(uniform, weights.shape, self.dropout)


class _Headed(_Attending, _Weighted):
    """Scaled dot-product attention in several heads, between projections in and out."""

    _projection_penalty: Any
    _axes: tuple[int, ...]
    _output_shape: Any = None
    _private_in_keras: tuple[str, ...] = ("gate_dense",)  # so its files put "_" before them

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "_compute_attention" in vars(cls):
            raise TypeError(
                f"{cls.__name__}: _compute_attention would never be called. Override call(), with "
                "query_dense, key_dense, value_dense, output_dense and ops.dot_product_attention."
            )

    def _set_options(
        self, use_bias: bool, sliding_window: int | None, flash: bool | None, use_gate: bool
    ) -> None:
        self.use_bias, self.flash_attention, self.use_gate = use_bias, flash, use_gate
        self.sliding_window = sliding_window
        if sliding_window is not None:
            checks.count(self, "sliding_window", sliding_window)

    def compute_output_shape(
        self, query_shape: Any, value_shape: Any = None, key_shape: Any = None
    ) -> Any:
        shapes.expect(query_shape, "batch", "steps", "...", "features")
        if key_shape is not None:
            shapes.expect(key_shape, "batch", "steps", "...", "features")
            steps = ("steps" if n is None else n for n in key_shape[1:-1])
            shapes.expect(
                value_shape, "batch", *steps, "features", fix="Give a value for each key."
            )
        return (*query_shape[:-1], *(self._output_shape or query_shape[-1:]))

    def _project(self, inputs: Any, queries: Any, keys: Any, values: Any, outputs: Any) -> None:
        query_shape, key_shape, value_shape = inputs
        if value_shape is None:
            raise TypeError("expected a query and a value. For self-attention, call layer(x, x).")
        self.query_dense = self._projection("query", query_shape[-1:], queries)
        self.key_dense = self._projection("key", (key_shape or value_shape)[-1:], keys)
        if self.use_gate:
            self.gate_dense = self._projection("gate", query_shape[-1:], (queries[0], values[1]))
        self.value_dense = self._projection("value", value_shape[-1:], values)
        self.output_dense = self._projection("attention_output", (queries[0], values[1]), outputs)

    def _pass_setting_on(self, name: str, value: Any) -> None:
        if name != "activity_regularizer":
            for layer in self._held(EinsumDense):
                setattr(layer, name, value)

    def _projection(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> EinsumDense:
        source = string.ascii_lowercase[: len(inputs)]
        result = string.ascii_lowercase[len(inputs) :][: len(outputs)]
        options = {
            # A copy of an initializer draws other values, unless it has a seed.
            f"{weight}_{part}": _copy(value)
            for weight in ("kernel", "bias")
            for part, value in self._description(weight).items()
        }
        layer = EinsumDense(
            f"...{source},{source}{result}->...{result}",
            tuple(outputs),
            bias_axes=result if self.use_bias else None,
            activity_regularizer=self._projection_penalty,
            trainable=self.trainable,
            name=name,
            dtype=self.dtype_policy,
            **options,
        )
        with layer._naming_errors():
            layer.build((None, *inputs))
        return layer

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        query_mask: Any = None,
        value_mask: Any = None,
        key_mask: Any = None,
        attention_mask: Any = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
    ) -> Any:
        key = value if key is None else key
        self._check_inputs(query, key, value)
        q, k, v = self.query_dense(query), self.key_dense(key), self.value_dense(value)
        targets, sources = ([x.shape[axis] for axis in self._axes] for x in (query, key))
        others = [n for axis, n in enumerate(q.shape[:-2]) if axis not in self._axes]
        heads = q.shape[-2]

        def folded(*masks: Tensor | None) -> Tensor | None:
            """Over (batch, heads, queries, keys), where the batch takes in the other axes."""
            given = [
                _for_each_head(m, (*others, heads), targets, sources)
                for m in masks
                if m is not None
            ]
            if not given:
                return None
            mask = functools.reduce(ops.logical_and, given)
            if len(others) > 1:
                mask = ops.broadcast_to(mask, (*others, *mask.shape[-3:]))
            return ops.reshape(mask, (math.prod(mask.shape[:-3]), *mask.shape[-3:]))

        is_causal = use_causal_mask and self._axes == (1,)
        mask = folded(
            None if attention_mask is None else ops.cast(attention_mask, "bool"),
            *(ops.expand_dims(m, -2) for m in (value_mask, key_mask) if m is not None),
            _causal_mask(query.shape[1], key.shape[1]) if use_causal_mask != is_causal else None,
            _band(query.shape[1], key.shape[1], self.sliding_window),
        )
        # Apart from the keys' masks, or together they would be as large as the scores.
        is_real = folded(None if query_mask is None else ops.expand_dims(query_mask, -1))
        q, k, v = (self._as_sequences(x, others) for x in (q, k, v))
        options: dict[str, Any] = dict(mask=mask, causal=is_causal)
        if training and self.dropout:
            options["dropout"] = self._draw(q.size // q.shape[3] * k.shape[1])
        if return_attention_scores or not uses_flash(self.flash_attention):
            attended, weights = attention_with_weights(q, k, v, **options)
        else:
            attended = ops.attention(q, k, v, **options)

        # A query that may attend to nothing gets zeros, except where Keras takes its fused path,
        # which averages all the values.
        averages = query.ndim == 3 and not self.dropout and not return_attention_scores
        sees = [] if is_real is None else [sees_a_key(is_real, q.shape[1], False)]
        sees += [sees_a_key(mask, q.shape[1], is_causal)] if averages and mask is not None else []
        if sees:
            otherwise = mean_value(v, heads) if averages else 0.0
            attended = ops.where(functools.reduce(ops.logical_and, sees), attended, otherwise)
        attended = ops.reshape(attended, (*others, *targets, *attended.shape[2:]))
        places = range(len(others), attended.ndim - 2)
        attended = ops.moveaxis(attended, places, self._axes)
        if self.use_gate:
            attended *= ops.sigmoid(self.gate_dense(query))
        outputs = self.output_dense(attended)
        if not return_attention_scores:
            return outputs
        weights = weights if is_real is None else ops.where(is_real, weights, 0.0)
        return outputs, ops.reshape(weights, (*others, heads, *targets, *sources))

    def _as_sequences(self, x: Tensor, others: Sequence[int]) -> Tensor:
        """From (..., heads, depth) to (other axes as one, attended ones as one, heads, depth)."""
        x = ops.moveaxis(x, self._axes, range(len(others), x.ndim - 2))
        attended = x.shape[len(others) : -2]
        if x.shape[0] == 1:
            x = ops.broadcast_to(x, (others[0], *x.shape[1:]))
        return ops.reshape(
            x, (math.prod(x.shape[: len(others)]), math.prod(attended), *x.shape[-2:])
        )

    def _draw(self, count: int) -> Dropout:
        """For `count` weights. Each rank draws its own part of what the whole batch would."""
        generator, shard = self.seed_generator, current_shard()
        draw = ops.as_tensor(generator.draws)
        generator.draws.assign_add(1)
        first = shard.start and count // shard.rows * shard.start
        return Dropout(self.dropout, generator.seed, draw, first)

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        projections = self.query_dense, self.key_dense, self.value_dense
        for x, dense in zip((query, key, value), projections, strict=True):
            shapes.expect(x, "batch", *["steps"] * (query.ndim - 2), dense.kernel.shape[0])
        if key.shape[1:-1] != value.shape[1:-1]:
            raise ValueError(
                f"expected a value for each key, got the shapes {value.shape} and {key.shape}."
            )


class MultiHeadAttention(_Headed):
    """Scaled dot-product attention in several heads, between projections in and out.

    Call it as `layer(query, value, key=value)`, on (batch, steps, features). It stores no scores
    unless it is asked to return them, as (batch, heads, query steps, key steps). `attention_mask`
    has that shape without the heads. `use_causal_mask=True` hides later steps.

    Args:
        key_dim: the size of each head's queries and keys, and by default of its values.
        dropout: the rate at which attention weights are dropped in training.
        output_shape: the last extents of the output, by default the query's features.
        attention_axes: those that it attends over, by default all between batch and features.
        sliding_window: a query sees only the keys fewer than this many steps away.
        flash_attention: False takes the plain path. None follows `config.enable_flash_attention`.
        use_gate: whether a sigmoid of the query scales what each head gives.

    >>> x = ops.ones((2, 5, 16))
    >>> layers.MultiHeadAttention(4, 8)(x, x, use_causal_mask=True).shape
    (2, 5, 16)
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: Any = None,
        attention_axes: Any = None,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = checks.count(self, "num_heads", num_heads)
        self.key_dim = checks.count(self, "key_dim", key_dim)
        self.value_dim = checks.count(
            self, "value_dim", key_dim if value_dim is None else value_dim
        )
        self._set_options(use_bias, sliding_window, flash_attention, use_gate)
        extents = output_shape if isinstance(output_shape, list | tuple) else [output_shape]
        self._output_shape = output_shape and [
            checks.count(self, "output_shape", extent) for extent in extents
        ]
        self.attention_axes = attention_axes
        if attention_axes is not None:
            self.attention_axes = checks.axes(self, "attention_axes", attention_axes)
        self._set_dropout(dropout, seed)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)
        self._projection_penalty = regularizers.get(activity_regularizer)

    def build(self, query_shape: Any, value_shape: Any = None, key_shape: Any = None) -> None:
        shapes.expect(query_shape, "batch", "steps", "...", "features")
        rank = len(query_shape)
        given = range(1, rank - 1) if self.attention_axes is None else self.attention_axes
        self._axes = as_axes(given, rank, "attention_axes")
        if {0, rank - 1} & set(self._axes):
            raise ValueError(
                f"expected attention_axes between the batch and the features of {query_shape}, "
                f"got {self.attention_axes}."
            )
        if self.sliding_window and self._axes != (1,):
            raise ValueError(f"expected axis 1 alone for a sliding_window, got {self._axes}.")
        keys, values = (self.num_heads, self.key_dim), (self.num_heads, self.value_dim)
        outputs = self._output_shape or query_shape[-1:]
        self._project((query_shape, key_shape, value_shape), keys, keys, values, outputs)


class GroupedQueryAttention(_Headed):
    """Attention in which groups of query heads share a key and a value head, as in Llama.

    It is called as MultiHeadAttention is, on (batch, steps, features).

    Args:
        head_dim: the size of each head.
        num_query_heads: a multiple of `num_key_value_heads`.
        num_key_value_heads: 1 gives multi-query attention.
        dropout: the rate at which weights are dropped in training.
    """

    _private_in_keras = "query_dense", "key_dense", "gate_dense", "value_dense", "output_dense"

    def __init__(
        self,
        head_dim: int,
        num_query_heads: int,
        num_key_value_heads: int,
        dropout: float = 0.0,
        use_bias: bool = True,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.head_dim = checks.count(self, "head_dim", head_dim)
        self.num_query_heads = checks.count(self, "num_query_heads", num_query_heads)
        self.num_key_value_heads = checks.count(self, "num_key_value_heads", num_key_value_heads)
        if num_query_heads % num_key_value_heads:
            raise ValueError(
                f"expected num_query_heads to be a multiple of num_key_value_heads, "
                f"{num_key_value_heads}, got {num_query_heads}."
            )
        self._set_options(use_bias, sliding_window, flash_attention, use_gate)
        self._set_dropout(dropout, seed)
        self._describe("kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe("bias", bias_initializer, bias_regularizer, bias_constraint)
        self._projection_penalty = regularizers.get(activity_regularizer)

    def build(self, query_shape: Any, value_shape: Any = None, key_shape: Any = None) -> None:
        shapes.expect(query_shape, "batch", "steps", "features")
        self._axes = (1,)
        heads, shared = (
            (n, self.head_dim) for n in (self.num_query_heads, self.num_key_value_heads)
        )
        self._project(
            (query_shape, key_shape, value_shape), heads, shared, shared, query_shape[-1:]
        )


class Attention(_Attending):
    """Luong's attention, called on [query, value] or [query, value, key]."""

    def __init__(
        self,
        use_scale: bool = False,
        score_mode: str = "dot",
        dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_scale = use_scale
        self.score_mode = checks.choice(self, "score_mode", score_mode, ("dot", "concat"))
        self._set_dropout(dropout, seed)

    def build(self, input_shape: Any) -> None:
        self.scale = self.add_weight((), "ones", name="scale") if self.use_scale else None
        if self.score_mode == "concat":
            self.concat_score_weight = self.add_weight((), "ones", name="concat_score_weight")

    def call(
        self,
        inputs: Any,
        mask: Any = None,
        training: bool | None = False,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        query, value, key = _query_value_key(inputs)
        if mask is not None and (not isinstance(mask, list | tuple) or len(mask) not in (2, 3)):
            raise ValueError("expected the mask as a list, [query's mask, value's mask].")
        query_mask, value_mask = mask[:2] if mask else (None, None)
        if query.dtype == "float16":  # whose range is too small for products that nothing scales
            query, key = ops.cast(query, "float32"), ops.cast(key, "float32")
        scores = self._scores(query, key)
        masks = [] if value_mask is None else [ops.expand_dims(value_mask, -2)]
        masks += [_causal_mask(*scores.shape[-2:])] if use_causal_mask else []
        offsets, has_keys = _offsets(masks)
        weights = ops.softmax(scores + offsets)
        weights = weights if value_mask is None else ops.where(has_keys, weights, 0.0)
        weights = self._dropped(weights, training)
        outputs = ops.matmul(weights, value)
        if query_mask is not None:
            outputs = ops.where(ops.expand_dims(query_mask, -1), outputs, 0.0)
        return (outputs, weights) if return_attention_scores else outputs

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        scale = 1.0 if self.scale is None else self.scale
        if self.score_mode == "dot":
            return ops.matmul(query, ops.swapaxes(key, -1, -2)) * scale
        return self.concat_score_weight * ops.sum(ops.tanh(scale * _sums(query, key)), -1)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask[0] if mask else None


class AdditiveAttention(Attention):
    """Bahdanau's attention, called on [query, value] or [query, value, key]."""

    def __init__(self, use_scale: bool = True, dropout: float = 0.0, **kwargs: Any) -> None:
        checks.only_default(self, "score_mode", kwargs.get("score_mode", "dot"), "dot")
        super().__init__(use_scale=use_scale, dropout=dropout, **kwargs)

    def build(self, input_shape: Any) -> None:
        features = _query_value_key(input_shape)[0][-1:]
        self.scale = self.add_weight(features, name="scale") if self.use_scale else None

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        scale = 1.0 if self.scale is None else self.scale
        return ops.sum(scale * ops.tanh(_sums(query, key)), -1)


def _offsets(masks: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """What to add to the scores to leave the keys that all masks allow, and which queries have one.

    Unlike a choice by `where`, a sum costs nothing in the backward pass.
    """
    if not masks:
        return ops.full((), 0.0), ops.full((), True, "bool")
    allowed = functools.reduce(ops.logical_and, masks)
    return ops.where(allowed, 0.0, MASKED_SCORE), ops.max(allowed, -1, keepdims=True)


def _causal_mask(queries: int, keys: int) -> Tensor:
    return ops.position((queries, 1)) >= ops.position(keys)


def _band(queries: int, keys: int, window: int | None) -> Tensor | None:
    if window is None:
        return None
    return ops.absolute(ops.position((queries, 1)) - ops.position(keys)) < window


def _for_each_head(
    mask: Tensor, stack: Sequence[int], targets: Sequence[int], sources: Sequence[int]
) -> Tensor:
    """The mask, to broadcast against scores of the shape (*stack, all targets, all sources)."""
    whole, count = (*stack, *targets, *sources), 2 * len(targets)
    ends = (1,) * (count - mask.ndim) + mask.shape[-count:]
    starts = mask.shape[:-count] + (1,) * (len(stack) - len(mask.shape[:-count]))
    if len(starts) > len(stack) or any(
        n not in (1, full) for n, full in zip(starts + ends, whole, strict=True)
    ):
        expected = (stack[0], *targets, *sources)
        raise ValueError(f"expected a mask that broadcasts to {expected}, got {mask.shape}.")
    mask = ops.reshape(mask, starts + ends)
    if len(targets) == 1:
        return mask
    mask = ops.broadcast_to(mask, (*starts, *targets, *sources))
    return ops.reshape(mask, (*starts, math.prod(targets), -1))


def _query_value_key(inputs: Any) -> tuple[Any, Any, Any]:
    is_list = isinstance(inputs, list | tuple) and all(
        isinstance(x, Tensor | tuple | list) for x in inputs
    )
    if not is_list or len(inputs) not in (2, 3):
        raise ValueError(f"expected [query, value] or [query, value, key], got {inputs}.")
    return inputs[0], inputs[1], inputs[-1]


def _sums(query: Tensor, key: Tensor) -> Tensor:
    """Of each query and each key."""
    return ops.expand_dims(query, -2) + ops.expand_dims(key, -3)


def _copy(value: Any) -> Any:
    return value.from_config(value.get_config()) if isinstance(value, Configurable) else value
