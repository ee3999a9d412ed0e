"""TensorFlow's hashes, so that a model that was trained in Keras finds its buckets again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._extras import required

_CROSS_KEY, _MULTIPLIER = np.uint64(0xDECAFCAFFE), np.uint64(0xC6A4A7935BD1E995)


def salt_of(salt: Any) -> list[int] | None:
    """The two halves of SipHash's key."""
    halves = list(salt) if isinstance(salt, list | tuple) else [salt, salt]
    if salt is None:
        return None
    if len(halves) != 2 or not all(isinstance(half, int | np.integer) for half in halves):
        raise ValueError(f"expected one whole number or two for salt, got {salt!r}.")
    return [int(half) for half in halves]


def hashed(values: NDArray[Any], salt: Sequence[int] | None = None) -> NDArray[np.uint64]:
    """Of each string, or integer in decimal: FarmHash's Fingerprint64, or SipHash-2-4 if salted."""
    texts = [str(value) for value in values.ravel().tolist()]
    if salt is None:
        fingerprint = required("farmhash", "pyfarmhash", "Hashing").fingerprint64
        found = {text: fingerprint(text) for text in set(texts)}
    else:
        siphash = required("siphash24", "siphash24", "Hashing with a salt").siphash24
        key = b"".join((half % 2**64).to_bytes(8, "little") for half in salt)
        found = {
            x: int.from_bytes(siphash(x.encode(), key=key).digest(), "little") for x in {*texts}
        }
    return np.fromiter(map(found.get, texts), np.uint64, len(texts)).reshape(values.shape)


def crossed(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """One hash of the values at each place. An integer is its own fingerprint."""
    total = np.full(columns[0].size, _CROSS_KEY)
    for column in columns:
        own = hashed(column) if column.dtype == object else column.astype(np.uint64)
        total = (
            total ^ _MULTIPLIER ^ _folded(own.ravel() * _MULTIPLIER) * _MULTIPLIER
        ) * _MULTIPLIER
        total = _folded(_folded(total) * _MULTIPLIER)
    return total.reshape(columns[0].shape)


def _folded(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return x ^ (x >> np.uint64(47))
