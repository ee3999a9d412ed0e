"""An array in a device's memory that any library may have made, lent and borrowed by DLPack."""

import dataclasses
import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._lib import _native
from crosstrain._runtime.device import Device

HOST = (1, 0)
# DLPack's numbers. The first of a backend's is its own; CUDA's second is managed memory.
_DEVICE_TYPES = {"cuda": (2, 13), "hip": (10,)}
_PLACES = {2: "NVIDIA GPU", 13: "NVIDIA GPU", 10: "AMD GPU", 8: "Apple GPU", 14: "Intel GPU"}
_ELEMENTS = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    (6, 8): "bool",
}
_CODES = {element: code for code, element in _ELEMENTS.items()}


@dataclasses.dataclass(frozen=True, eq=False)
class StridedArray:
    """Work that the device is given from now on sees its values. `owner` keeps the memory."""

    device: Device
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    element: str  # NumPy's name for the type, or bfloat16
    owner: Any

    _stays_on_device = True

    @staticmethod
    def dense(
        device: Device, address: int, shape: tuple[int, ...], element: str, owner: Any
    ) -> "StridedArray":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return StridedArray(device, address, shape, strides, element, owner)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.element == "bfloat16":
            import ml_dtypes  # noqa: F401, which tells NumPy of that dtype
        return np.dtype(self.element)

    @property
    def itemsize(self) -> int:
        return _CODES[self.element][1] // 8

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def is_dense(self) -> bool:
        return all(
            extent == 1 or self.strides[axis] == math.prod(self.shape[axis + 1 :])
            for axis, extent in enumerate(self.shape)
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "StridedArray":
        kept = range(len(self))[rows]
        return dataclasses.replace(
            self,
            address=self.address + kept.start * self.strides[0] * self.itemsize,
            shape=(len(kept), *self.shape[1:]),
            strides=(self.strides[0] * kept.step, *self.strides[1:]),
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """The memory itself if the host can reach it, and otherwise a copy."""
        if not self.size:
            return np.empty(self.shape, dtype or self.dtype)
        address, owner = self.address, self.owner
        if not self.device.uses_host_memory:
            before, count = span_of(self.shape, self.strides)
            owner = np.empty(count * self.itemsize, np.uint8)
            start = self.address - before * self.itemsize
            self.device.native.download(owner.ctypes.data, start, owner.nbytes)
            address = owner.ctypes.data + before * self.itemsize
        interface = dict(
            version=3,
            data=(address, False),
            shape=self.shape,
            strides=tuple(stride * self.itemsize for stride in self.strides),
            typestr=f"<u{self.itemsize}",
        )
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
        array = array.view(self.dtype)
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack_device(self.device)

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """It waits for the device, so the values are ready on any stream."""
        own = self.__dlpack_device__()
        wanted = tuple(options.get("dl_device") or own)
        if wanted == HOST:
            if options.get("copy") is False and not self.device.uses_host_memory:
                raise BufferError(f"The host cannot see memory of {self.device}. Allow a copy.")
            given = {name: value for name, value in options.items() if value is not None}
            if self.element == "bfloat16":  # which NumPy cannot lend
                return host_capsule(self.__array__(copy=given.get("copy")))
            try:
                return np.asarray(self).__dlpack__(**given)
            except TypeError:  # NumPy before 2.1 takes no options
                return np.array(self, copy=bool(given.get("copy"))).__dlpack__()
        if wanted != own or options.get("copy"):
            raise BufferError(f"The array lies on {self.device}. Take it there, then copy it.")
        self.device.synchronize()
        code, bits = _CODES[self.element]
        return _native.capsule(self.address, self.shape, self.strides, code, bits, *own, self.owner)


def host_capsule(array: NDArray[Any]) -> Any:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    code, bits = _CODES[array.dtype.name]
    return _native.capsule(array.ctypes.data, array.shape, strides, code, bits, *HOST, array)


def span_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int]:
    """How many elements of memory lie before the array's first, and how many it reaches over."""
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1


def dlpack_device(device: Device) -> tuple[int, int]:
    """No other library can read a simulator's memory, so that is lent as a copy on the host."""
    types = _DEVICE_TYPES.get(device.backend)
    return (types[0], int(device.facts["index"])) if types else HOST


def borrow(value: Any, device: Device, where: str) -> StridedArray:
    """Another library's array, which must lie on the device. Nothing is copied."""
    _check_place(value, device, where)
    # The lender adds a wait to the stream, which would spoil a graph that another thread records.
    with device.lock:
        device.synchronize()  # which makes the card current on this thread, as PyTorch demands
        stream = int(device.facts["stream"])
        try:
            try:
                capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:
                capsule = value.__dlpack__(stream=stream)
        except BufferError as error:
            raise TypeError(
                f"{where}: expected a dense array, got a {type(value).__name__} that DLPack cannot "
                f"carry: {error}"
            ) from error
    owner = _native.Borrowed(capsule)
    address, shape, strides, code, bits = owner.describe()
    if (code, bits) not in _ELEMENTS:
        found = getattr(value, "dtype", f"DLPack's type {code} of {bits} bits")
        raise TypeError(f"{where}: expected real numbers, got {found}. Convert it to float32.")
    size = bits // 8
    if address % size:
        raise ValueError(f"{where}: expected elements aligned to {size} bytes. Copy the array.")
    # A lender that divides a negative byte stride as an unsigned number loses its sign.
    strides = tuple(((stride * size + 2**63) % 2**64 - 2**63) // size for stride in strides)
    return StridedArray(device, address, shape, strides, _ELEMENTS[code, bits], owner)


def _check_place(value: Any, device: Device, where: str) -> None:
    kind, index = map(int, value.__dlpack_device__())
    is_same_vendor = kind in _DEVICE_TYPES.get(device.backend, ())
    if is_same_vendor and index == int(device.facts["index"]):
        return
    own_kind, own_index = dlpack_device(device)
    expected = "the host" + (f" or on {_PLACES[own_kind]} {own_index}" if own_kind != 1 else "")
    fix = "Move it to the host, as with .cpu() or .get()"
    if is_same_vendor:
        fix = f"Move it, or start with CROSSTRAIN_DEVICE={index}"
    elif backend := next((name for name, kinds in _DEVICE_TYPES.items() if kind in kinds), None):
        fix += f", or start with CROSSTRAIN_BACKEND={backend}"
    raise ValueError(
        f"{where}: the model runs on {device}, so expected an array on {expected}, got one on "
        f"{_PLACES.get(kind, f'DLPack device type {kind}, number')} {index}. {fix}."
    )
