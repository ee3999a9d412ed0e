"""The base of layers whose weights take an initializer, a regularizer and a constraint each."""

from typing import Any

from crosstrain._keras import constraints, initializers, regularizers
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.weight import Weight


class _Weighted(Layer):
    """Keeps the `NAME_initializer`, `NAME_regularizer` and `NAME_constraint` of each weight."""

    def _describe(self, name: str, initializer: Any, regularizer: Any, constraint: Any) -> None:
        setattr(self, f"{name}_initializer", initializers.get(initializer))
        setattr(self, f"{name}_regularizer", regularizers.get(regularizer))
        setattr(self, f"{name}_constraint", constraints.get(constraint))

    def _description(self, name: str) -> dict[str, Any]:
        parts = "initializer", "regularizer", "constraint"
        return {part: getattr(self, f"{name}_{part}") for part in parts}

    def _pass_setting_on(self, name: str, value: Any) -> None:
        described, _, part = name.rpartition("_")
        if part in ("regularizer", "constraint"):
            # As in Keras, a depthwise convolution's only kernel is called just that.
            names = described, f"{described}_kernel", "kernel" if described == "depthwise" else None
            for weight in self._weights:
                if weight.name in names:
                    setattr(weight, part, value)

    def _add_described(self, name: str, *shape: Any) -> Weight:
        return self.add_weight(shape, name=name, **self._description(name))
