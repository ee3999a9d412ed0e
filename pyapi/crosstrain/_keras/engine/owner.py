"""The part of a layer that makes and keeps its weights, and knows their dtypes."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from numpy.typing import NDArray

from crosstrain._graph.dtypes import HALVES, is_float, standard_dtype
from crosstrain._graph.trace import is_exporting
from crosstrain._keras import policies
from crosstrain._keras.engine import signatures
from crosstrain._keras.engine.eager import EagerPlans
from crosstrain._keras.engine.state import Stateful
from crosstrain._keras.engine.weight import Weight
from crosstrain._keras.names import scoped

# Whether the code now running will run again for each plan, and so must not make weights.
_repeats: ContextVar[bool] = ContextVar("repeats", default=False)


@contextlib.contextmanager
def repeating(layer: "Owner", is_repeated: bool) -> Iterator[None]:
    token = _repeats.set(is_repeated or vars(layer).get("_is_throwaway", False))
    try:
        yield
    finally:
        _repeats.reset(token)


def is_repeating() -> bool:
    return _repeats.get()


class Owner(Stateful):
    name: str
    built = False
    _weights: list[Weight]
    _dtype_policy: policies.DTypePolicy
    _eager_plans: EagerPlans

    @property
    def _where(self) -> str:
        return f"{type(self).__name__} '{self.name}'"

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """Start the message of an error with the innermost layer that it came from."""
        try:
            yield
        except (ValueError, TypeError, IndexError) as error:
            message = error.args[0] if error.args else None
            if isinstance(message, str) and "name" in vars(self) and not hasattr(error, "_layer"):
                vars(error)["_layer"] = self.name
                if not message.startswith(self._where):
                    error.args = (f"{self._where}: {message}", *error.args[1:])
            raise

    @signatures.refusing_a_name_first
    def add_weight(
        self,
        shape: Sequence[int] | None = None,
        initializer: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        regularizer: Any = None,
        constraint: Any = None,
        name: str | None = None,
        *,
        autocast: bool = True,
        aggregation: str | None = "none",
        overwrite_with_gradient: bool = False,
    ) -> Weight:
        """Make a weight of this layer, in `__init__` or `build`. The rest is as for `Variable`.

        Args:
            shape: by default, that of a scalar.
            initializer: "glorot_uniform" for floats by default, and otherwise zeros.
            dtype: by default, the layer's `variable_dtype`.
            regularizer: a penalty on it, which is added to the loss.
            constraint: a projection that follows each update.
            overwrite_with_gradient: whether an optimizer assigns its gradient to it.
        """
        if _repeats.get():
            raise ValueError(
                "it makes a new weight on each call, which could never be trained. Make layers "
                "and weights in __init__() or build(), not in call()."
            )
        if shape is not None and None in tuple(shape):
            raise ValueError(f"expected known extents for the weight '{name}', got {tuple(shape)}.")
        dtype = standard_dtype(dtype or self.variable_dtype)
        if initializer is None:
            initializer = "glorot_uniform" if is_float(dtype) else "zeros"
        name = name or f"variable_{len(self._weights)}"
        shape = () if shape is None else shape
        weight = Weight(initializer, shape, dtype, trainable, autocast, aggregation, name=name)
        weight.path = scoped(f"{self.name}/{name}")
        weight.overwrite_with_gradient = overwrite_with_gradient
        weight.regularizer = regularizer
        weight.constraint = constraint
        weight.trainable = trainable and self.trainable
        self._weights.append(weight)
        return weight

    def add_variable(
        self, shape: Any, initializer: Any, dtype: Any = None, trainable: bool = True, **kwargs: Any
    ) -> Weight:
        """Another name for `add_weight`."""
        return self.add_weight(shape, initializer, dtype, trainable, **kwargs)

    def get_weights(self) -> list[NDArray[Any]]:
        """Copies of `weights`, as NumPy arrays."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Assign an array to each of `weights`. Nothing changes unless every array fits."""
        own = self.weights
        if len(weights) != len(own):
            fix = "" if self.built else " It is not built yet: call it, or build(), first."
            raise ValueError(f"{self._where}: expected {len(own)} arrays, got {len(weights)}.{fix}")
        arrays = [
            self._eager_plans.array_of(x, self._where, w.dtype)
            for w, x in zip(own, weights, strict=True)
        ]
        for weight, array in zip(own, arrays, strict=True):
            if array.shape != weight.shape:
                raise ValueError(
                    f"{self._where}: expected shape {weight.shape} for '{weight.path}', "
                    f"got {array.shape}."
                )
        for weight, array in zip(own, arrays, strict=True):
            weight.assign(array)

    def save_own_variables(self, store: Any) -> None:
        """Put its weights, without its sublayers', in a dict. Override it to save more arrays."""
        for index, weight in enumerate(self._own_weights()):
            store[str(index)] = weight.numpy()

    def load_own_variables(self, store: Any) -> None:
        """Take back what `save_own_variables` put in the dict."""
        own = self._own_weights()
        if not all(str(index) in store for index in range(len(own))):
            raise ValueError(f"{self._where}: expected {len(own)} weights, got {list(store)}.")
        for index, weight in enumerate(own):
            weight.assign(store[str(index)])

    def count_params(self) -> int:
        """How many numbers its `weights` hold."""
        self._check_built()
        return sum(weight.size for weight in self.weights)

    def _check_built(self) -> None:
        if not self.built:
            raise ValueError(f"{self._where}: it has no weights yet. Call it, or build(), first.")

    @property
    def dtype_policy(self) -> policies.DTypePolicy:
        """Says what it computes in, and what it keeps its weights in."""
        return self._dtype_policy

    @dtype_policy.setter
    def dtype_policy(self, policy: Any) -> None:
        """Its sublayers that shared the old policy follow. Weights that exist keep their dtype."""
        old, new = self._dtype_policy, policies.get(policy)
        for member in self._family():
            if getattr(member, "_dtype_policy", None) == old and not hasattr(member, "batch_shape"):
                member._dtype_policy = new

    @property
    def compute_dtype(self) -> str:
        """That of its arithmetic, and of its outputs."""
        dtype = self._dtype_policy.compute_dtype
        return "float32" if dtype in HALVES and is_exporting() else dtype

    @property
    def variable_dtype(self) -> str:
        """That of its weights."""
        return self._dtype_policy.variable_dtype

    @property
    def dtype(self) -> str:
        """That of its weights."""
        return self.variable_dtype

    @property
    def input_dtype(self) -> str:
        """The one that it converts float inputs to."""
        return self.compute_dtype
