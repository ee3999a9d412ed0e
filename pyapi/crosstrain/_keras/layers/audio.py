"""Spectrograms of sound."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import EPSILON
from crosstrain._graph.composed.convolution import conv
from crosstrain._graph.composed.signals import stft
from crosstrain._graph.composed.trigonometry import arctan2
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, initializers
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers.spatial import _Spatial

_MODES = "log", "magnitude", "psd", "real", "imag", "angle", "stft"


class MelSpectrogram(Layer):
    """The power in bands of equal pitch: ([batch,] samples) to ([batch,] num_mel_bins, frames).

    Args:
        fft_length: the length of each frame's Fourier transform.
        sequence_stride: the samples from one frame to the next.
        sequence_length: that of the `window`, "hann" or "hamming". By default, `fft_length`.
        sampling_rate: in hertz, as are `min_freq` and `max_freq`, which is by default half of it.
        power_to_db: whether to give decibels above `ref_power`, of at least `min_power`.
        top_db: how far below the loudest value of the whole batch the decibels may go.
        mag_exp: the power of the magnitudes that is summed in each band.
    """

    def __init__(
        self,
        fft_length: int = 2048,
        sequence_stride: int = 512,
        sequence_length: int | None = None,
        window: Any = "hann",
        sampling_rate: float = 16000,
        num_mel_bins: int = 128,
        min_freq: float = 20.0,
        max_freq: float | None = None,
        power_to_db: bool = True,
        top_db: float = 80.0,
        mag_exp: float = 2.0,
        min_power: float = 1e-10,
        ref_power: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.autocast = False  # 16 bits cannot hold the range of sound
        self.sequence_length = checks.count(self, "sequence_length", sequence_length or fft_length)
        self.fft_length = checks.count(self, "fft_length", fft_length, self.sequence_length)
        self.sequence_stride = checks.count(self, "sequence_stride", sequence_stride)
        self.sampling_rate = checks.positive(self, "sampling_rate", sampling_rate)
        self.num_mel_bins = checks.count(self, "num_mel_bins", num_mel_bins)
        self.max_freq = checks.positive(self, "max_freq", max_freq or sampling_rate // 2)
        self.min_freq = checks.number(self, "min_freq", min_freq, 0, self.max_freq)
        self.min_power = checks.positive(self, "min_power", min_power)
        self.window, self.power_to_db, self.top_db = window, power_to_db, top_db
        self.mag_exp, self.ref_power = mag_exp, ref_power

    def call(self, inputs: Tensor) -> Tensor:
        frames = self.sequence_length, self.sequence_stride, self.fft_length
        real, imaginary = stft(ops.cast(inputs, "float32"), *frames, self.window)
        y = (real * real + imaginary * imaginary) ** (self.mag_exp / 2) @ self._bands()
        if self.power_to_db:
            reference = max(abs(self.ref_power), self.min_power)
            y = 10.0 * ops.log10(ops.maximum(y, self.min_power)) - 10 * math.log10(reference)
            y = ops.maximum(y, ops.max(y) - self.top_db)
        return ops.swapaxes(y, -1, -2)

    def _bands(self) -> NDArray[Any]:
        """(frequencies, bands): triangles on HTK's mel scale, each up to the next one's peak."""
        pitches = np.log1p(np.linspace(0, self.sampling_rate / 2, self.fft_length // 2 + 1) / 700)
        low, high = np.log1p(np.array([self.min_freq, self.max_freq]) / 700)
        places = (pitches[:, None] - low) / (high - low) * (self.num_mel_bins + 1)
        return np.maximum(1 - abs(places - np.arange(1, self.num_mel_bins + 1)), 0)


class STFTSpectrogram(_Spatial):
    """A short-time Fourier transform, as convolutions whose kernels can train.

    (batch, samples, channels) becomes (batch, frames, channels · frequencies), or with
    `expand_dims`, the image (batch, frames, frequencies, channels).

    Args:
        mode: "log" of the "magnitude", "psd", "real", "imag", "angle", or "stft" for both parts.
        frame_length: the samples in a frame.
        frame_step: the samples from one frame to the next, by default half of that.
        fft_length: by default the next power of two. It gives fft_length // 2 + 1 frequencies.
        window: with `periodic` and `scaling`, as for `initializers.STFT`.
        padding: "valid" or "same".
    """

    rank = 1

    def __init__(
        self,
        mode: str = "log",
        frame_length: int = 256,
        frame_step: int | None = None,
        fft_length: int | None = None,
        window: Any = "hann",
        periodic: bool = False,
        scaling: str | None = "density",
        padding: str = "valid",
        expand_dims: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode = checks.choice(self, "mode", mode, _MODES)
        self.frame_length = length = checks.count(self, "frame_length", frame_length, 2)
        step = length // 2 if frame_step is None else frame_step
        self.frame_step = checks.count(self, "frame_step", step)
        checks.number(self, "frame_step", step, 1, length)
        size = 1 << (length - 1).bit_length() if fft_length is None else fft_length
        self.fft_length = checks.count(self, "fft_length", size, length)
        self.padding = checks.choice(self, "padding", padding, ("valid", "same"))
        self.window, self.periodic, self.scaling = window, periodic, scaling
        self.expand_dims = expand_dims
        self._set_format(data_format)
        sides = [mode] if mode in ("real", "imag") else ["real", "imag"]
        self._sides = {side: initializers.STFT(side, window, scaling, periodic) for side in sides}

    def build(self, input_shape: Any) -> None:
        shape = self.frame_length, 1, self.fft_length // 2 + 1
        for side, initializer in self._sides.items():
            name = f"{side}_kernel"
            setattr(self, name, self.add_weight(shape, initializer, name=name))

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.swapaxes(self._to_last(inputs), 1, 2)
        batch, channels, samples = x.shape
        x = ops.reshape(x, (batch * channels, samples, 1))
        kernels = (getattr(self, f"{side}_kernel") for side in self._sides)
        y = self._measure(
            [conv(x, k, self.frame_step, self.padding, "channels_last") for k in kernels]
        )
        y = ops.reshape(y, (batch, channels, *y.shape[1:]))
        if self.expand_dims:
            return self._from_last(ops.moveaxis(y, 1, -1))
        shape = batch, y.shape[2], channels * y.shape[3]
        return self._from_last(ops.reshape(ops.swapaxes(y, 1, 2), shape))

    def _measure(self, parts: list[Tensor]) -> Tensor:
        if self.mode in ("real", "imag", "stft"):
            return ops.concatenate(parts, -1)
        real, imaginary = (ops.cast(part, "float32") for part in parts)
        if self.mode == "angle":
            return arctan2(imaginary, real)
        power = real * real + imaginary * imaginary
        if self.mode == "psd":  # each frequency between the ends also stands for its negative
            return power * np.pad(np.full(power.shape[-1] - 2, 2.0), 1, constant_values=1)
        magnitude = ops.sqrt(ops.maximum(power, EPSILON))
        return magnitude if self.mode == "magnitude" else ops.log(magnitude)
