"""Sequences of several lengths."""

from crosstrain._keras.data.encoding import pad_sequences

__all__ = ["pad_sequences"]
