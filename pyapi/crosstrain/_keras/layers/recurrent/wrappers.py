"""Layers that apply another layer along a sequence."""

from collections.abc import Callable
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, tree
from crosstrain._keras.config import custom_object_scope, nested_config, sharing_objects
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.recurrent.cells import build_once
from crosstrain._keras.layers.recurrent.rnn import RNN
from crosstrain._keras.layers.wrapper import Wrapper

_MERGES: dict[str | None, Callable[[Tensor, Tensor], list[Tensor]]] = {
    "concat": lambda a, b: [ops.concatenate([a, b], -1)],
    "sum": lambda a, b: [a + b],
    "ave": lambda a, b: [(a + b) * 0.5],
    "mul": lambda a, b: [a * b],
    None: lambda a, b: [a, b],
}


class Bidirectional(Layer):
    """Runs a copy of a recurrent layer each way, and merges their outputs. Masked steps give 0.

    `initial_state`, and the states that it returns, are the forward layer's and then the other's.
    """

    def __init__(
        self,
        layer: RNN,
        merge_mode: str | None = "concat",
        weights: Any = None,
        backward_layer: RNN | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        checks.only_default(self, "weights", None if weights is None else "...", None)
        self.merge_mode = checks.choice(self, "merge_mode", merge_mode, _MERGES)
        for each in (layer, backward_layer or layer):
            if not isinstance(each, RNN):
                raise TypeError(f"expected a recurrent layer, such as LSTM, got {each!r}.")
        self.forward_layer = _copy(layer, name=f"forward_{layer.name}")
        self.backward_layer = backward_layer or _copy(
            layer, name=f"backward_{layer.name}", go_backwards=True
        )
        self._both = [self.forward_layer, self.backward_layer]
        if layer.go_backwards == self.backward_layer.go_backwards:
            raise ValueError("expected one layer with go_backwards=True, and one without.")
        for name in ("stateful", "return_sequences", "return_state"):
            if getattr(layer, name) != getattr(self.backward_layer, name):
                raise ValueError(f"expected the same {name} in the layer and in backward_layer.")
        self.stateful = layer.stateful
        self.return_sequences, self.return_state = layer.return_sequences, layer.return_state
        for each in self._both:
            each.zero_output_for_mask = layer.return_sequences
        if not self.trainable:
            self.trainable = False

    def build(self, sequences_shape: Any, initial_state_shape: Any = None) -> None:
        for layer in self._both:
            build_once(layer, sequences_shape)

    def call(
        self,
        sequences: Tensor,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
    ) -> Any:
        firsts: list[Any] = [None, None]
        if initial_state is not None:
            given, count = tree.flatten(initial_state), len(tree.flatten(self._both[0].state_size))
            firsts = [given[:count], given[count:]]
        results = [
            layer(sequences, initial_state=first, mask=mask)
            for layer, first in zip(self._both, firsts, strict=True)
        ]
        (forward, *states), (backward, *others) = (
            result if self.return_state else [result] for result in results
        )
        backward = backward[:, ::-1] if self.return_sequences else backward
        outputs = (*_MERGES[self.merge_mode](forward, backward), *states, *others)
        return outputs if len(outputs) > 1 else outputs[0]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return [mask if self.return_sequences else None] * (1 if self.merge_mode else 2)

    @property
    def states(self) -> Any:
        """Those of the forward layer and then the other's, or None unless it is stateful."""
        return tuple(state for layer in self._both for state in layer.states or ()) or None

    def reset_state(self) -> None:
        """Set the states of both stateful layers back to zeros."""
        for layer in self._both:
            layer.reset_state()

    reset_states = reset_state

    def get_config(self) -> dict[str, Any]:
        """The layers that run are copies, and may have been changed since they were made."""
        config = super().get_config()
        changes = (set(each._changed_settings()) for each in self._both)
        if "layer" in config and any(
            names - {"zero_output_for_mask", "states"} for names in changes
        ):
            config["layer"], config["backward_layer"] = nested_config(self._both)
            config["layer"]["config"]["name"] = self.forward_layer.name.removeprefix("forward_")
        return config


class TimeDistributed(Wrapper):
    """Applies a layer to every step of (batch, steps, ...), as one batch of all the steps.

    >>> layers.TimeDistributed(layers.Conv2D(4, 3))(ops.ones((2, 5, 8, 8, 1))).shape
    (2, 5, 6, 6, 4)
    """

    def build(self, input_shape: Any = None) -> None:
        shapes.expect(input_shape, "batch", "steps", "features", "...")
        build_once(self.layer, (None, *input_shape[2:]))

    def call(self, inputs: Tensor, training: bool | None = None, mask: Any = None) -> Any:
        shapes.expect(inputs, "batch", "steps", "features", "...")
        batch, steps = inputs.shape[:2]
        folded = Reshape((batch * steps, *inputs.shape[2:]))(inputs)
        if mask is not None and shapes_differ(mask.shape[:2], (batch, steps)):
            raise ValueError(f"expected a mask that starts {(batch, steps)}, got {mask.shape}.")
        if mask is not None and (mask.ndim > 2 or inputs.ndim == 3):
            folded._keras_mask = ops.reshape(mask, (batch * steps, *mask.shape[2:]))

        def unfolded(x: Tensor) -> Tensor:
            y = Reshape((batch, steps, *x.shape[1:]))(x)
            if x._keras_mask is not None:
                y._keras_mask = unfolded(x._keras_mask)
            elif mask is not None:
                y._keras_mask = ops.max(mask, range(2, mask.ndim))
            return y

        return tree.map_leaves(unfolded, self.layer(folded))


def _copy(layer: RNN, **changes: Any) -> RNN:
    """A layer like this one, with weights of its own."""
    classes = {type(member).__name__: type(member) for member in layer._family()}
    # A new scope of sharing, or while a model is loaded, both copies would get the same cell.
    with custom_object_scope(classes), sharing_objects():
        return type(layer).from_config({**layer.get_config(), **changes})
