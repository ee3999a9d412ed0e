"""resume_elsewhere.py FOLDER: continues the model there for an epoch, or starts it.

Run on two systems in turn, it shows that each resumes the other's files: every time, the result
must be that of a run which never stopped. The systems' compilers may round differently.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import crosstrain as keras

X = np.random.default_rng(0).normal(size=(64, 6, 6, 2)).astype(np.float32)
STEPS = 4


def fresh() -> Any:
    keras.utils.set_random_seed(0)
    layers = keras.layers
    stack = [layers.Conv2D(4, 3, activation="tanh"), layers.Dropout(0.2), layers.Flatten()]
    model = keras.Sequential([keras.Input(X.shape[1:]), *stack, layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return model


def train(model: Any, epochs: int) -> None:
    model.fit(X, X.sum((1, 2, 3)), len(X) // STEPS, epochs, shuffle=False, verbose=0)


def main() -> None:
    path = Path(sys.argv[1], "модель.crosstrain")
    model = keras.models.load_model(path) if path.exists() else fresh()
    train(model, 1)
    model.save(path)
    epochs = int(model.optimizer.iterations.numpy()) // STEPS
    train(unbroken := fresh(), epochs)
    for ours, theirs in zip(model.get_weights(), unbroken.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    print(f"After epoch {epochs}, on {sys.platform}, the weights are those of an unbroken run.")


if __name__ == "__main__":
    main()
