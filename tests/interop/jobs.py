"""Small models and data, for comparing one way of feeding or computing with another."""

import numpy as np

import crosstrain as keras
from crosstrain import custom, ops


def classifier(width=6, middle=None):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((width,))
    hidden = keras.layers.Dense(5)(inputs)
    hidden = middle(hidden) if middle else hidden
    model = keras.Model(inputs, keras.layers.Dense(3, activation="softmax")(hidden))
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "sparse_categorical_crossentropy")
    return model


def samples(rows=20, width=6):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, width)).astype(np.float32), random.integers(3, size=rows)


def trained(model, *data, **arguments):
    """Every loss and weight, in one row."""
    sizes = dict(batch_size=8) if len(data) > 1 else {}
    history = model.fit(*data, **dict(epochs=2, verbose=0, **sizes) | arguments).history
    return np.concatenate([*history.values(), *(w.ravel() for w in model.get_weights())])


def _wave(x):
    return x * np.sin(x)


wave = custom.python_op(_wave, lambda g, y, x: g * (np.sin(x) + x * np.cos(x)), name="wave")


def wave_from_ops(x):
    return x * ops.sin(x)
