"""A model that is one chain of layers."""

import contextlib
import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.extents import with_nones
from crosstrain._keras import tree
from crosstrain._keras.config import custom_object_scope, deserialize_among, serialize
from crosstrain._keras.engine.input_layer import Input, InputLayer
from crosstrain._keras.engine.layer import Layer, with_mask
from crosstrain._keras.engine.network import Network, check_names
from crosstrain._keras.models.model import Model
from crosstrain._keras.models.planning import Planning
from crosstrain._keras.symbolic import KerasTensor


class Sequential(Model):
    """A model in which each layer takes the output of the one before.

    It is built as layers are added if it starts with an `Input`, and otherwise on first use.

    >>> model = keras.Sequential([keras.Input((28, 28)), layers.Flatten()])
    >>> model.add(layers.Dense(10))
    >>> model.output_shape
    (None, 10)
    """

    _untracked = Model._untracked | {"_chain", "_by_name"}
    _input: KerasTensor | None
    _output: Any

    def __init__(
        self, layers: Iterable[Any] | None = None, trainable: bool = True, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self._chain: list[Layer] = []
        self._by_name: dict[str, Layer] = {}
        self._input = self._output = None
        self._is_input_inferred = False
        if isinstance(layers, Layer | KerasTensor):
            raise TypeError(
                f"{self._where}: expected a list of layers, got {layers!r}. Put it in [ ]."
            )
        if isinstance(trainable, Layer):
            raise TypeError(f"{self._where}: expected all the layers in one list. Move the ].")
        for layer in layers or ():
            self.add(layer)
        if not trainable:
            self.trainable = False

    @Model.layers.setter  # type: ignore[attr-defined, untyped-decorator]
    def layers(self, _: Any) -> None:
        raise AttributeError(f"{self._where}: `layers` cannot be set. Use `add()` and `pop()`.")

    def add(self, layer: Any) -> None:
        """Put a layer at the end; or first of all, an `Input`."""
        if isinstance(layer, KerasTensor) and layer._call and not layer._call.inputs:
            layer = layer._call.operation
        if not isinstance(layer, Layer):
            fix = " Call it, as in Flatten()." if isinstance(layer, type) else ""
            raise TypeError(f"{self._where}: expected a layer, got {layer!r}.{fix}")
        if isinstance(layer, InputLayer):
            if self._chain or self._input is not None:
                raise ValueError(f"{self._where}: expected an Input only at the start.")
            self._connect(layer.output)
            return
        check_names([self._by_name.get(layer.name, layer), layer], self._where)
        if self._input is None and not self._chain:
            if layer._input_shape_argument is not None:
                self._connect(Input(layer._input_shape_argument))
            elif isinstance(layer, Model) and _has_one_declared_input(layer):
                self._connect(Input(batch_shape=layer.inputs[0].shape, dtype=layer.inputs[0].dtype))
        if self._input is not None:
            self._end_at(self._through(layer, self._output))
        self._chain.append(layer)
        self._by_name[layer.name] = layer

    @functools.cached_property
    def _network(self) -> Network | None:  # type: ignore[override]
        """Made when it is first needed, since making it walks every layer."""
        return None if self._input is None else Network(self._input, self._output, self._where)

    def _through(self, layer: Layer, tensor: Any) -> Any:
        try:
            inspect.signature(layer.call).bind(tensor)
        except TypeError as error:
            raise ValueError(
                f"{self._where}: expected layers whose call() needs one argument, got "
                f"{layer._where} ({error}). Give the others defaults, or use a functional model."
            ) from None
        return layer(tensor)

    def _end_at(self, output: Any) -> None:
        self._output = output
        vars(self).pop("_network", None)

    def pop(self) -> Layer:
        """Remove the last layer, and return it."""
        if not self._chain:
            raise ValueError(f"{self._where}: expected a layer to remove, but it has none.")
        layer = self._chain.pop()
        self._by_name = {each.name: each for each in self._chain}
        if self._input is not None:
            self._connect(self._input)
        return layer

    def _connect(self, start: KerasTensor) -> None:
        tensor = start
        for layer in self._chain:
            tensor = self._through(layer, tensor)
        self._input = start
        self._end_at(tensor)
        self.built = True

    def build(self, input_shape: Any = None) -> None:
        """Make the weights for inputs of this shape, batch included."""
        if self._network is None:
            if input_shape is None:
                raise ValueError(f"{self._where}: expected an input shape, such as (None, 784).")
            self._connect(Input(batch_shape=input_shape))
        elif input_shape is not None and not self._is_input_inferred:
            own, given = self.inputs[0].shape, tuple(input_shape)
            pairs = zip(own[1:], given[1:], strict=False)
            if len(own) != len(given) or any(
                None not in pair and pair[0] != pair[1] for pair in pairs
            ):
                raise ValueError(
                    f"{self._where}: it has already been configured for inputs of shape {own}, "
                    f"got {given}."
                )

    def _build_for(self, arguments: dict[str, Any]) -> None:
        inputs: Any = next(iter(arguments.values()), None)
        if not self.built and self._chain and hasattr(inputs, "shape") and inputs.shape:
            self._is_input_inferred = True
            # The connections only serve `summary` and `inputs`, and some layers take only one size
            # of batch. If the inputs are really wrong, the call that follows says so.
            with contextlib.suppress(ValueError, IndexError, NotImplementedError):
                self._connect(Input(with_nones(inputs.shape[1:]), dtype=inputs.dtype))
        self._remember_inputs(inputs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not self._chain and self._input is None:
            raise ValueError("it has no layers. Use add().")
        if self._network and not self._is_input_inferred:
            return self._network(inputs, mask)
        if isinstance(inputs, list) and len(inputs) == 1:
            (inputs,) = inputs
        if mask is not None and len(tree.flatten(mask)) == 1:
            inputs = with_mask(inputs, ops.cast(tree.flatten(mask)[0], "bool"))
        for layer in self._chain:
            inputs = layer(inputs)
        return inputs

    def _sublayers(self) -> list[Any]:
        return list(dict.fromkeys([*self._chain, *self._held(Layer)]))

    def _count_inputs_and_outputs(self) -> tuple[int | None, int | None]:
        return super()._count_inputs_and_outputs() if self._network else (1, 1)

    def _input_dtypes(self, x: Any) -> Any:
        return (
            Planning._input_dtypes(self, x) if self._is_input_inferred else super()._input_dtypes(x)
        )

    def get_config(self) -> dict[str, Any]:
        if type(self) is not Sequential:
            return super().get_config()
        check_names(self._chain, self._where)
        start = (
            [] if self._input is None or not self._input._call else [self._input._call.operation]
        )
        config = dict(
            name=self.name, trainable=self.trainable, layers=serialize(start + self._chain)
        )
        return config | ({"input_is_inferred": True} if self._is_input_inferred else {})

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Any:
        if cls is not Sequential:
            return super().from_config(config, custom_objects)
        with custom_object_scope(custom_objects):
            layers = deserialize_among("layers", config["layers"])
        shared: dict[str, Layer] = {}
        model = cls([shared.setdefault(layer.name, layer) for layer in layers], name=config["name"])
        model._trainable = config.get("trainable", True)  # each layer has its own in its config
        model._is_input_inferred = config.get("input_is_inferred", False)
        return model


def _has_one_declared_input(model: Model) -> bool:
    """An input inferred from a first call would bind the outer model to that shape and dtype."""
    is_inferred = isinstance(model, Sequential) and model._is_input_inferred
    return model._network is not None and len(model.inputs) == 1 and not is_inferred
