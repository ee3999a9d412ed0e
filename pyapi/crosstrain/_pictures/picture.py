"""A figure that can be saved, and that a notebook shows."""

import io
import math
import os
from pathlib import Path
from typing import Any

from crosstrain._extras import required
from crosstrain._files import replacing

FilePath = str | os.PathLike[str]
_FORMATS = "png", "svg", "pdf", "jpg", "jpeg", "webp"
_MOST_PIXELS, _LONGEST_SIDE = 60e6, 30_000


class Picture:
    """`figure` is a Matplotlib figure: change it as you like, then `save` again."""

    def __init__(self, inches: tuple[float, float], dpi: float, **options: Any) -> None:
        width, height = inches
        dpi = min(dpi, _LONGEST_SIDE / max(inches), math.sqrt(_MOST_PIXELS / (width * height)))
        self.figure = required("matplotlib.figure", "matplotlib", "Plotting").Figure(
            inches, dpi, facecolor="white", **options
        )

    def save(self, to_file: FilePath) -> None:
        path = Path(to_file)
        kind = path.suffix[1:].lower()
        if kind not in _FORMATS:
            raise ValueError(f"{path}: expected a name that ends in .{', .'.join(_FORMATS)}.")
        with replacing(path) as file:
            self.figure.savefig(file, format=kind)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        content = io.BytesIO()
        self.figure.savefig(content, format="png")
        return content.getvalue(), {"width": round(self.figure.get_figwidth() * 96)}
