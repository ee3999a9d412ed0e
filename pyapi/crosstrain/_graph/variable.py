"""State that lasts from step to step: weights, moments, counters and totals."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.dtypes import DTYPES, standard_array, standard_dtype
from crosstrain._graph.foreign import host_array, is_on_gpu
from crosstrain._graph.runtime import runtime
from crosstrain._graph.tensor import Snapshot, Tensor, tick
from crosstrain._graph.trace import current_effects, unknown_while_tracing

if TYPE_CHECKING:
    from crosstrain._runtime.device import Buffer, Device

_LEAST_MAPPED_BYTES = 1 << 18

_snapshots: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()


def before_changing(variables: Iterable[Variable]) -> None:
    """The tensors that were made from these variables keep their present values."""
    tick()
    for variable in variables:
        for copy in variable._narrow_copies:
            copy.is_stale = True
        if _snapshots and (snapshot := _snapshots.pop(id(variable), None)) is not None:
            snapshot.settled()


def _kept(array: NDArray[Any]) -> NDArray[Any]:
    """A copy. A large one has pages of its own, since malloc would hold on to them once the value
    has moved to a device."""
    if array.nbytes < _LEAST_MAPPED_BYTES:
        return array.copy()
    pages = mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY)
    copy = np.ndarray(array.shape, array.dtype, pages)
    copy[...] = array
    return copy


class Variable(Tensor):
    """State that ops read as a tensor. Its value lives on the device that used it last."""

    _is_lent = False  # to another library, which may change it unseen
    _narrow_copies: tuple[NarrowCopy, ...] = ()

    def __init__(
        self, value: Any, dtype: Any = None, trainable: bool = True, name: str = "variable"
    ) -> None:
        self.name = name
        self.trainable = trainable
        array = self._converted(value, dtype and standard_dtype(dtype))
        super().__init__(array.shape, array.dtype.name)
        # One repeated number takes no memory until a device needs it.
        is_repeated = array.size > 1 and not any(array.strides)
        self._home: Buffer | NDArray[Any] = (
            np.broadcast_to(array.flat[0], array.shape) if is_repeated else _kept(array)
        )
        self._buffers: dict[Device, Buffer] = {}

    def numpy(self) -> NDArray[Any]:
        if (effects := current_effects()) is None:
            return self._read()
        if effects.is_eager and self.dtype != "float64":
            return ops.as_tensor(self).numpy()
        raise unknown_while_tracing(f"the variable '{self.name}'")

    def _read(self) -> NDArray[Any]:
        if isinstance(self._home, np.ndarray):
            return self._home.copy()
        return self._home.read(self.shape, DTYPES[self.dtype].numpy)

    def _snapshot(self) -> Snapshot:
        snapshot = _snapshots.setdefault(id(self), Snapshot(self))
        if self._is_lent:
            before_changing([self])
        return snapshot

    def _narrow_copy(self, dtype: str) -> NarrowCopy:
        if all(copy.dtype != dtype for copy in self._narrow_copies):
            self._narrow_copies += (NarrowCopy(self, dtype),)
        return next(copy for copy in self._narrow_copies if copy.dtype == dtype)

    def assign(self, value: Any) -> Variable:
        """Set the value now, or inside a trace, each time that the step runs."""
        effects = current_effects()
        if effects is None and self.dtype != "float64" and is_on_gpu(value, self.name):
            before_changing([self])
            runtime().assign(self, value)
        elif effects is None:
            array = self._converted(value, self.dtype)
            self._check_shape(array.shape)
            before_changing([self])
            if isinstance(self._home, np.ndarray):
                self._home = _kept(array)
            else:
                self._home.write(array)
        else:
            tensor = ops.cast(value, self.dtype)
            self._check_shape(tensor.shape)
            effects.assignments[self] = tensor
        return self

    def assign_add(self, value: Any) -> Variable:
        if current_effects() is None:
            return self.assign(self._widened() + host_array(value, self.name))
        return self.assign(ops.cast(self, self.dtype) + value)

    def assign_sub(self, value: Any) -> Variable:
        if current_effects() is None:
            return self.assign(self._widened() - host_array(value, self.name))
        return self.assign(ops.cast(self, self.dtype) - value)

    def _widened(self) -> NDArray[Any]:
        """Bytes would wrap around."""
        return self.numpy().astype(np.int32) if self.dtype == "uint8" else self.numpy()

    def __dlpack_device__(self) -> tuple[int, int]:
        return runtime().dlpack_device(self)

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """Lend the memory that kernels use, so the borrower sees each later change."""
        before_changing([self])
        self._is_lent = True
        return runtime().lend(self, **options)

    def _buffer_on(self, device: Device) -> Buffer:
        """Move the value to the device. Its address there never changes."""
        buffer = self._buffers.get(device)
        if buffer is not self._home:
            value = self._home if isinstance(self._home, np.ndarray) else self._read()
            if buffer is None:
                buffer = self._buffers[device] = device.allocate(value.nbytes)
            buffer.write(value)
            self._home = buffer
        assert buffer is not None
        return buffer

    def _converted(self, value: Any, dtype: str | None) -> NDArray[Any]:
        return standard_array(value, f"Variable '{self.name}'", dtype)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise ValueError(
                f"Variable '{self.name}': expected a value of shape {self.shape}, got {shape}."
            )

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A copy has the value, and no share in device memory."""
        slots = {name: getattr(self, name) for name in Tensor.__slots__}
        own = dict(_home=self._read(), _buffers={}, _is_lent=False, _narrow_copies=())
        return {**self.__dict__, **own}, slots

    def __repr__(self) -> str:
        return f"<Variable '{self.name}' shape={self.shape} dtype={self.dtype}>"


class NarrowCopy(Variable):
    """A float32 variable's value in 16 bits. Plans keep it up to date."""

    def __init__(self, source: Variable, dtype: str) -> None:
        Tensor.__init__(self, source.shape, dtype)
        self.name, self.trainable = source.name, False
        self.source, self.is_stale = source, True
        self._home = np.broadcast_to(np.zeros((), DTYPES[dtype].numpy), source.shape)
        self._buffers = {}


class Total(Variable):
    """A float64 sum, so that long epochs still count exactly. Only the host reads it."""

    def __init__(self, name: str = "total") -> None:
        super().__init__(0.0, trainable=False, name=name)

    def add(self, values: Any) -> None:
        """Add the sum of all the values: now, or inside a trace, each time that the step runs."""
        effects = current_effects()
        if effects is None:
            self.assign(self.numpy() + host_array(values, self.name).sum(dtype=np.float64))
        else:
            effects.totals.append((self, ops.cast(values, "float32")))

    def _converted(self, value: Any, dtype: str | None) -> NDArray[Any]:
        return np.asarray(value, np.float64)
