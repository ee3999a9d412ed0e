"""The large networks in crosstrain."""

from collections.abc import Callable
from typing import Any

import crosstrain as keras
from crosstrain import layers, ops
from races import large_jobs as jobs

SMALL_WEIGHTS = keras.initializers.RandomNormal(stddev=0.02)


def unit(x: Any, convolution: Any, activation: str | None = "relu") -> Any:
    x = layers.BatchNormalization()(convolution(x))
    return layers.Activation(activation)(x) if activation else x


def conv(filters: int, size: int, stride: int = 1) -> Any:
    return layers.Conv2D(filters, size, stride, "same", use_bias=False)


def resnet(x: Any, stages: list[jobs.Stage]) -> Any:
    for stage in stages:
        width, outputs = stage.width, stage.width * stage.expansion
        for stride in stage.strides:
            if stage.expansion == 1:
                y = unit(unit(x, conv(width, 3, stride)), conv(width, 3), None)
            else:
                y = unit(
                    unit(unit(x, conv(width, 1)), conv(width, 3, stride)), conv(outputs, 1), None
                )
            x = ops.relu(y + (x if x.shape == y.shape else unit(x, conv(outputs, 1, stride), None)))
    return layers.GlobalAveragePooling2D()(x)


def resnet18(x: Any) -> Any:
    return resnet(unit(x, conv(64, 3)), jobs.RESNET_18)


def resnet50(x: Any) -> Any:
    return resnet(layers.MaxPooling2D(3, 2, "same")(unit(x, conv(64, 7, 2))), jobs.RESNET_50)


def mobilenet(x: Any) -> Any:
    x = unit(x, conv(32, 3, 2), "relu6")
    for stage in jobs.MOBILENET_V2:
        for stride in stage.strides:
            y = (
                x
                if stage.expansion == 1
                else unit(x, conv(x.shape[3] * stage.expansion, 1), "relu6")
            )
            y = unit(y, layers.DepthwiseConv2D(3, stride, "same", use_bias=False), "relu6")
            y = unit(y, conv(stage.width, 1), None)
            x = y + x if y.shape == x.shape else y
    return layers.GlobalAveragePooling2D()(unit(x, conv(1280, 1), "relu6"))


class LearnedPositions(keras.Layer):
    def build(self, shape: Any) -> None:
        self.positions = self.add_weight(shape[1:], SMALL_WEIGHTS)

    def call(self, x: Any) -> Any:
        return x + self.positions


class Unembedding(keras.Layer):
    def __init__(self, embedding: Any) -> None:
        super().__init__()
        self.embedding = embedding

    def call(self, x: Any) -> Any:
        return x @ ops.transpose(self.embedding.embeddings)


def transformer(x: Any, is_causal: bool) -> Any:
    x, width = LearnedPositions()(x), x.shape[2]
    for _ in range(jobs.TRANSFORMER_BLOCKS):
        attention = layers.MultiHeadAttention(width // jobs.HEAD_SIZE, jobs.HEAD_SIZE)
        normal = layers.LayerNormalization()(x)
        x += attention(normal, normal, use_causal_mask=is_causal)
        hidden = layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x))
        x += layers.Dense(width)(hidden)
    return layers.LayerNormalization()(x)


def vit(x: Any) -> Any:
    patches = layers.Reshape((-1, 384))(layers.Conv2D(384, 16, 16)(x))
    return layers.GlobalAveragePooling1D()(transformer(patches, is_causal=False))


def logits(name: str, x: Any, classes: int) -> Any:
    if name == "gpt2":
        embedding = layers.Embedding(classes, 768, SMALL_WEIGHTS)
        return Unembedding(embedding)(transformer(embedding(x), is_causal=True))
    if name == "char_lstm":
        stack = (layers.LSTM(512, return_sequences=True) for _ in range(2))
        return keras.Sequential([layers.Embedding(classes, 128), *stack, layers.Dense(classes)])(x)
    return layers.Dense(classes)(globals()[name](x))


def trainer(name: str, batch: int, policy: str) -> Callable[[int], float]:
    keras.mixed_precision.set_global_policy(policy)
    job = jobs.JOBS[name]
    inputs = keras.Input(job.sample, dtype="int32" if job.reads_tokens else "float32")
    model = keras.Model(inputs, logits(name, inputs, job.classes))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(jobs.RATE), loss)
    x, y = job.data(batch)
    return lambda epochs: model.fit(x, y, batch, epochs, verbose=0).history["loss"][-1]
