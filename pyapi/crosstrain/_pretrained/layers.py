"""The few layers that published transformers need beyond Keras's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain import layers, ops
from crosstrain._graph.ops.flash_attention import Dropout, attention
from crosstrain._graph.ops.leaves import as_tensor
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.layer import Layer
from crosstrain._pretrained.cache import cache_in_use
from crosstrain._training.shard import current_shard

_KIND = "pretrained"


class TiedEmbedding(layers.Embedding):
    """An Embedding whose table, with `reverse=True`, turns features into a logit for each row."""

    _kind = _KIND

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if reverse:
            return ops.matmul(inputs, ops.transpose(self.embeddings))
        return super().call(inputs)


class Bias(Layer):
    """Adds a learned vector along the last axis."""

    _kind = _KIND

    def build(self, input_shape: Any) -> None:
        self.bias = self.add_weight(input_shape[-1:], "zeros", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs + self.bias


class Positions(Layer):
    """Numbers the tokens of (batch, steps) from 0, and refuses more than `limit` of them.

    With a `padding` id it counts as RoBERTa does: the other tokens from `padding + 1`.
    """

    _kind = _KIND

    def __init__(self, limit: int, padding: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limit, self.padding = checks.count(self, "limit", limit), padding

    def call(self, inputs: Tensor) -> Tensor:
        steps = inputs.shape[1]
        if cache := cache_in_use():
            return cache.positions(steps)
        if isinstance(steps, int) and steps > self.limit:
            raise ValueError(
                f"expected at most {self.limit} tokens in a row, got {steps}. Give the tokenizer "
                f"max_length={self.limit}, or split the text."
            )
        if self.padding is None:
            return ops.cumsum(ops.ones_like(inputs[:1]), 1) - 1
        counts = ops.cast(inputs != self.padding, "int32")
        return ops.cumsum(counts, 1) * counts + self.padding


class LastToken(Layer):
    """Picks from (batch, steps, features) the last step of each row that `counts`."""

    _kind = _KIND

    def call(self, inputs: Tensor, counts: Tensor) -> Tensor:
        so_far = ops.cumsum(ops.cast(counts, "int32"), 1)
        last = ops.argmax(so_far, 1)  # the first place where the count is complete
        return ops.take_along_axis(inputs, last[:, None, None], 1)[:, 0]


class ClassToken(Layer):
    """Puts a learned token before a vision transformer's patches, and adds learned positions."""

    _kind = _KIND

    def build(self, input_shape: Any) -> None:
        _, patches, width = input_shape
        self.cls_token = self.add_weight((1, 1, width), "zeros", name="cls_token")
        self.position_embeddings = self.add_weight(
            (1, patches + 1, width), "random_normal", name="position_embeddings"
        )

    def call(self, inputs: Tensor) -> Tensor:
        first = ops.broadcast_to(self.cls_token, (inputs.shape[0], 1, inputs.shape[2]))
        return ops.concatenate([first, inputs], 1) + self.position_embeddings


class SelfAttention(Layer):
    """Attention between queries, keys and values of (batch, steps, heads · head_size).

    Keys and values may have fewer heads than queries. Keys where `counts` is false are left out.
    With `frequencies`, queries and keys are rotated by their `positions` (RoPE, by halves).
    """

    _kind = _KIND

    def __init__(
        self,
        head_size: int,
        causal: bool = False,
        dropout: float = 0.0,
        frequencies: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.head_size, self.causal = checks.count(self, "head_size", head_size), causal
        self.frequencies = frequencies and tuple(frequencies)
        self.dropout = layers.Dropout(dropout, name="dropout", dtype=kwargs.get("dtype"))

    def call(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        counts: Tensor | None = None,
        positions: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        shape = query.shape
        query, key, value = (
            ops.reshape(x, (*shape[:2], x.shape[2] // self.head_size, self.head_size))
            for x in (query, key, value)
        )
        if self.frequencies:
            query, key = self._rotated(query, positions), self._rotated(key, positions)
        allowed = None if counts is None else counts[:, None, None, :]
        options: dict[str, Any] = dict(mask=allowed, causal=self.causal)
        if cache := cache_in_use():
            key, value = cache.extended((self, 0), key), cache.extended((self, 1), value)
            options.update(mask=cache.visible(), query_offset=cache.filled)
        elif training and self.dropout.rate:
            options["dropout"] = self._draw(query.size // self.head_size * key.shape[1])
        mixed = attention(query, key, value, **options)
        return ops.reshape(mixed, shape)

    def _rotated(self, x: Tensor, positions: Any) -> Tensor:
        angles = ops.cast(positions, "float32")[:, :, None, None] * np.array(self.frequencies, "f")
        cos, sin = ops.cos(angles), ops.sin(angles)
        first, second = ops.split(x, 2, -1)
        halves = [first * cos - second * sin, second * cos + first * sin]
        return ops.cast(ops.concatenate(halves, -1), x.dtype)

    def _draw(self, count: int) -> Dropout:
        """For `count` weights. Each rank draws its own part of what the whole batch would."""
        generator, shard = self.dropout.seed_generator, current_shard()
        draw = as_tensor(generator.draws)
        generator.draws.assign_add(1)
        first = shard.start and count // shard.rows * shard.start
        return Dropout(self.dropout.rate, generator.seed, draw, first)
