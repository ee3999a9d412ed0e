"""A layer's variable."""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.dtypes import HALVES, standard_dtype
from crosstrain._graph.ops.arguments import as_shape
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import untraced
from crosstrain._graph.variable import Variable
from crosstrain._keras import constraints, initializers, regularizers

_numbers_left: ContextVar[float] = ContextVar("numbers_left", default=math.inf)


@contextlib.contextmanager
def weights_limited_to(numbers: float) -> Iterator[None]:
    """So that a file's config cannot ask for far more memory than its weights take."""
    token = _numbers_left.set(numbers)
    try:
        yield
    finally:
        _numbers_left.reset(token)


class Weight(Variable):
    """`initializer` is the first value, or with a `shape`, an initializer or its name."""

    _revision = 0

    def __init__(
        self,
        initializer: Any,
        shape: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        *,
        name: str | None = None,
    ) -> None:
        name = name or "variable"
        with untraced():
            value = initializer
            if isinstance(initializer, str | dict) or callable(initializer):
                if shape is None:
                    raise ValueError(f"Variable '{name}': expected a shape for its initializer.")
                _numbers_left.set(_numbers_left.get() - math.prod(as_shape(shape, name)))
                if _numbers_left.get() < 0:
                    raise ValueError(f"'{name}' of shape {shape} is larger than the file holds.")
                dtype = standard_dtype(dtype or "float32")
                drawn_in = "float32" if dtype in HALVES else dtype
                value = initializers.get(initializer)(as_shape(shape, name), dtype=drawn_in)
            super().__init__(value, dtype, trainable, name)
        if shape is not None:
            self._check_shape(as_shape(shape, name))
        self.path = name
        self.autocast = autocast  # whether a layer reads it in the layer's compute_dtype
        self.regularizer: Callable[[Tensor], Any] | None = None
        self.constraint: Callable[[Tensor], Any] | None = None
        # Freezing a layer changes `trainable`, but not the order of its weights.
        self._is_parameter = trainable

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("regularizer", "constraint"):
            value = (regularizers if name == "regularizer" else constraints).get(value)
            self._revision += 1  # cached plans may now be wrong
        super().__setattr__(name, value)

    @property
    def value(self) -> Tensor:
        """What it holds now. Later changes to the variable leave that alone."""
        return ops.as_tensor(self)
