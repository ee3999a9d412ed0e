"""Makes layers under a checkpoint's names, and notes which tensor belongs to each weight."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from crosstrain import layers, ops
from crosstrain._graph.composed import formats
from crosstrain._keras.engine.input_layer import Input
from crosstrain._pretrained.images import ImagePreprocessor
from crosstrain._pretrained.layers import Positions, SelfAttention, TiedEmbedding
from crosstrain._pretrained.settings import Settings
from crosstrain._pretrained.tensors import Link

Flow: TypeAlias = Any  # a KerasTensor

_KEYS = dict(
    kernel="weight", embeddings="weight", gamma="weight", scale="weight", beta="bias",
    moving_mean="running_mean", moving_variance="running_var",
)  # fmt: skip
_TANH_GELUS = "gelu_new", "gelu_pytorch_tanh"
_ACTIVATIONS = "gelu", *_TANH_GELUS, "relu", "silu", "swish"


@dataclass
class Builder:
    config: Settings
    task: str
    classes: int
    dtype: Any
    padding: int = 0
    separator: int | None = None
    preprocessor: ImagePreprocessor | None = None
    # What building finds out.
    inputs: Flow = None
    limit: int | None = None  # of tokens in a row
    links: list[Link] = field(default_factory=list)
    head: list[str] = field(default_factory=list)  # the layers that a new head draws afresh
    twins: dict[str, str] = field(default_factory=dict)  # keys that repeat another's tensor
    made: dict[str, Any] = field(default_factory=dict)

    def apply(
        self,
        layer: Any,
        *inputs: Flow,
        axes: tuple[int, ...] | None = None,
        is_in_body: bool = True,
        **kwargs: Any,
    ) -> Flow:
        """Call the layer. `axes` turns the file's kernel into the layer's."""
        outputs = layer(*inputs, **kwargs)
        self.made[layer.name] = layer
        for weight in layer.weights:
            order = axes if axes and weight.name == "kernel" else tuple(range(weight.ndim))
            key = f"{layer.name}.{_KEYS.get(weight.name, weight.name)}"
            self.links.append(Link(layer.name, weight.name, key, order, is_in_body))
        return outputs

    def tokens(self) -> Flow:
        self.inputs = Input((None,), dtype="int32", name="token_ids")
        return self.inputs

    def pixels(self) -> Flow:
        """Normalised inside the model, so that no saved or exported copy can lose the numbers."""
        assert self.preprocessor
        if formats.resolved(None) != "channels_last":
            raise ValueError(
                "load: the model takes its channels last. Load it under "
                "set_image_data_format('channels_last')."
            )
        self.config.choice("num_channels", 3)
        self.inputs = Input((*self.preprocessor.size, 3), name="pixels")
        scale, offset = self.preprocessor.scale, self.preprocessor.offset
        return layers.Rescaling(scale, offset, name="normalize", dtype="float32")(self.inputs)

    def positions(self, limit: int, padding: int | None = None) -> Flow:
        self.limit = limit
        return Positions(limit, padding, name="positions")(self.inputs)

    def embedding(self, ids: Flow, name: str, rows: int, width: int) -> Flow:
        return self.apply(layers.Embedding(rows, width, name=name, dtype=self.dtype), ids)

    def words(self, name: str, rows: int, width: int) -> Flow:
        self._words = TiedEmbedding(rows, width, name=name, dtype=self.dtype)
        return self.apply(self._words, self.inputs)

    def word_logits(self, x: Flow, name: str, is_tied: bool = True) -> Flow:
        if not self.config.flag("tie_word_embeddings", is_tied):
            return self.dense(x, name, self._words.input_dim, bias=False, is_in_body=False)
        self.twins[f"{name}.weight"] = f"{self._words.name}.weight"
        return self._words(x, reverse=True)

    def dense(self, x: Flow, name: str, units: int, bias: bool = True, **options: Any) -> Flow:
        layer = layers.Dense(units, use_bias=bias, name=name, dtype=self.dtype)
        return self.apply(layer, x, **{"axes": (1, 0), **options})

    def head_dense(
        self, x: Flow, name: str, units: int, activation: str | None = None, **options: Any
    ) -> Flow:
        """A head is small and is always trained, so it stays in float32."""
        self.head.append(name)
        bias = options.pop("bias", True)
        layer = layers.Dense(units, activation, bias, name=name, dtype="float32")
        return self.apply(layer, x, **{"axes": (1, 0), "is_in_body": False, **options})

    def conv(self, x: Flow, name: str, filters: int, size: int, **options: Any) -> Flow:
        layer = layers.Conv2D(filters, size, name=name, dtype=self.dtype, **options)
        return self.apply(layer, x, axes=(2, 3, 1, 0))

    def layer_norm(self, x: Flow, name: str, epsilon: float, is_in_body: bool = True) -> Flow:
        layer = layers.LayerNormalization(epsilon=epsilon, name=name, dtype=self.dtype)
        return self.apply(layer, x, is_in_body=is_in_body)

    def attention(self, name: str, head_size: int, **options: Any) -> SelfAttention:
        return SelfAttention(head_size, name=name, dtype=self.dtype, **options)

    def head_size(self, width: int, heads_field: str, default: int) -> int:
        heads = self.config.count(heads_field, default)
        if width % heads:
            raise ValueError(
                f"{self.config.where}: expected {heads_field} to divide {width}, got {heads}."
            )
        return width // heads

    def activation(self, name: str, default: str) -> Callable[[Flow], Flow]:
        others = (each for each in _ACTIVATIONS if each != default)
        kind = self.config.choice(name, default, *others)
        if kind.startswith("gelu"):
            return lambda x: ops.gelu(x, approximate=kind in _TANH_GELUS)
        return getattr(ops, kind)

    def dropout(self, x: Flow, name: str, rate: float) -> Flow:
        return layers.Dropout(rate, name=name, dtype=self.dtype)(x) if rate else x

    def add(self, name: str, *terms: Flow) -> Flow:
        return layers.Add(name=name, dtype=self.dtype)(list(terms))

    def features(self, x: Flow) -> Flow:
        """Names the end of the body."""
        return layers.Identity(name="features", dtype=self.dtype)(x)


@dataclass(frozen=True)
class Family:
    build: Callable[[Builder], Flow]
    classes: dict[str, str]  # transformers' for each task
    prefix: str = ""  # of the body's keys, when there is a head
    head_keys: tuple[str, ...] = ()  # how those of any of its heads start
    takes_images: bool = False


def classes_named(stem: str, **endings: str) -> dict[str, str]:
    return {task: stem + ending for task, ending in dict(features="Model", **endings).items()}
