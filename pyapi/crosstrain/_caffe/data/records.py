"""What every kind of data file offers."""

import functools
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from crosstrain._jobs.text import JobError

Record = tuple[NDArray[Any], ...]  # one array for each top; an image is (height, width, channels)
_Item = TypeVar("_Item")
_BYTES_WORTH_A_THREAD = 1 << 13


class Records:
    path: str
    count: int

    def read(self, indices: Sequence[int]) -> list[Record]:
        raise NotImplementedError

    def shuffled(self, generator: np.random.Generator) -> NDArray[np.int64]:
        return generator.permutation(self.count)

    def name_of(self, index: int) -> str:
        return f"{self.path}: record {index}"


def decode_image(
    content: bytes, where: str, channels: int | None, size: tuple[int, int] | None = None
) -> NDArray[np.uint8]:
    """In BGR order, or gray. Without `channels`, a gray file stays gray."""
    try:
        # Pillow would hand PostScript to another program, so the formats are named.
        formats = "JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF"
        image: Image.Image = Image.open(io.BytesIO(content), formats=formats)
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        is_gray = channels == 1 or (channels is None and image.mode in ("1", "L"))
        if image.mode == "P":
            image = image.convert("RGBA")
        image = image.convert("L" if is_gray else "RGB")
        if size and size != (image.height, image.width):
            # Unlike Pillow's resize, this samples as OpenCV does, without smoothing first.
            matrix = image.width / size[1], 0, 0, 0, image.height / size[0], 0
            image = image.transform(
                size[::-1], Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
            )
        pixels = np.asarray(image)
    except Exception as error:  # a damaged image can raise nearly anything
        reason = "no known format" if isinstance(error, UnidentifiedImageError) else error
        raise JobError(f"{where}: expected an image ({reason}).") from None
    return pixels[..., None] if is_gray else pixels[..., ::-1]


def decode_all(
    decode: Callable[[_Item], Record], items: Sequence[_Item], bytes_each: int
) -> list[Record]:
    """Large images are decoded side by side."""
    if bytes_each < _BYTES_WORTH_A_THREAD or len(items) < 2:
        return list(map(decode, items))
    return list(_decoders(os.getpid()).map(decode, items))


@functools.cache
def _decoders(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "crosstrain-decode")
