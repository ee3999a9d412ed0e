"""One layer of a net, with what the function of its type needs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from crosstrain._caffe import fillers, schema
from crosstrain._caffe.blobs import array_of, fits
from crosstrain._caffe.data.streams import LabelLimit, Stream
from crosstrain._caffe.layers.axes import shape_of
from crosstrain._caffe.parameters import Parameter
from crosstrain._caffe.prototxt import Place
from crosstrain._caffe.schema import Message
from crosstrain._graph import ops
from crosstrain._graph.dtypes import HALVES
from crosstrain._graph.ops.elementwise import autocast
from crosstrain._graph.tensor import Placeholder, Tensor
from crosstrain._jobs.layouts import Layout
from crosstrain._jobs.sizes import check_shape
from crosstrain._jobs.text import JobError, suggest

if TYPE_CHECKING:
    from crosstrain._caffe.network import Flow, Network

MANY = 2**31
_Function = TypeVar("_Function", bound=Callable[..., Any])


class LayerType(NamedTuple):
    function: Callable[..., Tensor | Sequence[Tensor]]
    bottoms: tuple[int, int]  # the fewest and the most
    tops: tuple[int, int]
    is_loss: bool
    open: Callable[[Layer], None] | None


TYPES: dict[str, LayerType] = {}
# These leave a 16-bit blob as it is. The others work in float32.
_KEEP_16_BITS = {
    *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "BatchNorm", "Scale", "ReLU"),
    *("Dropout", "Eltwise", "Split", "Concat", "Slice", "Crop", "Flatten", "Reshape"),
}
_USE_INPUT = "Use an Input layer, and feed it through crosstrain.caffe.Net."
_USE_KERAS = "Write this net with crosstrain's Keras layers."
_UNSUPPORTED = {
    "Python": "Loading a job never runs its code. For a data layer, write the samples to HDF5 and "
    "use HDF5Data; for any other, use built-in layers, or crosstrain's Keras layers.",
    "WindowData": "Cut the windows out beforehand, and use ImageData or Data.",
    "MemoryData": _USE_INPUT,
    "HDF5Output": "Read the blobs through crosstrain.caffe.Net, and save them with h5py.",
    "ArgMax": "Remove it, and take the argmax of its bottom with NumPy.",
    "MultinomialLogisticLoss": "Replace it and its Softmax with SoftmaxWithLoss.",
    **dict.fromkeys(["LSTM", "RNN", "MVN", "SPP", "Im2col", "Filter"], _USE_KERAS),
    **dict.fromkeys(["BatchReindex", "InfogainLoss", "Parameter"], _USE_KERAS),
}


def layer_type(
    name: str,
    bottoms: int | tuple[int, int] = 1,
    tops: int | tuple[int, int] = 1,
    is_loss: bool = False,
    open: Callable[[Layer], None] | None = None,
) -> Callable[[_Function], _Function]:
    """Register a type. `open` runs once for each such layer, before any shape is known."""

    def register(function: _Function) -> _Function:
        bottom_range, top_range = ((n, n) if isinstance(n, int) else n for n in (bottoms, tops))
        TYPES[name] = LayerType(function, bottom_range, top_range, is_loss, open)
        return function

    return register


class Layer:
    flow: Flow  # the pass that is being traced

    def __init__(
        self, network: Network, index: int, spec: Message, place: Place, phase: int
    ) -> None:
        self.network = network
        self.index = index
        self.spec = spec
        self.place = place
        self.name: str = spec.name
        self.is_training = (spec.phase if spec.HasField("phase") else phase) == schema.TRAIN
        self.parameters: list[Parameter] = []
        self.stream: Stream | None = None
        if spec.type in _UNSUPPORTED:
            advice = _UNSUPPORTED[spec.type]
            raise self.error(f"{spec.type} layers are not supported. {advice}", "type")
        if spec.type not in TYPES:
            raise self.error(f"unknown type '{spec.type}'. {suggest(spec.type, TYPES)}", "type")
        self._type = TYPES[spec.type]
        # A loss layer may leave its top unnamed.
        self.top_names: list[str] = list(spec.top) or [""] * self._type.is_loss
        tops, bottoms = len(self.top_names), len(spec.bottom)
        self._check_count("bottom", bottoms, *self._type.bottoms)
        self._check_count("top", tops, *self._type.tops)
        for field, count in (("loss_weight", tops), ("propagate_down", bottoms)):
            if given := len(getattr(spec, field)):
                self._check_count(field, given, count, count)
        default_weights = [float(self._type.is_loss and top == 0) for top in range(tops)]
        self.loss_weights: list[float] = list(spec.loss_weight) or default_weights

    def open(self) -> None:
        if self._type.open:
            self._type.open(self)

    def apply(self, flow: Flow) -> list[Tensor]:
        bottoms = [flow.blobs[name] for name in self.spec.bottom]
        if self.spec.type not in _KEEP_16_BITS:
            bottoms = [ops.cast(x, "float32") if x.dtype in HALVES else x for x in bottoms]
        for index, propagates in enumerate(self.spec.propagate_down):
            if not propagates:
                bottoms[index] = ops.stop_gradient(bottoms[index])
        self.flow = flow
        result = self._type.function(self, *bottoms)
        tops = [result] if isinstance(result, Tensor) else list(result)
        for top in tops:
            check_shape(shape_of(top), "its top")
        self._check_count("param", len(self.spec.param), 0, len(self.parameters))
        if self.spec.blobs:
            self._check_count("blobs", len(self.spec.blobs), *[len(self.parameters)] * 2)
        return tops[: len(self.top_names)]

    def rounded(self, x: Tensor) -> Tensor:
        """In the width that the net's GEMMs and convolutions take."""
        return autocast(ops.as_tensor(x), self.network.compute_dtype)

    def error(self, message: str, field: str = "", within: str | int = 0) -> JobError:
        """Points at a field's repeat number `within`, or at the field `within` of it."""
        place = self.place
        if field:
            place = (
                place.at(field).at(within) if isinstance(within, str) else place.at(field, within)
            )
        return place.error(f"layer '{self.name}': {message}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Inside, any error that does not yet point into the net's file points at this layer."""
        try:
            yield
        except ValueError as error:
            if str(error).startswith(f"{self.place.document.path}:"):
                raise
            raise self.error(str(error)) from None

    def positive(self, options: str, field: str) -> int:
        value: int = getattr(getattr(self.spec, options), field)
        if value < 1:
            raise self.error(f"expected a {field} of 1 or more, got {value}.", options, field)
        return value

    def parameter(
        self, index: int, layout: Layout, options: str = "", field: str = "", default: float = 0.0
    ) -> Tensor:
        """Blob `index`, which starts as the filler `field` of `options` says, or as `default`."""
        if index == len(self.parameters):
            check_shape(layout.shape, "its parameter")
            filler = fillers.constant(default)
            if options and getattr(self.spec, options).HasField(field):
                filler = getattr(getattr(self.spec, options), field)
            if objection := fillers.objection(filler, layout.shape):
                raise self.error(objection, options, field)
            self.parameters.append(self._declare(index, layout, filler))
        parameter = self.parameters[index]
        is_permissive = self._spec_of(index).share_mode and parameter.size == math.prod(
            layout.shape
        )
        if parameter.layout.shape != layout.shape and not is_permissive:
            raise ValueError(
                f"it needs a parameter of shape {layout.shape}, but {parameter.name} has the shape "
                f"{parameter.layout.shape}."
            )
        if self.flow.is_sizing:
            return Placeholder(layout.inner_shape)
        return parameter.seen_as(layout)

    def labels(self, x: Tensor, classes: int, ignored: int | None = None) -> None:
        """Have the data layer that makes `x`, if one does, name any record that is out of range."""
        self.flow.label_limits.append((x, LabelLimit(self.name, classes, ignored)))

    def _spec_of(self, index: int) -> Message:
        spec = schema.ParamSpec()
        if index < len(self.spec.param):
            spec.CopyFrom(self.spec.param[index])
        return spec

    def _declare(self, index: int, layout: Layout, filler: Message) -> Parameter:
        network, spec = self.network, self._spec_of(index)
        for other in network.layers[: self.index] if index == 0 else ():
            if other.name == self.name and other.parameters:
                raise self.error(
                    "an earlier layer has this name, and weights are saved by name. Rename one.",
                    "name",
                )
        if spec.name in network.shared:
            return self._shared(network.shared[spec.name], spec, index)
        trained = network.trained.layers if network.trained else []
        namesake = next((o for o in trained if o.name == self.name and o.parameters), None)
        if namesake is None:
            seeds = [network.seed, 0, self.index, index]
            parameter = Parameter(f"'{self.name}'[{index}]", layout, spec, filler, seeds)
            if index < len(self.spec.blobs):
                array = array_of(self.spec.blobs[index])
                if not fits(array.shape, layout.shape):
                    raise ValueError(f"expected a blob of shape {layout.shape}, got {array.shape}.")
                parameter.write(array)
        elif index < len(namesake.parameters):
            parameter = namesake.parameters[index]
        else:
            raise ValueError("it has more parameters than its namesake in the training net.")
        if spec.name:
            network.shared[spec.name] = parameter
        return parameter

    def _shared(self, parameter: Parameter, spec: Message, index: int) -> Parameter:
        for name in () if self.network.trained else ("lr_mult", "decay_mult"):
            if spec.HasField(name):
                ours, theirs = getattr(spec, name), getattr(parameter.spec, name)
                if parameter.spec.HasField(name) and ours != theirs:
                    raise self.error(
                        f"expected the shared parameter '{spec.name}' to keep its {name} of "
                        f"{theirs:g}, got {ours:g}.",
                        "param",
                        index,
                    )
                setattr(parameter.spec, name, ours)
        return parameter

    def _check_count(self, field: str, count: int, fewest: int, most: int) -> None:
        if not fewest <= count <= most:
            expected = f"{fewest} or more" if most == MANY else f"{fewest} to {most}"
            raise self.error(
                f"expected {most if fewest == most else expected} '{field}' for this "
                f"{self.spec.type} layer, got {count}.",
                field,
                min(most, count),
            )
