"""Layers that stand around another layer."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import normalize
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, initializers
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.weight import Weight
from crosstrain._keras.symbolic import KerasTensor


class Wrapper(Layer):
    """The base of layers that add to what another does. It holds that as `layer`, and builds it."""

    def __init__(self, layer: Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layer, Layer):
            raise ValueError(f"expected a layer to wrap, got {layer!r}.")
        self.layer = layer
        if not self.trainable:
            self.trainable = False

    def build(self, input_shape: Any = None) -> None:
        inputs = None if input_shape is None else KerasTensor(input_shape, name="wrapped")
        self.layer._build_for({"inputs": inputs})


class SpectralNormalization(Wrapper):
    """Keeps the greatest singular value of a layer's kernel, or embeddings, at 1.

    Each call in training first divides the kernel, in place, by an estimate of that value. The
    kernel counts as a matrix with a column for each output. It steadies the critic of a GAN.

    Args:
        layer: such as Dense, Conv2D or Embedding. The shapes are its own.
        power_iterations: how often each call refines the estimate.
    """

    def __init__(self, layer: Layer, power_iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.power_iterations = checks.count(self, "power_iterations", power_iterations)

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        self._kernel = self.kernel  # Keras lists it among the wrapper's own weights, and first
        self.vector_u = self.add_weight(
            (1, self.kernel.shape[-1]),
            initializers.TruncatedNormal(stddev=0.02),
            "float32",
            trainable=False,
            name="vector_u",
        )

    @property
    def kernel(self) -> Weight:
        """The weight of the wrapped layer that is normalised."""
        kernel = getattr(self.layer, "kernel", getattr(self.layer, "embeddings", None))
        if not isinstance(kernel, Weight):
            raise ValueError(
                f"expected a layer with a kernel or embeddings, and without LoRA, got {self.layer}."
            )
        return kernel

    def call(self, inputs: Tensor, training: bool | None = False) -> Any:
        if training and self.layer.trainable:
            vector, kernel = self.normalized_weights()
            self.vector_u.assign(vector)
            self.kernel.assign(kernel)
        return self.layer(inputs)

    def normalized_weights(self) -> tuple[Tensor, Tensor]:
        """The next estimate of the singular vector, and the kernel divided by its value."""
        kernel, u = (ops.cast(x, "float32") for x in (self.kernel, self.vector_u))
        matrix, old = ops.reshape(kernel, (-1, kernel.shape[-1])), u
        for _ in range(self.power_iterations):
            image = normalize(u @ matrix.T) @ matrix
            u = normalize(image)
        value = ops.sum(image * u)
        # A kernel of zeros has no direction to follow.
        return ops.where(value > 0.0, u, old), kernel / ops.where(value > 0.0, value, 1.0)
