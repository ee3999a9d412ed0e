"""Images as files and as arrays."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain._keras.absent import explaining as _explaining
from crosstrain._keras.data.images import (
    array_to_img,
    img_to_array,
    load_img,
    save_img,
    smart_resize,
)

__all__ = ["array_to_img", "img_to_array", "load_img", "save_img", "smart_resize"]

if not _TYPE_CHECKING:  # which would let any name pass
    __getattr__ = _explaining(__name__, "docs/data.md lists what it has.")
