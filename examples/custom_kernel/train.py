"""Fits a wave with the Snake kernels, and checks them against the same formula in built-in ops."""

import numpy as np
from snake import Snake

import crosstrain as keras


class SnakeFromOps(Snake):
    def call(self, inputs):
        return inputs + keras.ops.sin(self.frequency * inputs) ** 2 / self.frequency


def trained(activation: type[Snake]) -> tuple[list[float], list[np.ndarray]]:
    x = np.linspace(-2, 2, 400, dtype=np.float32)[:, None]
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [keras.Input((1,)), keras.layers.Dense(24), activation(), keras.layers.Dense(1)]
    )
    model.compile(keras.optimizers.Adam(0.03), "mse")
    history = model.fit(x, np.sin(3 * x), batch_size=150, epochs=40, verbose=0)
    return history.history["loss"], model.get_weights()


if __name__ == "__main__":
    losses, weights = trained(Snake)
    _, expected = trained(SnakeFromOps)
    difference = max(np.abs(a - b).max() for a, b in zip(weights, expected, strict=True))
    print(
        f"{keras.backend.backend()}: the loss fell from {losses[0]:.3f} to {losses[-1]:.4f}, and "
        f"the weights are within {difference:.1e} of those from built-in ops."
    )
    if not (difference < 1e-3 and losses[-1] < losses[0] / 10):
        raise SystemExit("That is not good enough.")
