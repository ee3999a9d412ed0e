"""How an oracle sees a kernel's arguments."""

import numpy as np


class Memory(np.ndarray):
    """An array's content with floats widened, and the element that the pointer is at."""

    @classmethod
    def of(cls, array):
        dtype = np.float64 if "float" in array.dtype else array.values.dtype
        with np.errstate(invalid="ignore"):
            memory = array.values.astype(dtype).view(cls)
        memory.start = array.start
        return memory

    def positions(self, shape, strides):
        return self.start + np.tensordot(strides, np.indices(shape), 1)


class Struct:
    """Fields as attributes. One that was left out is None; a float is the float32 that was sent."""

    def __init__(self, fields):
        self.fields = fields

    def __getattr__(self, name):
        return self._wrap(self.fields.get(name))

    def _wrap(self, value):
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        if isinstance(value, float):
            return float(np.float32(value))
        return Struct(value) if isinstance(value, dict) else value
