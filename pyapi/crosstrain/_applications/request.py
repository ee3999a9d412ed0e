"""What all the classifiers share: their arguments, their input and their weights."""

import contextlib
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from crosstrain import activations, layers
from crosstrain._applications.published import fetch
from crosstrain._graph.composed import formats
from crosstrain._keras import checks
from crosstrain._keras.engine.input_layer import Input
from crosstrain._keras.engine.weight import blank_weights
from crosstrain._keras.models.model import Model
from crosstrain._keras.symbolic import KerasTensor

Flow: TypeAlias = Any  # a KerasTensor
Shape: TypeAlias = Sequence[int | None] | None
Weights: TypeAlias = str | os.PathLike[str] | None
Application: TypeAlias = Callable[..., Model]

_HELP = """{title}, which classifies images of {side} by {side} pixels.

    Put RGB pixels from 0 to 255 through its module's `preprocess_input` first.

    Args:
        include_top: Whether it ends in the classifier, or in a map of features.
        weights: "imagenet" for Keras's published ones, a file's path, or None for random ones.
        input_tensor: A symbolic tensor to build on, in place of a new `Input`.
        input_shape: (height, width, channels). ImageNet's classifier takes only its own.
        pooling: "avg" or "max", to reduce the map of features to a vector.
        classes: How many the classifier tells apart.
        classifier_activation: None gives logits.
    {more}"""


@dataclass
class Request:
    title: str
    include_top: bool
    weights: Weights
    input_tensor: Flow
    input_shape: Shape
    pooling: str | None
    classes: int
    classifier_activation: Any

    def __post_init__(self) -> None:
        title, weights = self.title, self.weights
        if formats.resolved(None) != "channels_last":
            raise ValueError(
                f"{title}: it takes its channels last. Make it under "
                "set_image_data_format('channels_last'), and put Permute((2, 3, 1)) before it."
            )
        checks.choice(title, "include_top", self.include_top, (True, False))
        checks.choice(title, "pooling", self.pooling, (None, "avg", "max", "none"))
        is_path = isinstance(weights, str | os.PathLike) and os.path.exists(weights)
        if not (weights is None or self.is_imagenet or is_path):
            raise ValueError(
                f"{title}: expected weights to be 'imagenet', None or the path of a file that "
                f"exists, got {weights!r}."
            )
        if not self.include_top:
            return
        if checks.count(title, "classes", self.classes) != 1000 and self.is_imagenet:
            raise ValueError(
                f"{title}: ImageNet's classifier has 1000 classes, got classes={self.classes}. "
                "Pass include_top=False and add a Dense layer, or pass weights=None."
            )
        usual = activations.softmax, activations.linear
        if weights is not None and activations.get(self.classifier_activation) not in usual:
            raise ValueError(
                f"{title}: with trained weights, expected classifier_activation to be 'softmax' "
                f"or None, got {self.classifier_activation!r}."
            )

    @property
    def is_imagenet(self) -> bool:
        return self.weights == "imagenet"

    def images(self, side: int, least: int = 32, has_free_top: bool = False) -> Flow:
        """The input. `side` is that of the images which the published weights were trained on."""
        title, tensor, shape = self.title, self.input_tensor, self.input_shape
        if shape is not None and (not isinstance(shape, Sequence) or len(shape) != 3):
            raise ValueError(
                f"{title}: expected input_shape as (height, width, channels), got {shape!r}."
            )
        is_fixed = self.include_top and not has_free_top
        if tensor is not None:
            shape = self._shape_of(tensor)
        shape = tuple(shape or ((side, side, 3) if is_fixed else (None, None, 3)))
        if self.is_imagenet and shape[2] != 3:
            raise ValueError(f"{title}: ImageNet's weights take 3 channels, last, got {shape}.")
        if any(n is not None and checks.count(title, "input_shape", n) < least for n in shape[:2]):
            raise ValueError(f"{title}: expected at least {least} by {least} pixels, got {shape}.")
        if tensor is not None:
            return tensor
        if is_fixed and self.is_imagenet and shape != (side, side, 3):
            raise ValueError(
                f"{title}: ImageNet's classifier takes input_shape={(side, side, 3)}, got {shape}. "
                "For another size, pass include_top=False."
            )
        if is_fixed and None in shape:
            raise ValueError(f"{title}: include_top needs a known input_shape, got {shape}.")
        return Input(shape)

    def _shape_of(self, tensor: Flow) -> Shape:
        if not isinstance(tensor, KerasTensor) or tensor.ndim != 4:
            raise ValueError(
                f"{self.title}: expected input_tensor to be a symbolic batch of images, such as "
                f"Input((224, 224, 3)), got {type(tensor).__name__} {getattr(tensor, 'shape', '')}."
            )
        pairs = zip(self.input_shape or (), tensor.shape[1:], strict=False)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                f"{self.title}: input_shape={self.input_shape} contradicts input_tensor, of shape "
                f"{tensor.shape}. Remove it."
            )
        return tensor.shape[1:]

    def trained_side(self, sides: Sequence[int]) -> int:
        """Of a network that was published for several sizes, the last of which is the default."""
        shape = self.input_shape or getattr(self.input_tensor, "shape", (None,))[1:]
        given = tuple(shape[:2]) if isinstance(shape, Sequence) else ()
        side = next((n for n in sides if given == (n, n)), None)
        if side is None and self.is_imagenet and any(given):
            warnings.warn(
                f"{self.title}: no weights were trained on images of {given}, so it takes those "
                f"for {sides[-1]} by {sides[-1]}.",
                stacklevel=3,
            )
        return side or sides[-1]

    def expect_published(self, name: str, value: Any, published: Sequence[Any]) -> None:
        if self.is_imagenet and value not in published:
            raise ValueError(
                f"{self.title}: ImageNet's weights exist for {name} in {list(published)}, got "
                f"{value}. Choose one of those, or pass weights=None."
            )

    def pooled(self, x: Flow, is_named: bool = True) -> Flow:
        """What `pooling` asks for."""
        kinds = dict(avg=layers.GlobalAveragePooling2D, max=layers.GlobalMaxPooling2D)
        if self.pooling not in kinds:
            return x
        return kinds[self.pooling](name=f"{self.pooling}_pool" if is_named else None)(x)

    def classified(self, x: Flow, name: str = "predictions", **options: Any) -> Flow:
        return layers.Dense(self.classes, self.classifier_activation, name=name, **options)(x)

    def top(self, x: Flow, is_named: bool = True) -> Flow:
        """The usual end: an average, and one Dense layer."""
        if not self.include_top:
            return self.pooled(x, is_named)
        return self.classified(layers.GlobalAveragePooling2D(name="avg_pool")(x))

    def model(
        self,
        images: Flow,
        build: Callable[[Flow], Flow],
        name: str,
        stem: str,
        bare: str = "_notop",
    ) -> Model:
        """The published file's path is `stem`, then without the top `bare`, then .h5."""
        with contextlib.nullcontext() if self.weights is None else blank_weights():
            outputs = build(images)
        if self.weights is not None:
            published = f"{stem}{'' if self.include_top else bare}.h5"
            # From `images` on, so that layers before an input_tensor keep their own weights.
            Model(images, outputs, name=name).load_weights(
                fetch(published) if self.is_imagenet else self.weights
            )
        return Model(_sources(images), outputs, name=name)


