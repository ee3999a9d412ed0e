"""Arrays that pycaffe's users read and write freely, kept in step with the device."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.variable import Variable
from crosstrain._jobs.layouts import Layout


class Mirror:
    """Nothing is copied unless somebody asks for the array, or still holds it or a view of it."""

    def __init__(self, layout: Layout, make: Callable[[], Variable]) -> None:
        self.layout = layout
        self._make = make
        self._variable: Variable | None = None
        self._lent: Callable[[], NDArray[Any] | None] = lambda: None
        self._unsent: NDArray[Any] | None = None  # keeps the array alive until its next push

    @staticmethod
    def filled(layout: Layout, value: float = 0.0) -> "Mirror":
        return Mirror(layout, lambda: Variable(np.full(layout.inner_shape, value, np.float32)))

    @property
    def variable(self) -> Variable:
        if self._variable is None:
            self._variable = self._make()
        return self._variable

    @property
    def array(self) -> NDArray[Any]:
        array = self._lent()
        if array is None:
            # It owns its memory, so that each view of it keeps this very object alive.
            array = self.layout.array_out(self.variable.numpy()).copy()
            self._lent = weakref.ref(array)
        self._unsent = array
        return array

    def push(self) -> None:
        """Before the device reads."""
        array = self._lent()
        if array is not None:
            self.variable.assign(self.layout.array_in(array))
            self._unsent, array = None, None
            # A holder may write again and let go, so the array stays for as long as it is held.
            self._unsent = self._lent()

    def pull(self) -> None:
        """After the device wrote."""
        if (array := self._lent()) is not None:
            array[...] = self.layout.array_out(self.variable.numpy())
