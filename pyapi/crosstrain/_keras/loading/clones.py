"""Models made again from their configs, whole or layer by layer."""

import warnings
from collections.abc import Callable
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.config import deserialize, serialize, sharing_objects
from crosstrain._keras.engine.input_layer import Input, InputLayer
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.models.model import Model
from crosstrain._keras.models.sequential import Sequential
from crosstrain._keras.symbolic import KerasTensor


def clone_model(
    model: Model,
    input_tensors: Any = None,
    clone_function: Callable[[Layer], Layer] | None = None,
    call_function: Callable[..., Any] | None = None,
    recursive: bool = False,
) -> Any:
    """A model of the same architecture, with new weights.

    The clone of a compiled functional or Sequential model is compiled alike, with a new optimizer.
    The further arguments are only for those two kinds.

    Args:
        model: the model to copy.
        input_tensors: symbolic tensors to start from, nested like `model.input`.
        clone_function: gives the layer that takes a layer's place. To share it, return it.
        call_function: for a functional model, `f(layer, *args, **kwargs)` makes each call of a
            layer, and may add others around it.
        recursive: whether the two functions also apply inside inner models.

    >>> model = keras.Sequential([keras.Input((4,)), layers.Dense(3, "relu")])
    >>> def wider(layer):
    ...     return type(layer).from_config(layer.get_config() | {"units": 6})
    >>> keras.models.clone_model(model, clone_function=wider).output_shape
    (None, 6)
    """
    if not isinstance(model, Model):
        raise TypeError(f"clone_model: expected a model, got {model!r}.")
    if input_tensors is None and clone_function is None and call_function is None:
        clone = _copied(model)
    elif not _is_wired(model):
        raise ValueError(
            "clone_model: input_tensors, clone_function and call_function need a functional or "
            f"Sequential model, got {model._where}."
        )
    elif call_function and isinstance(model, Sequential):
        raise ValueError(
            "clone_model: call_function needs a functional model, got a Sequential one. Pass "
            "Model(model.input, model.output)."
        )
    else:
        cloner = _Cloner(clone_function or _copied, call_function, recursive)
        clone = cloner.rewired(model, input_tensors)
    if model._objectives and _is_wired(model):
        try:
            clone.compile(**_copied(dict(optimizer=model.optimizer, **model._objectives.arguments)))
        except TypeError as error:
            warnings.warn(f"clone_model: the clone is not compiled. {error}", stacklevel=2)
    return clone


def _is_wired(layer: Any) -> bool:
    return isinstance(layer, Sequential) or getattr(layer, "_network", None) is not None


def _copied(thing: Any) -> Any:
    with sharing_objects() as custom_objects:
        config = serialize(thing)
    members = thing._family() if isinstance(thing, Layer) else ()
    classes = {type(member).__name__: type(member) for member in members}
    with sharing_objects():
        return deserialize(config, classes | custom_objects)


class _Cloner:
    def __init__(self, clone: Callable[[Any], Any], call: Any, is_recursive: bool) -> None:
        self._clone, self._call, self._is_recursive = clone, call, is_recursive
        self._made: dict[Layer, Any] = {}  # so that a shared layer stays shared

    def _layer(self, layer: Layer) -> Any:
        if layer not in self._made:
            goes_inside = self._is_recursive and _is_wired(layer)
            self._made[layer] = made = self.rewired(layer) if goes_inside else self._clone(layer)
            if not callable(made):
                raise TypeError(
                    f"clone_model: expected a layer from clone_function for {layer._where}, "
                    f"got {made!r}."
                )
        return self._made[layer]

    def rewired(self, model: Any, starts: Any = None) -> Any:
        given = tree.flatten(starts)
        if starts is not None and not all(isinstance(x, KerasTensor) for x in given):
            raise ValueError(f"clone_model: expected symbolic input_tensors, got {starts!r}.")
        clone = (self._chain if isinstance(model, Sequential) else self._graph)(model, starts)
        clone._trainable = model.trainable  # each layer has its own
        return clone

    def _chain(self, model: Any, starts: Any) -> Any:
        first = [] if model._input is None or model._is_input_inferred else [_like(model._input)]
        if starts is not None:
            first = [InputLayer(input_tensor=x) for x in tree.flatten(starts)]
        return Sequential([*first, *map(self._layer, model._chain)], name=model.name)

    def _graph(self, model: Any, starts: Any) -> Any:
        network = model._network
        if starts is None:
            starts = tree.map_leaves(_like, network.input_nest)

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(operation, Layer):
                return operation(*args, **kwargs)
            layer = self._layer(operation)
            return self._call(layer, *args, **kwargs) if self._call else layer(*args, **kwargs)

        return Model(starts, network.run(network.in_order(starts), call), name=model.name)


def _like(tensor: KerasTensor) -> Any:
    return Input(
        batch_shape=tensor.shape, dtype=tensor.dtype, name=tensor.name, optional=tensor._is_optional
    )
