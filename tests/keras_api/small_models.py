"""Models and data that several test files use. Each builder takes the library to build with."""

import numpy as np

import crosstrain


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def labels(count, classes=3):
    return np.random.default_rng(1).integers(0, classes, count)


def classifier(keras=crosstrain, optimizer="adam", **arguments):
    """From 4 numbers to 3 classes."""
    hidden = keras.layers.Dense(5, "tanh", name="hidden")
    model = keras.Sequential(
        [keras.Input((4,)), hidden, keras.layers.Dense(3, "softmax", name="head")]
    )
    arguments = dict(metrics=["accuracy"]) | arguments
    model.compile(optimizer, "sparse_categorical_crossentropy", **arguments)
    return model


def noisy_convnet(seed=3):
    """From 8 x 8 x 2 images to 3 classes, with every kind of state that training changes."""
    crosstrain.utils.set_random_seed(seed)
    layers = crosstrain.layers
    model = crosstrain.Sequential(
        [
            crosstrain.Input((8, 8, 2)),
            layers.Conv2D(4, 3, padding="same", use_bias=False),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Conv2D(5, 2, activation="tanh"),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(3, "softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def assert_same_bits(actual, expected):
    assert [np.asarray(x).tobytes() for x in actual] == [np.asarray(x).tobytes() for x in expected]
