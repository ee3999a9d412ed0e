"""pycaffe's Net."""

import collections
import math
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe import schema
from crosstrain._caffe.definition import make_state, read_definition
from crosstrain._caffe.layers import Layer
from crosstrain._caffe.mirrors import Mirror
from crosstrain._caffe.mode import chosen_device
from crosstrain._caffe.network import Flow, Network
from crosstrain._caffe.parameters import Parameter
from crosstrain._caffe.weights import load_weights, save_weights
from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import backpropagate
from crosstrain._graph.tensor import Placeholder, Shape, Tensor
from crosstrain._graph.trace import trace
from crosstrain._graph.variable import Variable
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.sizes import check_shape
from crosstrain._jobs.text import suggest
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._training.randomness import new_seed

_Path = str | os.PathLike[str]
_Arrays = dict[str, NDArray[Any]]
_MOST_PLANS = 32


class Blob:
    """`data` and `diff` are float32 arrays in Caffe's layout. Write into them with `[...]`."""

    def __init__(self, name: str, data: Mirror, is_input: bool = False) -> None:
        self._name = name
        self._is_input = is_input
        self._data, self._diff = data, Mirror.filled(data.layout)

    @property
    def data(self) -> NDArray[np.float32]:
        return self._data.array

    @property
    def diff(self) -> NDArray[np.float32]:
        return self._diff.array

    @property
    def shape(self) -> Shape:
        return self._data.layout.shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    num = property(lambda self: (*self.shape, 1)[0])
    channels = property(lambda self: (*self.shape, 1, 1)[1])
    height = property(lambda self: (*self.shape, 1, 1, 1)[2])
    width = property(lambda self: (*self.shape, 1, 1, 1, 1)[3])

    def reshape(self, *shape: int) -> None:
        """Give an input a new shape. The other blobs follow at the next `forward`."""
        shape = tuple(int(extent) for extent in np.ravel(shape))
        if shape != self.shape:
            if not self._is_input:
                raise ValueError(
                    f"{self._name}: only an input can be reshaped. The other shapes follow from it."
                )
            check_shape(shape, self._name)
            self._renew(shape)

    def _renew(self, shape: Shape, loss_weight: float = 0.0) -> None:
        layout = Layout.of_activations(shape)
        self._data, self._diff = Mirror.filled(layout), Mirror.filled(layout, loss_weight)


class LayerView(NamedTuple):
    type: str
    blobs: list[Blob]


