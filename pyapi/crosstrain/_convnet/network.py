"""A net: its layers, their weights, and the graph of one pass through them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from crosstrain._convnet import config
from crosstrain._convnet.config import Section
from crosstrain._convnet.layers import TYPES, UNSUPPORTED
from crosstrain._convnet.neurons import neuron
from crosstrain._convnet.schedules import schedule
from crosstrain._convnet.weights import Learning, Weights
from crosstrain._graph import ops
from crosstrain._graph.tensor import Placeholder, Shape, Tensor, scope
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.sizes import check_memory, check_shape
from crosstrain._jobs.text import JobError, suggest
from crosstrain._training.randomness import host_generator


class Source(NamedTuple):
    path: str
    lines: list[str]


@dataclass(eq=False)
class Flow:
    """One pass. There may be several views of each image, in rows that follow each other."""

    images: Tensor
    labels: Tensor
    draw: Tensor | None = None  # which training step this is; None in a test
    is_sizing: bool = False  # only shapes matter, so weights take no memory yet
    outputs: dict[str, Tensor] = field(default_factory=dict)
    logits: dict[Tensor, Tensor] = field(default_factory=dict)  # of each softmax
    costs: dict[str, list[Tensor]] = field(default_factory=dict)  # for each case
    objective: Tensor = field(default_factory=lambda: ops.full((), 0.0))

    @functools.cached_property
    def data(self) -> tuple[Tensor, Tensor]:
        views = len(self.images) // len(self.labels)
        labels = ops.broadcast_to(ops.as_float(self.labels)[:, None], (len(self.labels), views))
        return self.images, ops.reshape(labels, (-1, 1))


class Layer:
    flow: Flow  # the pass that is being traced

    def __init__(self, network: Network, index: int, keys: Section, tuning: Section) -> None:
        self.network = network
        self.index = index
        self.name = keys.name
        self.keys = keys  # from the definition file
        self.tuning = tuning  # from the parameter file
        self.type = keys.one("type", config.one_of(TYPES, UNSUPPORTED))
        self.inputs = [] if self.type == "data" else keys.one("inputs", config.listed(str))
        self.weights: dict[str, Weights] = {}

    def apply(self, flow: Flow) -> None:
        self.flow = flow
        try:
            with scope(self.name):
                y = TYPES[self.type](self, *(flow.outputs[name] for name in self.inputs))
                if y is not None:
                    check_shape(y.shape, "its output")
                    flow.outputs[self.name] = self.keys.one("neuron", neuron, neuron("ident"))(y)
        except JobError:
            raise
        except ValueError as error:
            raise self.keys.error("", str(error)) from None

    def matrix(
        self, index: int, layout: Layout, constrain: Callable[[Tensor, float], Tensor]
    ) -> Tensor:
        """The weights for an input. `constrain` applies wball to them."""
        tuning, count = self.tuning, len(self.inputs)
        norm = tuning.each("wball", config.amount, count, 0.0)[index]
        learning = Learning(
            tuning.each("epsW", schedule, count)[index],
            tuning.each("momW", config.amount, count)[index],
            tuning.each("wc", config.amount, count, 0.0)[index],
            self._period(),
            (lambda weights: constrain(weights, norm)) if norm else None,
        )
        deviation = self.keys.each("initW", config.amount, count, 0.01)[index]
        return self._use(Weights(self.name, f"weights[{index}]", layout, learning, deviation))

    def biases(self, layout: Layout) -> Tensor:
        rate, momentum = self.tuning.one("epsB", schedule), self.tuning.one("momB", config.amount)
        learning = Learning(rate, momentum, period=self._period())
        start = self.keys.one("initB", config.real, 0.0)
        return self._use(Weights(self.name, "biases", layout, learning, start=start))

    def _period(self) -> int:
        return max(self.tuning.one("updatePeriod", config.natural, 0), 1)

    def _use(self, declared: Weights) -> Tensor:
        check_shape(declared.layout.shape, "its weights")
        weights = self.weights.setdefault(declared.role, declared)
        if self.flow.is_sizing:
            return Placeholder(weights.layout.inner_shape)
        return weights.state["value"]


class Network:
    def __init__(
        self, definition: Source, parameters: Source, batch_shape: Shape, classes: int, seed: int
    ) -> None:
        self.classes = classes
        self.seed = seed
        sections = config.parse_sections(*definition, config.DEFINITION_KEYS)
        tunings = config.parse_sections(*parameters, config.PARAMETER_KEYS)
        for name, section in tunings.items():
            if name not in sections:
                problem = f"{definition.path} has no such layer. {suggest(name, sections)}"
                config.warn(str(section.error("", problem)))
        self.layers = [
            Layer(self, index, keys, tunings.get(name) or Section(parameters.path, name, {}, {}))
            for index, (name, keys) in enumerate(sections.items())
        ]
        self._check_wiring(definition.path)

        labels = Placeholder(batch_shape[:1], "int32")
        flow = self.run(Flow(Placeholder(batch_shape), labels, is_sizing=True))
        self.shapes = {name: output.shape[1:] for name, output in flow.outputs.items()}
        self.cost_names = list(flow.costs)
        self.activations = sum(output.size for output in flow.outputs.values())
        self.weights = [each for layer in self.layers for each in layer.weights.values()]
        for layer in self.layers:
            layer.keys.warn_of_unread(config.DEFINITION_KEYS)
            layer.tuning.warn_of_unread(config.PARAMETER_KEYS)
        self._path = definition.path

    def allocate(self, uses_host_memory: bool) -> None:
        elements = 4 * sum(each.size for each in self.weights)
        check_memory(self._path, elements + self.activations * uses_host_memory)
        for index, weights in enumerate(self.weights):
            weights.allocate(host_generator(self.seed, index))

    def run(self, flow: Flow) -> Flow:
        for layer in self.layers:
            layer.apply(flow)
        return flow

    def _check_wiring(self, path: str) -> None:
        names = [layer.name for layer in self.layers]
        known: list[str] = []
        for layer in self.layers:
            for name in layer.inputs:
                if name in names[layer.index :]:
                    raise layer.keys.error(
                        "inputs",
                        f"its input '{name}' is not defined before it. Put each layer after those "
                        "that it reads; a net cannot have a cycle.",
                    )
                if name not in known:
                    raise layer.keys.error(
                        "inputs", f"unknown input '{name}'. {suggest(name, known)}"
                    )
            known += [] if layer.type == "cost.logreg" else [layer.name]
        if len(known) == len(names):
            raise JobError(f"{path}: expected layer definitions with a cost.logreg, got none.")
