"""EfficientNet (Tan and Le, 2019) and EfficientNetV2 (Tan and Le, 2021)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosstrain import initializers, layers
from crosstrain._applications.preprocessing import DEVIATION, MEAN
from crosstrain._applications.request import (
    Application,
    Flow,
    Request,
    Shape,
    Weights,
    application,
    padded_for_stride,
    rounded_width,
    titled,
)
from crosstrain._keras.models.model import Model


class _Stage(NamedTuple):
    depth: int
    width: int
    expansion: int
    strides: int
    size: int = 3


_V1 = [
    *(_Stage(1, 16, 1, 1), _Stage(2, 24, 6, 2), _Stage(2, 40, 6, 2, 5), _Stage(3, 80, 6, 2)),
    *(_Stage(3, 112, 6, 1, 5), _Stage(4, 192, 6, 2, 5), _Stage(1, 320, 6, 1)),
]
# The second version's sizes differ only in the stem's width, and in each stage's depth and width.
_V2_EXPANSIONS, _V2_STRIDES = (1, 4, 4, 4, 6, 6, 6), (1, 2, 2, 2, 1, 2, 1)
_V2 = dict(
    B=(32, (1, 2, 2, 3, 5, 8), (16, 32, 48, 96, 112, 192)),
    S=(24, (2, 4, 4, 6, 9, 15), (24, 48, 64, 128, 160, 256)),
    M=(24, (3, 5, 5, 7, 14, 18, 5), (24, 48, 80, 160, 176, 304, 512)),
    L=(32, (4, 7, 7, 10, 19, 25, 7), (32, 64, 96, 192, 224, 384, 640)),
)
_FUSED_STAGES = 3  # of the second version, where one convolution does the work of two
_LAST_DROP_RATE = 0.2  # stochastic depth grows towards this


def _drawn() -> Any:
    return initializers.VarianceScaling(2.0, "fan_out", "truncated_normal")


def _conv(x: Flow, name: str, filters: int, size: int = 1, strides: int = 1, **given: Any) -> Flow:
    options: dict[str, Any] = dict(padding="same", use_bias=False) | given
    return layers.Conv2D(filters, size, strides, kernel_initializer=_drawn(), name=name, **options)(
        x
    )


def _excited(x: Flow, prefix: str, width: int) -> Flow:
    y = layers.GlobalAveragePooling2D(name=f"{prefix}se_squeeze")(x)
    y = layers.Reshape((1, 1, x.shape[3]), name=f"{prefix}se_reshape")(y)
    y = _conv(y, f"{prefix}se_reduce", width, activation="swish", use_bias=True)
    y = _conv(y, f"{prefix}se_expand", x.shape[3], activation="sigmoid", use_bias=True)
    return layers.Multiply(name=f"{prefix}se_excite")([x, y])


@dataclass
class _Design:
    is_v2: bool
    stem: int
    stages: Sequence[_Stage]
    widening: float
    deepening: float
    dropout: float = 0.2

    def network(self, request: Request, x: Flow) -> Flow:
        padding = "same" if self.is_v2 else "valid"
        x = x if self.is_v2 else padded_for_stride(x, 3, "stem_conv_pad")
        x = self._norm(
            _conv(x, "stem_conv", self._width(self.stem), 3, 2, padding=padding), "stem_"
        )
        depths = [math.ceil(stage.depth * self.deepening) for stage in self.stages]
        total = sum(stage.depth for stage in self.stages) if self.is_v2 else sum(depths)
        for number, (stage, depth) in enumerate(zip(self.stages, depths, strict=True)):
            for index in range(depth):
                rate = _LAST_DROP_RATE * (sum(depths[:number]) + index) / total
                prefix = f"block{number + 1}{chr(ord('a') + index)}_"
                is_fused = self.is_v2 and number < _FUSED_STAGES
                x = self._block(
                    x, prefix, stage._replace(strides=1) if index else stage, is_fused, rate
                )
        x = self._norm(_conv(x, "top_conv", self._width(1280)), "top_")
        if not request.include_top:
            return request.pooled(x)
        x = layers.GlobalAveragePooling2D(name="avg_pool")(x)
        x = layers.Dropout(self.dropout, name="top_dropout")(x)
        drawn = initializers.VarianceScaling(1 / 3, "fan_out", "uniform")
        return request.classified(x, kernel_initializer=drawn)

    def _width(self, width: int) -> int:
        wider = width * self.widening
        return int(wider + 4) // 8 * 8 if self.is_v2 else rounded_width(wider)

    def _norm(self, x: Flow, prefix: str, activates: bool = True) -> Flow:
        x = layers.BatchNormalization(momentum=0.9 if self.is_v2 else 0.99, name=f"{prefix}bn")(x)
        return layers.Activation("swish", name=f"{prefix}activation")(x) if activates else x

    def _block(self, x: Flow, prefix: str, stage: _Stage, is_fused: bool, rate: float) -> Flow:
        y, width = x, self._width(stage.width)
        window = (stage.size, stage.strides) if is_fused else (1, 1)  # of the first convolution
        if stage.expansion > 1:
            y = _conv(y, f"{prefix}expand_conv", x.shape[3] * stage.expansion, *window)
            y, window = self._norm(y, f"{prefix}expand_"), (1, 1)
        if not is_fused:
            y = self._norm(self._depthwise(y, prefix, stage), prefix)
            y = _excited(y, prefix, x.shape[3] // 4)
        y = _conv(y, f"{prefix}project_conv", width, *window)
        y = self._norm(y, f"{prefix}project_", activates=is_fused and stage.expansion == 1)
        if (stage.strides, width) != (1, x.shape[3]):
            return y
        y = layers.Dropout(rate, (None, 1, 1, 1), name=f"{prefix}drop")(y) if rate else y
        return layers.Add(name=f"{prefix}add")([y, x])

    def _depthwise(self, x: Flow, prefix: str, stage: _Stage) -> Flow:
        name, padding = f"{prefix}dwconv{'2' * self.is_v2}", "same"
        if stage.strides == 2 and not self.is_v2:
            x, padding = padded_for_stride(x, stage.size, f"{name}_pad"), "valid"
        options: dict[str, Any] = dict(use_bias=False, depthwise_initializer=_drawn(), name=name)
        return layers.DepthwiseConv2D(stage.size, stage.strides, padding, **options)(x)


def _v1(number: int, side: int, widening: float, deepening: float, dropout: float) -> Application:
    def build(request: Request, x: Flow) -> Flow:
        x = layers.Normalization(3)(layers.Rescaling(1 / 255)(x))
        if request.is_imagenet:  # whose files hold the deviation in the variance's place
            x = layers.Rescaling((DEVIATION**-0.5).tolist())(x)
        return _Design(False, 32, _V1, widening, deepening, dropout).network(request, x)

    stem = f"keras-applications/efficientnetb{number}"
    return application(f"EfficientNetB{number}", side, stem, build)


def _v2(size: str, side: int, widening: float = 1.0, deepening: float = 1.0) -> Application:
    title, own_name = f"EfficientNetV2{size}", f"efficientnetv2-{size.lower()}"
    stem, depths, widths = _V2[size[0]]
    stages = list(map(_Stage, depths, widths, _V2_EXPANSIONS, _V2_STRIDES))

    def make(
        include_top: bool = True,
        weights: Weights = "imagenet",
        input_tensor: Flow = None,
        input_shape: Shape = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        include_preprocessing: bool = True,
        name: str = own_name,
    ) -> Model:
        request = Request(
            *(title, include_top, weights, input_tensor, input_shape),
            *(pooling, classes, classifier_activation),
        )

        def build(x: Flow) -> Flow:
            if include_preprocessing and size[0] == "B" and x.shape[3] == 3:
                x = layers.Rescaling(1 / 255)(x)
                x = layers.Normalization(3, MEAN.tolist(), (DEVIATION**2).tolist())(x)
            elif include_preprocessing:
                x = layers.Rescaling(1 / 128, -1)(x)
            return _Design(True, stem, stages, widening, deepening).network(request, x)

        file = f"tensorflow/keras-applications/efficientnet_v2/{own_name}"
        return request.model(request.images(side), build, name, file)

    return titled(make, title, side, "    include_preprocessing: False takes scaled pixels.\n    ")


EfficientNetB0 = _v1(0, 224, 1.0, 1.0, 0.2)
EfficientNetB1 = _v1(1, 240, 1.0, 1.1, 0.2)
EfficientNetB2 = _v1(2, 260, 1.1, 1.2, 0.3)
EfficientNetB3 = _v1(3, 300, 1.2, 1.4, 0.3)
EfficientNetB4 = _v1(4, 380, 1.4, 1.8, 0.4)
EfficientNetB5 = _v1(5, 456, 1.6, 2.2, 0.4)
EfficientNetB6 = _v1(6, 528, 1.8, 2.6, 0.5)
EfficientNetB7 = _v1(7, 600, 2.0, 3.1, 0.5)
EfficientNetV2B0 = _v2("B0", 224)
EfficientNetV2B1 = _v2("B1", 240, 1.0, 1.1)
EfficientNetV2B2 = _v2("B2", 260, 1.1, 1.2)
EfficientNetV2B3 = _v2("B3", 300, 1.2, 1.4)
EfficientNetV2S = _v2("S", 384)
EfficientNetV2M = _v2("M", 480)
EfficientNetV2L = _v2("L", 480)
