"""Turns an opened image file into upright pixels from 0 to 255, or says why it would be lost.

Pillow's own conversion clips deeper pixels to a byte. Here the scale follows from the pixel's type,
never from one image's values, so that the images of a data set stay comparable.
"""

import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

_FEWEST_LEVELS = 8  # that a deeper image must keep as bytes, unless it had fewer
_SIXTEEN_BITS = re.compile(";16[BLN]")  # in Pillow's names for layouts
# By EXIF's orientation. ImageOps.exif_transpose rewrites the other tags, and fails on odd ones.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def converted(image: Image.Image, mode: str, *, fractions: bool = False) -> Image.Image:
    """In the mode L, RGB or RGBA. With `fractions`, a deep gray image takes the mode F instead."""
    result = _in_mode(image, mode, fractions)
    if "exif" not in image.info:  # as in a TIFF, which Pillow turns itself
        return result
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, struct.error):  # damaged tags, which viewers pass over too
        return result
    result.info.pop("exif", None)  # or the picture could be turned twice
    return result if turn is None else result.transpose(turn)


def _in_mode(image: Image.Image, mode: str, fractions: bool) -> Image.Image:
    tags = getattr(image, "tag_v2", {})  # of a TIFF
    is_signed = bool(tags) and 2 in tags.get(ExifTags.Base.SampleFormat, ())
    is_deep = is_signed or image.mode.startswith(("I", "F"))
    # Pillow reads only the high byte of 16-bit colour, and says so only before it loads.
    tiles = getattr(image, "tile", None)
    is_halved = tiles and _SIXTEEN_BITS.search(str(tiles[0][3]))
    if is_deep:
        values = np.asarray(image)
        if is_signed and image.mode == "L":
            values = values.view(np.int8)
        levels = _levels(image, values, tags)
        if fractions:
            return Image.fromarray(levels)
        image = Image.fromarray(_bytes(levels))
    elif is_halved and np.asarray(image)[..., :3].max() < _FEWEST_LEVELS:
        raise ValueError("its 16-bit colours are so low that bytes would show it as black")
    elif image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    if image.mode in ("LA", "RGBA") and mode != "RGBA":
        extrema: Any = image.getextrema()
        *colours, alpha = (low != high for low, high in extrema)
        if alpha and not any(colours):
            raise ValueError(f"its picture is all in its alpha channel, which {mode} leaves out")
    return image.convert(mode)


def _levels(image: Image.Image, values: NDArray[Any], tags: Any) -> NDArray[np.float32]:
    """Unsigned 12 and 16 bits are scaled. Other types have no set white, and are not."""
    low, high = values.min(), values.max()
    # Pillow widens the 16 bits of a PGM to 32, and before version 10.3, those of a PNG.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
        kind, white, least = f"{bits}-bit", 2**bits - 1, 2 ** (bits - 8)
    elif image.mode == "F":
        kind, white, least = "float", 255, 2
    else:
        kind, white, least = "integer", 255, 0
    if not (low >= 0 and high <= white) or 0 < high < least:
        raise ValueError(
            f"expected {kind} pixels from 0 for black to {white} for white, got {low:g} to {high:g}"
        )
    # Pillow turns "white is zero" round only for bytes.
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        values = white - values
    return (values / (white / 255)).astype(np.float32)


def _bytes(levels: NDArray[np.float32]) -> NDArray[np.uint8]:
    rounded = levels.round().astype(np.uint8)
    if np.ptp(rounded) < _FEWEST_LEVELS:
        had, kept = len(np.unique(levels)), len(np.unique(rounded))
        if kept < had:
            raise ValueError(f"bytes would keep only {kept} of its {had} shades")
    return rounded
