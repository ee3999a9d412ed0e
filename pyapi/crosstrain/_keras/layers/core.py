"""Embeddings, the sources of masks, and layers made from functions."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.extents import differ
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.config import custom_object_scope
from crosstrain._keras.engine import signatures
from crosstrain._keras.engine.layer import Layer, map_shapes, with_mask
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.lora import AdaptedWeight, _Adaptable


class Embedding(_Adaptable):
    """Replaces each whole number by a row of a table: (...) becomes (..., output_dim).

    Args:
        input_dim: the number of rows. An index outside them is an IndexError.
        output_dim: the length of each row.
        mask_zero: whether the index 0 is padding, which later layers skip.
        weights: the table's first values, in place of the initializer's.
        lora_rank: starts with `enable_lora` of this rank.

    >>> layers.Embedding(1000, 16)(np.array([[4, 20, 0]])).shape
    (1, 3, 16)
    """

    _adapts = "embeddings"
    embeddings = AdaptedWeight()

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        weights: Any = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.pop("input_length", None) is not None:
            warnings.warn("Embedding: input_length has no effect. Remove it.", stacklevel=4)
        super().__init__(**kwargs)
        self.input_dim = checks.count(self, "input_dim", input_dim)
        self.output_dim = checks.count(self, "output_dim", output_dim)
        self.mask_zero = self.supports_masking = mask_zero
        self._describe(
            "embeddings", embeddings_initializer, embeddings_regularizer, embeddings_constraint
        )
        self._plan_lora(lora_rank, lora_alpha)
        if weights is not None:
            self.build()
            is_listed = isinstance(weights, list) and len(weights) == 1
            self._base.assign(weights[0] if is_listed else weights)

    def build(self, input_shape: Any = None) -> None:
        if not self.built:
            self.embeddings = self._add_described("embeddings", self.input_dim, self.output_dim)
            self._build_lora()

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "...")
        return self._apply_kernel(lambda table: ops.gather(table, inputs))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return inputs != 0 if self.mask_zero else None

    def get_config(self) -> dict[str, Any]:
        """The table is saved with the other weights."""
        config = super().get_config()
        return {name: config[name] for name in config if name not in ("weights", "input_length")}


class ReversibleEmbedding(Embedding):
    """An Embedding that also gives a language model's logits, when called with `reverse=True`.

    In reverse, (..., output_dim) becomes (..., input_dim).

    Args:
        tie_weights: whether that uses the same table, or `reverse_embeddings` of its own.
        reverse_dtype: the dtype of that product, by default the layer's.
        logit_soft_cap: a bound that the logits approach, as `cap · tanh(logits / cap)`.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        tie_weights: bool = True,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        reverse_dtype: Any = None,
        logit_soft_cap: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.tie_weights = tie_weights  # `weights=` builds at once
        described = embeddings_initializer, embeddings_regularizer, embeddings_constraint
        super().__init__(input_dim, output_dim, *described, mask_zero, **kwargs)
        self.reverse_dtype = reverse_dtype and standard_dtype(reverse_dtype)
        self.logit_soft_cap = logit_soft_cap
        if logit_soft_cap is not None:
            checks.positive(self, "logit_soft_cap", logit_soft_cap)

    def build(self, input_shape: Any = None) -> None:
        if not self.built:
            super().build()
            if not self.tie_weights:
                self.reverse_embeddings = self.add_weight(
                    (self.output_dim, self.input_dim),
                    self._description("embeddings")["initializer"],
                    name="reverse_embeddings",
                )

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if not reverse:
            return with_mask(super().call(inputs), super().compute_mask(inputs))
        shapes.expect(inputs, "...", self.output_dim)
        kernel = ops.transpose(self.embeddings) if self.tie_weights else self.reverse_embeddings
        if self.reverse_dtype:
            inputs, kernel = (ops.cast(x, self.reverse_dtype) for x in (inputs, kernel))
        logits, cap = ops.matmul(inputs, kernel), self.logit_soft_cap
        return logits if cap is None else ops.tanh(logits / cap) * cap

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """`call` sets it, since only that knows the direction."""
        return []


class Masking(Layer):
    """Masks, and zeroes, the steps of (batch, steps, features) that are all `mask_value`."""

    def __init__(self, mask_value: Any = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mask_value = mask_value

    def call(self, inputs: Tensor) -> Tensor:
        shapes.expect(inputs, "batch", "...", "features")
        return ops.where(ops.expand_dims(self.compute_mask(inputs), -1), inputs, 0)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return ops.max(ops.not_equal(inputs, self.mask_value), -1)


class Identity(Layer):
    """Passes its inputs on."""

    supports_masking = True

    def call(self, inputs: Any) -> Any:
        return inputs


class Lambda(Layer):
    """Applies `function(inputs, **arguments)`, which may also take `training` and `mask`.

    The result's shape is found by tracing. `output_shape` fills in what that leaves unknown.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise TypeError(f"expected a function, got {function!r}.")
        self.function = function
        self.mask = mask
        self.arguments = arguments or {}
        self.supports_masking = mask is not None
        self._output_shape = output_shape

    def call(self, inputs: Any, mask: Any = None, training: bool | None = None) -> Any:
        parameters = inspect.signature(self.function).parameters
        offered = dict(mask=mask, training=training)
        taken = {name: value for name, value in offered.items() if name in parameters}
        outputs = self.function(inputs, **{**self.arguments, **taken})
        if self._output_shape is not None and isinstance(outputs, Tensor):
            self._check_output(inputs, outputs)
        return outputs

    def _declared_outputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._output_shape is None or not args:
            return super()._declared_outputs(args, kwargs)
        return map_shapes(self._output_like, self._stated_shape(args[0]))

    @classmethod
    def from_config(cls, config: Any, custom_objects: Any = None, safe_mode: bool = True) -> Any:
        """`custom_objects` names its function. No code in a config is run, whatever `safe_mode`."""
        with custom_object_scope(custom_objects):
            return super().from_config(config)

    def _stated_shape(self, inputs: Any) -> Any:
        stated = self._output_shape
        if callable(stated):
            return stated(signatures.shapes_of(inputs))
        return map_shapes(lambda shape: (None, *shape), stated)

    def _check_output(self, inputs: Any, outputs: Tensor) -> None:
        stated = tuple(self._stated_shape(inputs)[1:])
        found = outputs.shape[1:]
        pairs = zip(stated, found, strict=False)
        if len(stated) != len(found) or any(
            want is not None and differ(want, got) for want, got in pairs
        ):
            raise ValueError(
                f"expected samples of the output_shape {stated} from the function, got {found}. "
                "Remove output_shape, which is not needed."
            )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask
