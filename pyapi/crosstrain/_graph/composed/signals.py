"""Window functions, frames and spectrograms of signals, which run along the last axis."""

from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import divide_no_nan
from crosstrain._graph.composed.arranging import with_axes
from crosstrain._graph.composed.arrays import pad
from crosstrain._graph.composed.convolution import conv
from crosstrain._graph.composed.fourier import Pair, as_pair, fitted, irfft, rfft
from crosstrain._graph.composed.windows import folded, padded_along, per_axis, unfolded
from crosstrain._graph.dtypes import promote
from crosstrain._graph.extents import are_known, larger, smaller
from crosstrain._graph.operators import public
from crosstrain._graph.ops import Window
from crosstrain._graph.ops.views import Unsized
from crosstrain._graph.tensor import Tensor


@public()
def bartlett(x: Any) -> Tensor:
    """The triangular window of x points."""
    return ops.as_tensor(np.bartlett(int(x)))


@public()
def blackman(x: Any) -> Tensor:
    """Blackman's symmetric window of x points."""
    return ops.as_tensor(np.blackman(int(x)))


@public()
def hamming(x: Any) -> Tensor:
    """Hamming's symmetric window of x points."""
    return ops.as_tensor(np.hamming(int(x)))


@public()
def hanning(x: Any) -> Tensor:
    """Hann's symmetric window of x points."""
    return ops.as_tensor(np.hanning(int(x)))


@public()
def kaiser(x: Any, beta: float) -> Tensor:
    """Kaiser's window of x points, which a greater `beta` makes narrower."""
    return ops.as_tensor(np.kaiser(int(x), float(beta)))


@public()
def correlate(x1: Any, x2: Any, mode: str = "valid") -> Tensor:
    """The cross-correlation of two vectors: its "valid" part, the "same" length, or in "full"."""
    a, b = ops.as_float(x1), ops.as_float(x2)
    if a.ndim != 1 or b.ndim != 1 or mode not in ("valid", "same", "full"):
        raise ValueError(
            "correlate: expected two vectors and the mode 'valid', 'same' or 'full', got "
            f"{a.shape}, {b.shape} and {mode!r}."
        )
    longer, shorter = larger(a.size, b.size), smaller(a.size, b.size)
    margins = {"valid": (0, 0), "same": (shorter // 2, (shorter - 1) // 2)}
    before, after = margins.get(mode, (shorter - 1, shorter - 1))
    if not are_known([a.size, b.size]):
        return ops.cast(
            Unsized((longer - shorter + 1 + before + after,))(a), promote(a.dtype, b.dtype)
        )
    if a.size < b.size:
        return correlate(b, a, mode)[::-1]
    x = padded_along(a, 0, before, after)[None, :, None]
    return conv(x, b[:, None, None], data_format="channels_last")[0, :, 0]


@public()
def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Tensor:
    """(..., frames, sequence_length): the frames that start every `sequence_stride` samples."""
    x = with_axes("extract_sequences", x, 1)
    per_axis(sequence_length, 1, "sequence_length")
    per_axis(sequence_stride, 1, "sequence_stride")
    return unfolded(x, -1, ops.slide(x.shape[-1], sequence_length, sequence_stride, "valid"))


def _taper(window: Any, length: int, fft_length: int) -> Tensor:
    """In the middle of a frame of `fft_length`."""
    if fft_length < length:
        raise ValueError(f"expected an fft_length of at least {length}, got {fft_length}.")
    if window is None:
        return ops.full((fft_length,), 1.0)
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(f"expected the window 'hann' or 'hamming', or values, got {window!r}.")
        window = (hanning if window == "hann" else hamming)(length + 1)[:-1] if length > 1 else [1]
    values, margin = ops.as_float(window), fft_length - length
    if values.shape != (length,):
        raise ValueError(f"expected a window of shape ({length},), got {values.shape}.")
    return padded_along(values, 0, margin // 2, margin - margin // 2)


@public()
def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Pair:
    """The short-time Fourier transform, as two parts of shape (..., frames, fft_length // 2 + 1).

    `window` is "hann", "hamming", None or its values. With `center`, the signal is reflected at
    its ends, so that frame t is centred on sample t · sequence_stride.
    """
    x, taper = with_axes("stft", ops.as_float(x), 1), _taper(window, sequence_length, fft_length)
    if center:
        x = pad(x, [(0, 0)] * (x.ndim - 1) + [(fft_length // 2,) * 2], "reflect")
    return rfft(extract_sequences(x, fft_length, sequence_stride) * taper)


@public()
def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Tensor:
    """The signal whose `stft` with these arguments is x, cut or padded to `length`."""
    per_axis(sequence_stride, 1, "sequence_stride")
    taper = _taper(window, sequence_length, fft_length)
    frames = irfft(as_pair("istft", x, 2), fft_length) * taper
    count, margin = frames.shape[-2], fft_length // 2 if center else 0
    total = fft_length + (count - 1) * sequence_stride
    overlap = Window(total, count, fft_length, sequence_stride)
    weights = folded(ops.broadcast_to(taper * taper, (count, fft_length)), 0, overlap)
    y = divide_no_nan(folded(frames, frames.ndim - 2, overlap), weights)
    return fitted(y[..., margin:], total - 2 * margin if length is None else length)
