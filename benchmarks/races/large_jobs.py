"""What each of the large networks is trained on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

STEPS = 2  # in an epoch
RATE = 3e-4  # of AdamW
HEAD_SIZE = 64
TRANSFORMER_BLOCKS = 12


class Stage(NamedTuple):
    """Blocks of one width, of which the first may halve the image."""

    width: int
    blocks: int
    stride: int
    expansion: int = 1

    @property
    def strides(self) -> list[int]:
        return [self.stride] + [1] * (self.blocks - 1)


RESNET_18 = [Stage(64, 2, 1), Stage(128, 2, 2), Stage(256, 2, 2), Stage(512, 2, 2)]
RESNET_50 = [Stage(64, 3, 1, 4), Stage(128, 4, 2, 4), Stage(256, 6, 2, 4), Stage(512, 3, 2, 4)]
MOBILENET_V2 = [
    Stage(16, 1, 1),
    *(Stage(24, 2, 2, 6), Stage(32, 3, 2, 6), Stage(64, 4, 2, 6)),
    *(Stage(96, 3, 1, 6), Stage(160, 3, 2, 6), Stage(320, 1, 1, 6)),
]


class Job(NamedTuple):
    sample: tuple[int, ...]  # an image, or a number of tokens
    classes: int
    gpu_batch: int
    cpu_batch: int

    @property
    def reads_tokens(self) -> bool:
        return len(self.sample) == 1

    def data(self, batch: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """So few samples that the loss falls as they are memorised."""
        random, shape = np.random.default_rng(1), (batch * STEPS, *self.sample)
        if self.reads_tokens:
            tokens = random.integers(self.classes, size=shape, dtype=np.int32)
            return tokens, np.roll(tokens, -1, 1)
        return random.standard_normal(shape, np.float32), random.integers(
            10, size=shape[0], dtype=np.int32
        )


JOBS = {
    "resnet18": Job((32, 32, 3), 10, 512, 32),
    "resnet50": Job((224, 224, 3), 1000, 64, 4),
    "mobilenet": Job((224, 224, 3), 1000, 64, 8),
    "vit": Job((224, 224, 3), 1000, 64, 4),
    "gpt2": Job((1024,), 50257, 8, 1),
    "char_lstm": Job((256,), 96, 64, 16),
}
