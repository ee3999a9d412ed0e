"""A net: its layers, their parameters, and the graph of one pass through them."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from crosstrain._caffe.data.streams import LabelLimit, Stream
from crosstrain._caffe.definition import Definition
from crosstrain._caffe.layers import Layer, Statistics, shape_of
from crosstrain._caffe.parameters import Parameter
from crosstrain._graph import ops
from crosstrain._graph.tensor import Placeholder, Shape, Tensor, scope
from crosstrain._jobs import sizes
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.text import JobError, suggest


class Top(NamedTuple):
    layer: Layer
    name: str
    tensor: Tensor
    loss_weight: float


@dataclass(eq=False)
class Flow:
    """One pass through some layers. Blobs of four axes have their channels last."""

    blobs: dict[str, Tensor]
    feeds: Mapping[Stream, Sequence[Tensor]]
    seed: Tensor
    draw: Tensor  # which pass this is, for dropout
    is_sizing: bool = False  # only shapes matter, so parameters take no memory yet
    merges_layers: bool = True  # nobody will ask for the gradient between two layers
    tops: list[Top] = field(default_factory=list)
    statistics: dict[Tensor, Statistics] = field(default_factory=dict)
    label_limits: list[tuple[Tensor, LabelLimit]] = field(default_factory=list)

    @property
    def loss(self) -> Tensor:
        terms = [
            ops.sum(ops.cast(top.tensor, "float32")) * top.loss_weight
            for top in self.tops
            if top.loss_weight
        ]
        return functools.reduce(ops.add, terms, ops.full((), 0.0))

    def update_statistics(self) -> None:
        for statistics in self.statistics.values():
            statistics.accumulate()


class Network:
    """A test net takes the parameters of each layer that has a namesake in `trained`."""

    def __init__(
        self,
        definition: Definition,
        seed: int,
        trained: Network | None = None,
        compute_dtype: str = "float32",
    ) -> None:
        self.compute_dtype: str = trained.compute_dtype if trained else compute_dtype
        self.name = definition.name
        self.place = definition.place
        self.seed: int = seed
        self.trained = trained
        self.shared: dict[str, Parameter] = {}
        self.input_shapes: dict[str, Shape] = {}
        self.layers = [
            Layer(self, index, spec, place, definition.phase)
            for index, (spec, place) in enumerate(definition.layers)
        ]
        self.outputs = self._check_wiring()
        for layer in self.layers:
            with layer.blamed():
                layer.open()
        self.streams = [layer.stream for layer in self.layers if layer.stream]
        self.resize()

    def resize(self) -> None:
        """Work out every shape from `input_shapes`, and declare the parameters."""
        scalar = Placeholder((), "int32")
        feeds = {stream: stream.placeholders() for stream in self.streams}
        inputs = {name: _placeholder(shape) for name, shape in self.input_shapes.items()}
        flow = self.run(Flow(inputs, feeds, scalar, scalar, is_sizing=True))
        self.tops = flow.tops
        self.shapes = {top.name: shape_of(top.tensor) for top in flow.tops if top.name}
        self.loss_weights = {top.name: top.loss_weight for top in flow.tops if top.name}
        for stream, tensors in feeds.items():
            stream.limits = [
                (column, limit)
                for column, tensor in enumerate(tensors)
                for labels, limit in flow.label_limits
                if labels is tensor
            ]
        sizes.check_memory(str(self.place), 2 * sum(each.size for each in self.parameters))

    @property
    def parameters(self) -> list[Parameter]:
        """Each once, in the order of a snapshot's history."""
        return list(dict.fromkeys(each for layer in self.layers for each in layer.parameters))

    def check_memory(self, copies_of_parameters: int) -> None:
        """For a device that computes in the host's memory."""
        elements = sum(map(math.prod, self.shapes.values()))
        elements += copies_of_parameters * sum(each.size for each in self.parameters)
        sizes.check_memory(str(self.place), elements)

    def run(self, flow: Flow, layers: Sequence[Layer] | None = None) -> Flow:
        for layer in self.layers if layers is None else layers:
            with layer.blamed(), scope(layer.name):
                tensors = layer.apply(flow)
            for name, tensor, weight in zip(
                layer.top_names, tensors, layer.loss_weights, strict=True
            ):
                flow.tops.append(Top(layer, name, tensor, weight))
                if name:
                    flow.blobs[name] = tensor
        return flow

    def _check_wiring(self) -> list[str]:
        """Returns the blobs that no layer reads, in Caffe's order."""
        made: dict[str, Layer] = {}
        unread: set[str] = set()
        for layer in self.layers:
            bottoms = list(layer.spec.bottom)
            for index, name in enumerate(bottoms):
                if name not in made:
                    raise self._unknown_bottom(layer, index, list(made))
                unread.discard(name)
            for index, name in enumerate(layer.spec.top):
                if not name:
                    raise layer.error("expected a name for each top, got ''.", "top", index)
                if name in made and (name not in bottoms or made[name] is layer):
                    raise layer.error(
                        f"the top '{name}' is already made by layer '{made[name].name}'. Rename "
                        "one, or put them in different phases.",
                        "top",
                        index,
                    )
                made[name] = layer
                unread.add(name)
        return sorted(unread)

    def _unknown_bottom(self, layer: Layer, index: int, known: list[str]) -> JobError:
        name = layer.spec.bottom[index]
        message = f"unknown bottom '{name}'. {suggest(name, known)}"
        for later in self.layers[layer.index :]:
            if name in later.spec.top and name not in later.spec.bottom:
                message = (
                    f"the bottom '{name}' is not made until layer '{later.name}'. Put each layer "
                    "after those that it reads; a net cannot have a cycle."
                )
                break
        return layer.error(message, "bottom", index)


def _placeholder(shape: Shape) -> Tensor:
    return Placeholder(Layout.of_activations(shape).inner_shape)
