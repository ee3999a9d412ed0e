"""ConvNeXt (Liu and others, 2022)."""

from typing import Any

from crosstrain import initializers, layers
from crosstrain._applications.preprocessing import DEVIATION, MEAN
from crosstrain._applications.request import Application, Flow, Request, Shape, Weights, titled
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.models.model import Model
from crosstrain._keras.models.sequential import Sequential


class LayerScale(Layer):
    """Multiplies each channel by a learned factor, which starts at `init_values`."""

    _kind = "src.applications.convnext"  # where Keras's files have it

    def __init__(self, init_values: float, projection_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.init_values, self.projection_dim = init_values, projection_dim

    def build(self, input_shape: Any) -> None:
        start = initializers.Constant(self.init_values)
        self.gamma = self.add_weight((self.projection_dim,), start, name="gamma")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs * self.gamma


def _norm(name: str | None) -> Layer:
    return layers.LayerNormalization(epsilon=1e-6, name=name)


def _shrinking(name: str, stage: int, width: int) -> Layer:
    if not stage:
        conv = layers.Conv2D(width, 4, 4, name=f"{name}_stem_conv")
        return Sequential([conv, _norm(f"{name}_stem_layernorm")], name=f"{name}_stem")
    prefix, index = f"{name}_downsampling", stage - 1
    conv = layers.Conv2D(width, 2, 2, name=f"{prefix}_conv_{index}")
    return Sequential([_norm(f"{prefix}_layernorm_{index}"), conv], name=f"{prefix}_block_{index}")


def _block(x: Flow, name: str) -> Flow:
    width = x.shape[3]
    y = layers.Conv2D(width, 7, padding="same", groups=width, name=f"{name}_depthwise_conv")(x)
    y = layers.Dense(4 * width, name=f"{name}_pointwise_conv_1")(_norm(f"{name}_layernorm")(y))
    y = layers.Activation("gelu", name=f"{name}_gelu")(y)
    y = layers.Dense(width, name=f"{name}_pointwise_conv_2")(y)
    y = LayerScale(1e-6, width, name=f"{name}_layer_scale")(y)
    return x + layers.Activation("linear", name=f"{name}_identity")(y)


def _convnext(size: str, first_width: int, third_depth: int) -> Application:
    title, own_name = f"ConvNeXt{size}", f"convnext_{size.lower()}"

    def make(
        include_top: bool = True,
        include_preprocessing: bool = True,
        weights: Weights = "imagenet",
        input_tensor: Flow = None,
        input_shape: Shape = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        name: str = own_name,
    ) -> Model:
        request = Request(
            *(title, include_top, weights, input_tensor, input_shape),
            *(pooling, classes, classifier_activation),
        )

        def build(x: Flow) -> Flow:
            if include_preprocessing and x.shape[3] == 3:
                moments = (255 * MEAN).tolist(), ((255 * DEVIATION) ** 2).tolist()
                x = layers.Normalization(-1, *moments, name=f"{name}_prestem_normalization")(x)
            for stage, depth in enumerate((3, 3, third_depth, 3)):
                x = _shrinking(name, stage, first_width << stage)(x)
                for index in range(depth):
                    x = _block(x, f"{name}_stage_{stage}_block_{index}")
            if not include_top:
                return _norm(None)(request.pooled(x, is_named=False))
            x = layers.GlobalAveragePooling2D(name=f"{name}_head_gap")(x)
            return request.classified(_norm(f"{name}_head_layernorm")(x), f"{name}_head_dense")

        file = f"tensorflow/keras-applications/convnext/{own_name}"
        return request.model(request.images(224), build, name, file)

    return titled(make, title, 224, "    include_preprocessing: False takes scaled pixels.\n    ")


ConvNeXtTiny = _convnext("Tiny", 96, 9)
ConvNeXtSmall = _convnext("Small", 96, 27)
ConvNeXtBase = _convnext("Base", 128, 27)
ConvNeXtLarge = _convnext("Large", 192, 27)
ConvNeXtXLarge = _convnext("XLarge", 256, 27)