def _sources(tensor: Flow) -> list[Flow]:
    """The Inputs that it comes from."""
    seen, stack = {}, [tensor]
    while stack:
        if (x := stack.pop()) not in seen:
            seen[x] = x._call.inputs if x._call else []
            stack += reversed(seen[x])
    return [x for x, inputs in seen.items() if not inputs]


def titled(function: Application, title: str, side: int, more: str = "") -> Application:
    function.__name__ = function.__qualname__ = title
    function.__doc__ = _HELP.format(title=title, side=side, more=more)
    return function


def application(
    title: str,
    side: int,
    stem: str,
    build: Callable[[Request, Flow], Flow],
    least: int = 32,
) -> Application:
    """A classifier that takes only the common arguments."""

    def make(
        include_top: bool = True,
        weights: Weights = "imagenet",
        input_tensor: Flow = None,
        input_shape: Shape = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        name: str = title.lower(),
    ) -> Model:
        request = Request(
            *(title, include_top, weights, input_tensor, input_shape),
            *(pooling, classes, classifier_activation),
        )
        return request.model(request.images(side, least), lambda x: build(request, x), name, stem)

    return titled(make, title, side)


def classic_file(folder: str, title: str) -> str:
    return (
        f"tensorflow/keras-applications/{folder}/{title.lower()}_weights_tf_dim_ordering_tf_kernels"
    )


def rounded_width(width: float) -> int:
    """To a multiple of 8, without losing over a tenth."""
    nearest = max(8, int(width + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * width)


def padded_for_stride(x: Flow, size: int, name: str) -> Flow:
    """What "same" would add before a stride of 2. An unknown extent is taken to be even."""
    margins = [(size // 2 - 1 + (n or 0) % 2, size // 2) for n in x.shape[1:3]]
    return layers.ZeroPadding2D(tuple(margins), name=name)(x)
