"""A layer's variable."""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import HALVES, standard_dtype
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import current_effects, untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks, constraints, initializers, regularizers
from crosstrain._keras.names import checked_name, scoped

_AGGREGATIONS = "none", "mean", "sum", "only_first_replica"
_SYNCHRONIZATIONS = "none", "on_read", "on_write", "auto"
_numbers_left: ContextVar[float] = ContextVar("numbers_left", default=math.inf)
_are_blank = ContextVar("are_blank", default=False)


@contextlib.contextmanager
def blank_weights() -> Iterator[None]:
    """New weights skip their initializers: they hold zeros, in no memory, until assigned."""
    token = _are_blank.set(True)
    try:
        yield
    finally:
        _are_blank.reset(token)


@contextlib.contextmanager
def weights_limited_to(numbers: float) -> Iterator[None]:
    """So that a file's config cannot ask for far more memory than its weights take."""
    token = _numbers_left.set(numbers)
    try:
        yield
    finally:
        _numbers_left.reset(token)


class Weight(Variable):
    """A value that lasts from step to step, and that ops read as a tensor.

    One that is an attribute of a layer is among that layer's weights.

    Args:
        initializer: the first value; or with a `shape`, an initializer or its name.
        shape: that of the value.
        dtype: by default the first value's, or float32 for an initializer.
        trainable: whether optimizers and gradient tapes follow it.
        autocast: whether a layer reads it in the layer's `compute_dtype`.
        aggregation: with `synchronization`, only recorded, as on Keras's JAX backend. Several
            ranks average what each assigns to a weight.
        name: without a slash.

    >>> total = keras.Variable([1.0, 2.0], name="total")
    >>> total.assign_add([0.5, 0.5]).numpy().tolist()
    [1.5, 2.5]
    """

    _revision = 0
    overwrite_with_gradient = False  # if set, an optimizer assigns its gradient to it

    def __init__(
        self,
        initializer: Any,
        shape: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        aggregation: str | None = "none",
        synchronization: str | None = "auto",
        name: str | None = None,
    ) -> None:
        name = checked_name("Variable", name or "variable")
        self.aggregation = checks.choice(
            "Variable", "aggregation", aggregation or "none", _AGGREGATIONS
        )
        self.synchronization = checks.choice(
            "Variable", "synchronization", synchronization or "auto", _SYNCHRONIZATIONS
        )
        with untraced():
            value = initializer
            if isinstance(initializer, str | dict) or callable(initializer):
                if shape is None:
                    raise ValueError(f"Variable '{name}': expected a shape for its initializer.")
                _numbers_left.set(_numbers_left.get() - math.prod(as_shape(shape, name)))
                if _numbers_left.get() < 0:
                    raise ValueError(f"'{name}' of shape {shape} is larger than the file holds.")
                dtype = standard_dtype(dtype or "float32")
                if _are_blank.get():
                    value = np.broadcast_to(np.zeros((), dtype), as_shape(shape, name))
                else:
                    drawn_in = "float32" if dtype in HALVES else dtype
                    value = initializers.get(initializer)(as_shape(shape, name), dtype=drawn_in)
            super().__init__(value, dtype, trainable, name)
        if shape is not None:
            self._check_shape(as_shape(shape, name))
        self.path = scoped(name)
        self.autocast = autocast
        self.regularizer: Callable[[Tensor], Any] | None = None
        self.constraint: Callable[[Tensor], Any] | None = None
        # Freezing a layer changes `trainable`, but not the order of its weights.
        self._is_parameter = trainable

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("regularizer", "constraint"):
            value = (regularizers if name == "regularizer" else constraints).get(value)
            self._revision += 1  # cached plans may now be wrong
        elif name == "overwrite_with_gradient":
            if not isinstance(value, bool):
                raise TypeError(
                    f"Variable '{self.name}': expected a bool for {name}, got {value!r}."
                )
            self._revision += 1
        super().__setattr__(name, value)

    @property
    def value(self) -> Tensor:
        """What it holds now. Later changes to the variable leave that alone."""
        return ops.as_tensor(self)

    def __repr__(self) -> str:
        shown = (
            "" if current_effects() else f", value={np.array2string(self.numpy(), threshold=20)}"
        )
        return f"<Variable path={self.path}, shape={self.shape}, dtype={self.dtype}{shown}>"
