"""What each network is trained on, and how."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CLASSES = 10
VOCABULARY = 2000


class Job(NamedTuple):
    sample: tuple[int, ...]
    batch: int
    steps: int  # in one timed pass
    optimizer: str  # sgd, momentum or adam
    rate: float
    reads_tokens: bool = False
    regresses: bool = False  # mean squared error, in place of cross-entropy
    epochs: int = 1  # in one call of `fit`

    def data(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Noise that leans towards its class, so that a falling loss shows real training."""
        random = np.random.default_rng(1)
        y = random.integers(CLASSES, size=self.batch * self.steps, dtype=np.int32)
        if self.reads_tokens:
            x = random.integers(VOCABULARY, size=(len(y), *self.sample), dtype=np.int32)
            x[:, 1::4] = y[:, None]
            return x, y
        x = random.standard_normal((len(y), *self.sample), np.float32)
        leanings = random.normal(0, 0.3, (CLASSES, *[1] * (len(self.sample) - 1), self.sample[-1]))
        for start in range(0, len(y), self.batch):  # in pieces, to keep the peak of memory low
            x[start : start + self.batch] += leanings[y[start : start + self.batch]]
        return x, np.eye(CLASSES, dtype=np.float32)[y] if self.regresses else y


JOBS = {
    "two_layer": Job((1024,), 64, 500, "sgd", 0.01, regresses=True),
    "mnist_mlp": Job((28, 28), 32, 1875, "adam", 0.001),
    "wide_mlp": Job((1024,), 512, 15, "adam", 0.001),
    "lenet": Job((28, 28, 1), 64, 100, "momentum", 0.01),
    "cifar10_quick": Job((32, 32, 3), 100, 15, "momentum", 0.01),
    "resnet8": Job((32, 32, 3), 128, 8, "momentum", 0.05),
    "lstm": Job((80,), 64, 20, "adam", 0.001, reads_tokens=True),
    "transformer": Job((64,), 32, 20, "adam", 0.001, reads_tokens=True),
}
# The hidden widths and the dropout rate of the networks that are only dense layers.
DENSE = {"two_layer": ([100], 0.0), "mnist_mlp": ([128], 0.2), "wide_mlp": ([2048, 2048], 0.0)}
