"""A chain of preprocessing layers."""

from collections.abc import Sequence
from typing import Any

from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.host_layer import TakesText


class Pipeline(TakesText):
    """Applies `layers` one after another, to tensors, strings or dicts.

    Unlike a `Sequential`, it is no model, and its random layers are active unless it is called
    with `training=False`. That suits a data set's `map`.

    >>> steps = layers.Pipeline([layers.CenterCrop(2, 2), layers.Rescaling(1 / 255)])
    >>> steps(np.zeros((5, 8, 8, 3))).shape
    (5, 2, 2, 3)
    """

    def __init__(self, layers: Sequence[Layer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layers, list | tuple) or not all(isinstance(x, Layer) for x in layers):
            raise TypeError(f"expected a list of layers, got {layers!r}.")
        self.layers = list(layers)

    def get_config(self) -> dict[str, Any]:
        """Its layers say the rest, and Keras's constructor takes no more."""
        return {k: x for k, x in super().get_config().items() if k not in ("trainable", "dtype")}

    def call(self, inputs: Any, training: bool | None = True, mask: Any = None) -> Any:
        for layer in self.layers:
            inputs = layer(inputs, training=training, **({} if mask is None else {"mask": mask}))
            mask = None  # from here on it travels with the tensor
        return inputs
