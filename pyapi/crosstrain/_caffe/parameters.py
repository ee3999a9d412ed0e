"""A layer's blobs: in the kernels' layout on the device, and in Caffe's everywhere else."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe import fillers
from crosstrain._caffe.schema import Message
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._jobs.layouts import Layout


class Parameter:
    """It takes no memory until it is used, and one that is loaded first is never filled."""

    def __init__(
        self, name: str, layout: Layout, spec: Message, filler: Message, seeds: list[int]
    ) -> None:
        self.name = name
        self.layout = layout
        self.spec = spec
        self.size = math.prod(layout.shape)
        self._filler = filler
        self._seeds = seeds
        self._variable: Variable | None = None

    @property
    def variable(self) -> Variable:
        if self._variable is None:
            generator = np.random.default_rng(self._seeds)
            self.write(fillers.fill(self._filler, self.layout.shape, generator))
        assert self._variable is not None
        return self._variable

    def seen_as(self, layout: Layout) -> Tensor:
        """A layer that shares the parameter may need it in another layout."""
        if layout == self.layout:
            return self.variable
        return layout.tensor_in(self.layout.tensor_out(self.variable))

    def read(self) -> NDArray[Any]:
        return self.layout.array_out(self.variable.numpy())

    def write(self, array: NDArray[Any]) -> None:
        inner = self.layout.array_in(array)
        if self._variable is None:
            self._variable = Variable(inner, "float32", name=self.name)
        else:
            self._variable.assign(inner)