class Net:
    """`Net(prototxt, phase)` or `Net(prototxt, weights, phase)`."""

    def __init__(
        self,
        network_file: _Path,
        *arguments: Any,
        phase: int | None = None,
        weights: _Path | None = None,
        level: int = 0,
        stages: Sequence[str] | None = None,
    ) -> None:
        given = list(arguments)
        if given and weights is None and isinstance(given[0], str | os.PathLike):
            weights = given.pop(0)
        if given and phase is None:
            phase = given.pop(0)
        if given or phase not in (schema.TRAIN, schema.TEST):
            raise TypeError(
                "Expected Net(prototxt, phase) or Net(prototxt, weights, phase), with the phase "
                "TRAIN or TEST."
            )
        state = make_state(phase, level, list(stages or ()))
        self._network = network = Network(
            read_definition(os.fspath(network_file), state), new_seed()
        )
        self._workspace = Workspace(chosen_device())
        self.inputs = list(network.input_shapes)
        self.outputs = list(network.outputs)
        self.blob_loss_weights = collections.OrderedDict(network.loss_weights)
        self.blobs: collections.OrderedDict[str, Blob] = collections.OrderedDict()
        self._latest: list[Layer] | None = None  # what the latest forward ran
        self._fit_blobs()
        self._parameters = {each: _blob_of(each) for each in network.parameters}
        self.layers = [
            LayerView(layer.spec.type, [self._parameters[each] for each in layer.parameters])
            for layer in network.layers
        ]
        self._layer_names = [layer.name for layer in network.layers]
        self.layer_dict = collections.OrderedDict(zip(self._layer_names, self.layers, strict=True))
        self.params = collections.OrderedDict(
            (name, view.blobs) for name, view in self.layer_dict.items() if view.blobs
        )
        self.top_names = {layer.name: list(layer.spec.top) for layer in network.layers}
        self.bottom_names = {layer.name: list(layer.spec.bottom) for layer in network.layers}
        self._positions = dict.fromkeys(network.streams, 0)
        self._feeds = {stream: stream.placeholders() for stream in network.streams}
        self._fed: dict[Any, NDArray[Any]] = {}
        self._draw = Placeholder((), "int32")
        self._passes = 0
        if weights is not None:
            self.copy_from(weights)

    def copy_from(self, weights: _Path) -> None:
        """Load each layer that has a namesake in the file, which may be binary proto or HDF5."""
        mirrors = [blob._data for blob in self._parameters.values()]
        _each(Mirror.push, mirrors)
        load_weights(os.fspath(weights), self._network)
        _each(Mirror.pull, mirrors)

    def save(self, path: _Path) -> None:
        _each(Mirror.push, (blob._data for blob in self._parameters.values()))
        save_weights(os.fspath(path), self._network)

    def save_hdf5(self, path: _Path) -> None:
        _each(Mirror.push, (blob._data for blob in self._parameters.values()))
        save_weights(os.fspath(path), self._network, as_hdf5=True)

    def clear_param_diffs(self) -> None:
        """Each `backward` adds to them."""
        for blob in self._parameters.values():
            blob.diff[...] = 0

    def reshape(self) -> None:
        """Fit every blob to the inputs' shapes."""
        network, before = self._network, self._network.input_shapes
        shapes = {name: self.blobs[name].shape for name in self.inputs}
        if shapes != before:
            network.input_shapes = shapes
            try:
                network.resize()
            except ValueError:
                network.input_shapes = before
                raise
        mirrors = [self.blobs[name]._data for name in self.inputs]
        if mirrors != self._planned_inputs:
            self._fit_blobs()

    def forward(
        self,
        blobs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **inputs: Any,
    ) -> _Arrays:
        """Run the layers from `start` to `end`. Returns their outputs, and `blobs`, by name."""
        layers = self._between(start, end)
        names = self.outputs if end is None else self.top_names[end]
        wanted = self._named([*names, *(blobs or ())])
        self._write(inputs, self.inputs, "inputs", lambda blob: blob.data)
        self.reshape()
        for layer in layers:
            if stream := layer.stream:
                batch = stream.batch(self._positions[stream])
                self._positions[stream] += stream.batch_size
                arrays = (np.asarray(array, np.float32) for array in batch)
                self._fed.update(zip(self._feeds[stream], arrays, strict=True))
        self._passes += 1
        self._fed[self._draw] = np.array(self._passes % 2**31, np.int32)
        self._latest = None
        self._run(("forward", *layers), lambda: self._trace_forward(layers))
        self._latest = layers
        return {name: blob.data for name, blob in wanted.items()}

    def backward(
        self,
        diffs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **outputs: Any,
    ) -> _Arrays:
        """Carry diffs from layer `start` back to `end`. Returns the inputs' diffs, and `diffs`."""
        layers = self._between(end, start)
        names = self.inputs if end is None else self.bottom_names[end]
        wanted = self._named([*names, *(diffs or ())])
        self.reshape()
        ran = self._latest
        if not ran or layers[0] not in ran or layers[-1] not in ran:
            raise ValueError(
                "backward: expected layers that the latest forward ran, at today's shapes. Call "
                "forward first, or give a start and an end within its layers."
            )
        self._write(outputs, self.outputs, "outputs", lambda blob: blob.diff)
        earlier = ran[: ran.index(layers[0])]
        self._run(("backward", *ran, None, *layers), lambda: self._trace_backward(earlier, layers))
        return {name: blob.diff for name, blob in wanted.items()}

    def _fit_blobs(self) -> None:
        network = self._network
        if self._workspace.device.uses_host_memory:
            network.check_memory(1)
        for name, shape in network.shapes.items():
            is_new = name not in self.blobs
            if is_new:
                data = Mirror.filled(Layout.of(shape))
                self.blobs[name] = Blob(f"blobs['{name}']", data, name in self.inputs)
            if is_new or self.blobs[name].shape != shape:
                weight = network.loss_weights[name] if name in self.outputs else 0.0
                self.blobs[name]._renew(shape, weight)
        self._planned_inputs = [self.blobs[name]._data for name in self.inputs]
        self._plans: dict[Hashable, tuple[Plan, set[Variable]]] = {}
        self._kept: dict[str, Mirror] = {}  # what blobs held before a forward wrote over them
        self._latest = None

    def _run(self, key: Hashable, record: Callable[[], None]) -> None:
        blobs = [*self.blobs.values(), *self._parameters.values()]
        mirrors = [mirror for blob in blobs for mirror in (blob._data, blob._diff)]
        _each(Mirror.push, mirrors)
        if key not in self._plans:
            with trace() as effects:
                record()
            if len(self._plans) == _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = Plan([], effects, self._workspace), set(effects.assignments)
        plan, written = self._plans[key]
        plan(self._fed)
        _each(Mirror.pull, (mirror for mirror in mirrors if mirror._variable in written))

    def _entering(self, layers: Sequence[Layer]) -> list[str]:
        """The blobs that these layers read before they write them."""
        entering: dict[str, None] = {}
        made: set[str] = set()
        for layer in layers:
            read = layer.spec.top if layer.spec.type == "Input" else layer.spec.bottom
            entering.update(dict.fromkeys(name for name in read if name not in made))
            made.update(layer.spec.top)
        return list(entering)

    def _flow(self, blobs: dict[str, Tensor]) -> Flow:
        seed = ops.full((), self._network.seed, "int32")
        return Flow(blobs, self._feeds, seed, self._draw, merges_layers=False)

    def _trace_forward(self, layers: Sequence[Layer]) -> None:
        entries = {name: self.blobs[name]._data.variable for name in self._entering(layers)}
        flow = self._network.run(self._flow(dict(entries)), layers)
        for name in self._overwritten(layers):
            kept = self._kept.setdefault(name, Mirror.filled(self.blobs[name]._data.layout))
            kept.variable.assign(entries[name])
        results = {name: ops.stop_gradient(x) for name, x in flow.blobs.items()}
        flow.update_statistics()
        for name, result in results.items():
            if flow.blobs[name] is not entries.get(name):
                self.blobs[name]._data.variable.assign(result)

    def _overwritten(self, layers: Sequence[Layer]) -> list[str]:
        written = {name for layer in layers if layer.spec.bottom for name in layer.spec.top}
        return [name for name in self._entering(layers) if name in written]

    def _trace_backward(self, earlier: Sequence[Layer], layers: Sequence[Layer]) -> None:
        """The forward pass is traced again, so that `forward` need keep nothing but the blobs."""
        assert self._latest
        overwritten = self._overwritten(self._latest)
        flow = self._flow(
            {
                name: (self._kept[name] if name in overwritten else self.blobs[name]._data).variable
                for name in self._entering([*earlier, *layers])
            }
        )
        self._network.run(flow, earlier)
        # A blob that is computed in place ends up with the diff of its first value.
        firsts = {name: _distinct(flow.blobs[name]) for name in self._entering(layers)}
        flow.blobs.update(firsts)
        unread: dict[str, Tensor] = {}
        weighted = []
        for layer in layers:
            for name in layer.spec.bottom:
                unread.pop(name, None)
            for top in self._network.run(flow, [layer]).tops[
                len(flow.tops) - len(layer.top_names) :
            ]:
                tensor = _distinct(top.tensor)
                weighted += [(tensor, top.loss_weight)] if top.loss_weight else []
                if top.name:
                    flow.blobs[top.name] = unread[top.name] = tensor
                    firsts.setdefault(top.name, tensor)
        seeds: dict[Tensor, Tensor] = {x: ops.full(x.shape, weight) for x, weight in weighted}
        seeds.update({x: self.blobs[name]._diff.variable for name, x in unread.items()})
        targets = [(self.blobs[name], x) for name, x in firsts.items() if unread.get(name) is not x]
        parameters = dict.fromkeys(each for layer in layers for each in layer.parameters)
        sources = [*(x for _, x in targets), *(each.variable for each in parameters)]
        found = [
            ops.full(source.shape, 0.0) if gradient is None else ops.stop_gradient(gradient)
            for source, gradient in zip(
                sources, backpropagate([*seeds.items()], sources), strict=True
            )
        ]
        for (blob, _), gradient in zip(targets, found, strict=False):
            blob._diff.variable.assign(gradient)
        for parameter, gradient in zip(parameters, found[len(targets) :], strict=True):
            self._parameters[parameter]._diff.variable.assign_add(gradient)

    def _between(self, first: str | None, last: str | None) -> list[Layer]:
        names = self._layer_names
        for name in (first, last):
            if name is not None and name not in names:
                raise ValueError(f"Unknown layer '{name}'. {suggest(name, names)}")
        start = 0 if first is None else names.index(first)
        stop = len(names) if last is None else names.index(last) + 1
        if start >= stop:
            raise ValueError(f"Expected layer '{first}' to come before '{last}'.")
        return self._network.layers[start:stop]

    def _named(self, names: Sequence[str]) -> dict[str, Blob]:
        for name in names:
            if name not in self.blobs:
                raise KeyError(f"Unknown blob '{name}'. {suggest(name, self.blobs)}")
        return {name: self.blobs[name] for name in names}

    def _write(
        self, arrays: _Arrays, names: list[str], role: str, side: Callable[[Blob], NDArray[Any]]
    ) -> None:
        if arrays and set(arrays) != set(names):
            raise ValueError(f"Expected all of the net's {role}, {names}, got {list(arrays)}.")
        for name, array in arrays.items():
            if np.shape(array) != (shape := self.blobs[name].shape):
                raise ValueError(
                    f"{name}: expected the shape {shape}, got {np.shape(array)}."
                    + f" Call blobs['{name}'].reshape(...) first." * (role == "inputs")
                )
        for name, array in arrays.items():
            side(self.blobs[name])[...] = array


def _blob_of(parameter: Parameter) -> Blob:
    return Blob(parameter.name, Mirror(parameter.layout, lambda: parameter.variable))


def _distinct(x: Tensor) -> Tensor:
    """The same values under a new identity, which gets a gradient of its own."""
    return ops.custom_gradient(x, [x], lambda gradient: [gradient])


def _each(method: Callable[[Mirror], None], mirrors: Iterable[Mirror]) -> None:
    for mirror in mirrors:
        method(mirror)
