"""A folder of WAV files, with a subfolder for each class, as a data set."""

import os
import wave
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._extras import required
from crosstrain._keras import checks
from crosstrain._keras.data.folders import FileKind, datasets_from

_WHERE = "audio_dataset_from_directory"


def audio_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    sampling_rate: int | None = None,
    output_sequence_length: int | None = None,
    *,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    verbose: bool = True,
) -> Any:
    """A `data.Dataset` of (sounds, labels) from PCM .wav files of 8 to 32 bits.

    Sounds are (batch, steps, channels), from -1 to 1. They are resampled to `sampling_rate`, by
    SciPy, and then cut or filled with zeros to `output_sequence_length`: by default, to the longest
    in the batch. The other arguments are those of `image_dataset_from_directory`.
    """
    rate, length = (
        None if value is None else checks.count(_WHERE, name, value)
        for name, value in dict(
            sampling_rate=sampling_rate, output_sequence_length=output_sequence_length
        ).items()
    )

    def join(sounds: list[NDArray[Any]]) -> NDArray[Any]:
        if len(channels := {sound.shape[1] for sound in sounds}) > 1:
            raise ValueError(
                f"{_WHERE}: expected one number of channels, got files with {sorted(channels)}. "
                "Convert them all to mono."
            )
        shape = len(sounds), length or max(map(len, sounds)), *channels
        batch = np.zeros(shape, np.float32)
        for row, sound in zip(batch, sounds, strict=True):
            row[: len(sound)] = sound
        return batch

    return datasets_from(
        FileKind(_WHERE, "sounds", (".wav",), lambda path: _sound_of(path, rate)[:length], join),
        directory,
        labels=labels,
        label_mode=label_mode,
        class_names=class_names,
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        validation_split=validation_split,
        subset=subset,
        follow_links=follow_links,
        verbose=verbose,
    )


def _sound_of(path: str, rate: int | None) -> NDArray[np.float32]:
    try:
        with wave.open(path, "rb") as file:
            channels, width, own_rate, steps = file.getparams()[:4]
            content = np.frombuffer(file.readframes(steps), np.uint8)
        if width > 4 or len(content) != steps * channels * width:
            raise wave.Error("it is cut short, or has more than 32 bits")
    except (wave.Error, EOFError) as error:
        raise ValueError(
            f"{path}: cannot be read as a PCM WAV file ({error}). Save it with 16 bits."
        ) from None
    words = np.zeros((steps, channels, 4), np.uint8)
    # Each value fills the high bytes of a word. Only those of one byte lack a sign.
    words[..., 4 - width :] = content.reshape(steps, channels, width) ^ (128 if width == 1 else 0)
    sound = words.view("<i4")[..., 0] / 2**31
    if rate not in (None, own_rate):
        signal = required("scipy.signal", "scipy", "Resampling sound")
        sound = signal.resample_poly(sound, rate, own_rate)
    return sound.astype(np.float32)
