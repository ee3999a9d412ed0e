"""Steps of a functional model that have no weights of their own."""

from typing import Any

from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.network import Network


class Operation(Layer):
    """A function of tensors that also takes symbolic ones. A subclass defines `call`.

    It takes its arguments in the dtypes that they have, whatever the dtype policy.

    >>> class Twice(keras.Operation):
    ...     def call(self, x):
    ...         return 2 * x
    >>> Twice()(keras.Input((3,))).shape
    (None, 3)
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)


class Function(Operation):
    """Repeats, on other tensors, the calls that led from symbolic `inputs` to `outputs`.

    Unlike a `Model`, it does not own the weights of the layers among them.

    >>> x = keras.Input((2,))
    >>> keras.Function(x, ops.sum(x * x, -1))(np.array([[3.0, 4.0]])).numpy().tolist()
    [25.0]
    """

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None) -> None:
        super().__init__(name)
        self._graph = Network(inputs, outputs, self._where)
        self.built = True

    def _fingerprint(self) -> tuple[Any, ...]:
        return super()._fingerprint(), *(layer._fingerprint() for layer in self._graph.layers)

    @property
    def inputs(self) -> list[Any]:
        """The symbolic inputs, in a flat list."""
        return list(self._graph.inputs)

    @property
    def outputs(self) -> list[Any]:
        """The symbolic outputs, in a flat list."""
        return list(self._graph.outputs)

    def call(self, inputs: Any) -> Any:
        return self._graph(inputs)
