"""The networks in Keras's API, for crosstrain and for Keras itself."""

import importlib
from collections.abc import Callable
from typing import Any

from races.jobs import CLASSES, DENSE, VOCABULARY, Job


def dense(layers: Any, x: Any, widths: list[int], dropout: float) -> Any:
    x = layers.Flatten()(x)
    for width in widths:
        x = layers.Dense(width, "relu")(x)
    return layers.Dropout(dropout)(x) if dropout else x


def lenet(layers: Any, x: Any) -> Any:
    for filters in (20, 50):
        x = layers.MaxPooling2D(2)(layers.Conv2D(filters, 5)(x))
    return dense(layers, x, [500], 0)


def cifar10_quick(layers: Any, x: Any) -> Any:
    x = layers.Conv2D(32, 5, padding="same")(x)
    x = layers.ReLU()(layers.MaxPooling2D(3, 2, "same")(x))
    for filters in (32, 64):
        x = layers.Conv2D(filters, 5, padding="same", activation="relu")(x)
        x = layers.AveragePooling2D(3, 2, "same")(x)
    return layers.Dense(64)(layers.Flatten()(x))


def resnet8(layers: Any, x: Any) -> Any:
    def normed(x: Any, filters: int, size: int, stride: int) -> Any:
        return layers.BatchNormalization()(layers.Conv2D(filters, size, stride, "same")(x))

    x = layers.ReLU()(normed(x, 16, 3, 1))
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        body = normed(layers.ReLU()(normed(x, filters, 3, stride)), filters, 3, 1)
        x = layers.ReLU()(body + (normed(x, filters, 1, stride) if stride > 1 else x))
    return layers.GlobalAveragePooling2D()(x)


def lstm(layers: Any, x: Any) -> Any:
    return layers.LSTM(128)(layers.Embedding(VOCABULARY, 64)(x))


def transformer(layers: Any, x: Any) -> Any:
    x = layers.Embedding(VOCABULARY, 128)(x)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(256, "relu")(x)))
    return layers.GlobalAveragePooling1D()(x)


def compiled_model(name: str, job: Job, library: str = "crosstrain") -> Any:
    keras = importlib.import_module(library)
    x = keras.Input(job.sample, dtype="int32" if job.reads_tokens else "float32")
    features = (
        dense(keras.layers, x, *DENSE[name]) if name in DENSE else globals()[name](keras.layers, x)
    )
    model = keras.Model(x, keras.layers.Dense(CLASSES)(features))
    optimizer = keras.optimizers.SGD(job.rate, momentum=0.9 * (job.optimizer == "momentum"))
    model.compile(
        keras.optimizers.Adam(job.rate) if job.optimizer == "adam" else optimizer,
        "mse" if job.regresses else keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        steps_per_execution=min(job.steps, 125),
    )
    return model


def trainer(name: str, job: Job, library: str) -> Callable[[], float]:
    model, (x, y) = compiled_model(name, job, library), job.data()
    return lambda: model.fit(x, y, job.batch, job.epochs, verbose=0).history["loss"][0]
