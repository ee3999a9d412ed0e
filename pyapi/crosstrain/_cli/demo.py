"""Train a small convolutional network on handwritten digits that ship with crosstrain."""

import argparse
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import crosstrain as keras
from crosstrain.datasets import _digits

_SHOWN_DIGITS = 6
_SHADES = np.array(list(" .+#@"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--epochs", type=int, default=10, help="passes over the data (default: 10)")
    parser.add_argument(
        "--samples", type=int, help="use at most this many digits, as a slow simulator needs"
    )


def run(arguments: argparse.Namespace) -> int:
    for name in ("epochs", "samples"):
        if (value := getattr(arguments, name)) is not None and value < 1:
            raise ValueError(f"--{name}: expected 1 or more, got {value}.")
    (x_train, y_train), (x_test, y_test) = (
        (images[: arguments.samples, ..., None] / np.float32(255), labels[: arguments.samples])
        for images, labels in _digits.load_data()
    )
    print(f"Learning to read {len(x_train):,} digits from MNIST (LeCun, Cortes and Burges).\n")

    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(16, 5, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(32, 5, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.3),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    start = time.perf_counter()
    model.fit(x_train, y_train, batch_size=32, epochs=arguments.epochs)
    seconds = time.perf_counter() - start

    guesses = np.argmax(model.predict(x_test, verbose=0), axis=1)
    print(f"\n{_draw(x_test[:_SHOWN_DIGITS], guesses[:_SHOWN_DIGITS])}\n")
    speed = len(x_train) * arguments.epochs / seconds
    print(f"Trained in {seconds:.1f} s on {keras.backend.backend()}: {speed:,.0f} images a second.")
    print(f"Held-out accuracy: {np.mean(guesses == y_test):.1%} of {len(y_test):,} unseen digits.")
    return 0


def _draw(images: NDArray[Any], guesses: NDArray[Any]) -> str:
    """Side by side, without their margins, in cells three pixels high and two wide."""
    cells = images[:, 3:27, 2:26].reshape(-1, 8, 3, 12, 2).mean(axis=(2, 4))
    shades = _SHADES[np.rint(cells * (len(_SHADES) - 1)).astype(int)]
    rows = [" ".join(map("".join, row)) for row in shades.swapaxes(0, 1)]
    rows.append(" ".join(f"read as {guess}".center(12) for guess in guesses))
    return "\n".join(row.rstrip() for row in rows)
