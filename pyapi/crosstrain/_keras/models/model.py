"""Models: functional ones, made from inputs and outputs, and subclassed ones."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.cloning import to_json
from crosstrain._keras.config import custom_object_scope, is_ours
from crosstrain._keras.engine.layer import Layer, map_shapes
from crosstrain._keras.engine.network import Network
from crosstrain._keras.engine.network_config import connect_config, network_config
from crosstrain._keras.models.state_tree import assign_state_tree, state_tree_of
from crosstrain._keras.models.trainer import Trainer
from crosstrain._keras.names import automatic_name, unknown_name
from crosstrain._keras.saving import files
from crosstrain._keras.symbolic import holds_symbolic, input_like


class Model(Trainer):
    """Layers that are trained, run and saved together.

    Either give it symbolic `inputs` from `Input`, and the `outputs` that layers made of them, each
    a tensor, a list or a dict. Or subclass it, make layers in `__init__`, and define `call`.

    >>> inputs = keras.Input((8,))
    >>> hidden = layers.Dense(16, activation="relu")(inputs)
    >>> model = keras.Model(inputs, layers.Dense(2)(hidden))
    >>> model(np.ones((5, 8))).shape, model.count_params()
    ((5, 2), 178)
    """

    _kind = "models"
    _network: Network | None = None

    def __init__(self, inputs: Any = None, outputs: Any = None, **kwargs: Any) -> None:
        is_functional = inputs is not None or outputs is not None
        if is_functional and type(self) is Model and not kwargs.get("name"):
            kwargs["name"] = automatic_name("Functional")
        trainable = kwargs.pop("trainable", True)
        super().__init__(**kwargs)
        if is_functional:
            self._network = Network(_lone(inputs), _lone(outputs), self._where)
            self.built = True
        if not trainable:
            self.trainable = False

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if self._network is None:
            raise NotImplementedError(
                f"{self._where}: expected Model(inputs, outputs), or a subclass with call()."
            )
        return self._network(inputs, mask)

    def build(self, input_shape: Any) -> None:
        """Make the weights for float inputs of this shape, batch included."""
        if type(self).build is Model.build:
            self._build_from(map_shapes(input_like, input_shape))

    def _build_for(self, arguments: dict[str, Any]) -> None:
        if type(self).build is not Model.build:
            super()._build_for(arguments)
        self._remember_inputs(next(iter(arguments.values()), None))

    def _remember_inputs(self, inputs: Any) -> None:
        """A subclassed model that is loaded makes its weights by a call on the like of these."""
        if self._built_for is None:
            self._built_for = tree.map_leaves(_spec_of, inputs)

    def _sublayers(self) -> list[Any]:
        connected = self._network.layers if self._network else []
        return list(dict.fromkeys([*connected, *super()._sublayers()]))

    @property
    def layers(self) -> list[Layer]:
        """Those directly inside it. In a functional model, the inputs come first."""
        return self._sublayers()

    @layers.setter
    def layers(self, _: Any) -> None:
        raise AttributeError(
            f"{self._where}: the `Model.layers` attribute is reserved. Rename yours."
        )

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """The one of `layers` that has this name, or is at this place."""
        layers = self.layers
        if (name is None) == (index is None):
            raise ValueError(f"get_layer: expected a name or an index, got {name=} and {index=}.")
        if index is not None:
            if not -len(layers) <= index < len(layers):
                raise ValueError(f"get_layer: expected an index below {len(layers)}, got {index}.")
            return layers[index]
        for layer in layers:
            if layer.name == name:
                return layer
        raise unknown_name("layer", name, [layer.name for layer in layers])

    def _connected(self) -> Network:
        if self._network is None:
            raise AttributeError(
                f"{self._where}: it has no symbolic inputs and outputs. Start it with an Input."
            )
        return self._network

    @property
    def inputs(self) -> list[Any]:
        """The symbolic inputs, in a flat list."""
        return list(self._connected().inputs)

    @property
    def outputs(self) -> list[Any]:
        """The symbolic outputs, in a flat list."""
        return list(self._connected().outputs)

    @property
    def input(self) -> Any:
        return super().input if self._calls and not self._network else self._connected().input_nest

    @property
    def output(self) -> Any:
        return (
            super().output if self._calls and not self._network else self._connected().output_nest
        )

    @property
    def input_shape(self) -> Any:
        """The shapes of `input`, batch included."""
        return tree.map_leaves(lambda tensor: tensor.shape, self.input)

    @property
    def output_shape(self) -> Any:
        """The shapes of `output`, batch included."""
        return tree.map_leaves(lambda tensor: tensor.shape, self.output)

    @property
    def output_names(self) -> list[str]:
        return self._network.output_names if self._network else []

    def _count_inputs_and_outputs(self) -> tuple[int | None, int | None]:
        return (len(self.inputs), len(self.outputs)) if self._network else (None, None)

    def _columns_among(self, names: list[Any]) -> list[Any]:
        keys = self._network.input_nest if self._network else None
        if isinstance(keys, dict):
            return [name for name in names if name in keys]
        return super()._columns_among(names)

    def _input_dtypes(self, x: Any) -> Any:
        if self._network is None:
            return super()._input_dtypes(x)
        pairs = zip(self._network.in_order(tree.pack(x, range(2**31))), self.inputs, strict=True)
        dtypes = {place: expected.dtype for place, expected in pairs}
        return [dtypes.get(place) for place in range(len(tree.flatten(x)))]

    def summary(
        self,
        line_length: int | None = None,
        *,
        print_fn: Callable[[str], Any] | None = None,
        expand_nested: bool = False,
        show_trainable: bool = False,
        layer_range: Any = None,
    ) -> None:
        """Print a table of the layers, with their output shapes and their numbers of weights.

        `print_fn` is called with each line, in place of printing it. `expand_nested` also lists the
        layers of inner models, and `show_trainable` adds a column for that. `layer_range` names
        the first and the last layer to show.
        """
        from crosstrain._keras.summary import print_summary  # rich is slow to import

        print_summary(self, line_length, print_fn, expand_nested, show_trainable, layer_range)

    def save(self, filepath: files.FilePath, overwrite: bool = True) -> None:
        """Write the architecture, the weights and the optimizer's state, for `models.load_model`.

        A name that ends in .keras gives Keras's format, and any other a safetensors file.

        >>> model = keras.Sequential([keras.Input((2,)), layers.Dense(3)])
        >>> model.save("model.safetensors")
        >>> keras.models.load_model("model.safetensors").output_shape
        (None, 3)
        """
        self._build_without_call()
        files.save_model(self, filepath, overwrite)

    def save_weights(self, filepath: files.FilePath, overwrite: bool = True) -> None:
        """Write the weights and the optimizers' state. A .weights.h5 file is in Keras's format."""
        self._build_without_call()
        files.save_weights(self, filepath, overwrite)

    def load_weights(
        self, filepath: files.FilePath, skip_mismatch: bool = False, by_name: bool = False
    ) -> None:
        """Take the weights from a file of weights or of a whole model, which must fit this one.

        `skip_mismatch` leaves out those of another shape. `by_name` matches the layers of a legacy
        .h5 file by their names.
        """
        self._build_without_call()
        files.load_weights(self, filepath, skip_mismatch, by_name)

    def get_state_tree(self, value_format: str = "backend_tensor") -> dict[str, Any]:
        """The variables' values in nested dicts, by layer. "numpy_array" asks for arrays.

        >>> model = keras.Sequential([keras.Input((2,)), layers.Dense(3, name="head")])
        >>> model.get_state_tree()["trainable_variables"]["head"]["kernel"].shape
        (2, 3)
        """
        return state_tree_of(self, value_format)

    def set_state_tree(self, state_tree: Mapping[str, Any]) -> None:
        """Assign all or part of what `get_state_tree` gives. Nothing changes unless it all fits."""
        assign_state_tree(self, state_tree)

    def _build_without_call(self) -> None:
        """A model that only has steps, such as a GAN, is built once all its layers are."""
        parts = self._family()[1:]
        is_holder = type(self).call is Model.call and type(self).build is Model.build
        if not self.built and is_holder and parts and all(part.built for part in parts):
            self.built = True

    def export(
        self,
        filepath: files.FilePath,
        format: str | None = None,
        verbose: bool | None = None,
        input_signature: Any = None,
    ) -> None:
        """Write what `predict` computes as ONNX. `input_signature` is a list of Input(shape)."""
        from crosstrain._keras.saving.exporting import export_model  # most runs never need it

        for layer in self._family():
            if getattr(layer, "_needs_host", False):
                raise ValueError(
                    f"export: {layer._where} works on the host, so ONNX cannot hold it. Export a "
                    "model that starts after it, and give that one the layer's results."
                )
        export_model(self, Path(filepath), format, input_signature)
        if verbose or verbose is None:
            print(f"Wrote {filepath}")

    def to_json(self) -> str:
        """The architecture, without weights, for `models.model_from_json`."""
        return to_json(self)

    def __getstate__(self) -> dict[str, Any]:
        """The network goes first, because it knows an order that keeps a copy's recursion flat."""
        return {"_network": self._network, **super().__getstate__()}

    def get_config(self) -> dict[str, Any]:
        # A subclass that was given its tensors, and did not make them, is described like a Model.
        arguments = next(iter(vars(self).get("_arguments", {}).values()), None)
        is_given_tensors = is_ours(type(self).get_config) and holds_symbolic(arguments)
        if type(self) is not Model and not is_given_tensors:
            return super().get_config()
        return dict(name=self.name, trainable=self.trainable, **network_config(self._connected()))

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Any:
        with custom_object_scope(custom_objects):
            if "calls" not in config:
                return super().from_config(config)
            model = cls(*connect_config(config), name=config["name"])
        model._trainable = config["trainable"]  # each layer has its own in its config
        return model


def _lone(tensors: Any) -> Any:
    """As in Keras, a list of one tensor is that tensor."""
    return _lone(tensors[0]) if isinstance(tensors, list | tuple) and len(tensors) == 1 else tensors


def _spec_of(tensor: Any) -> Any:
    return input_like(tensor.shape, tensor.dtype) if hasattr(tensor, "shape") else tensor
