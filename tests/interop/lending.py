"""A made-up GPU array library. It speaks DLPack by ctypes, and shares no code with the package."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np

from crosstrain._runtime.strided import StridedArray

_Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_KINDS = "iuf??cb"  # in the order of DLPack's type codes
TYPES = dict(cuda=2, hip=10)
loans = {}  # by the address of their struct, until the borrower calls the deleter


class Managed(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
    )


_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_NAME = b"dltensor"


@_Deleter
def _give_back(address):
    del loans[address]


def _laid_out(array):
    """The whole memory under a NumPy view, and the view's first byte in it."""
    base = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    return base.ravel("K"), array.ctypes.data - base.ctypes.data


def placed(array, device, element=None):
    """A StridedArray on any device, laid out like the NumPy view."""
    memory, offset = _laid_out(array)
    buffer = device.copy_of(memory)
    strides = tuple(stride // array.itemsize for stride in array.strides)
    element = element or array.dtype.name
    return StridedArray(device, buffer.address + offset, array.shape, strides, element, buffer)


class GpuArray:
    """Its values reach its memory only on a stream that a borrower names, as if still computed."""

    uploaded = 0

    def __init__(self, array, device, place=None):
        self.values, self.shape, self.ndim = array, array.shape, array.ndim
        self._device, self._place = device, place
        self._buffer = None

    def __dlpack_device__(self):
        return self._place or (TYPES[self._device.backend], int(self._device.facts["index"]))

    def __dlpack__(self, *, stream):
        assert stream == int(self._device.native.describe()["stream"])
        array, (memory, offset) = self.values, _laid_out(self.values)
        self._buffer = self._buffer or self._device.allocate(memory.nbytes)
        self._buffer.write(memory)
        GpuArray.uploaded += memory.nbytes
        extents = ctypes.c_int64 * array.ndim
        managed = Managed(
            self._buffer.address,
            *self.__dlpack_device__(),
            array.ndim,
            _KINDS.index(array.dtype.kind),
            8 * array.itemsize,
            1,
            extents(*array.shape),
            extents(*(stride // array.itemsize for stride in array.strides)),
            offset,
            None,
            _give_back,
        )
        loans[ctypes.addressof(managed)] = managed, self._buffer
        return _new_capsule(ctypes.addressof(managed), _NAME, None)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")


class Taken(np.ndarray):
    """The values of a dense array that was lent, with its `address` and `place`."""


def take(lender, device):
    capsule = lender.__dlpack__(stream=1, max_version=(1, 0))
    managed = Managed.from_address(_open_capsule(capsule, _NAME))
    shape = managed.shape[: managed.ndim]
    taken = np.empty(shape, f"{_KINDS[managed.code]}{managed.bits // 8}").view(Taken)
    assert [n * taken.itemsize for n in managed.strides[: managed.ndim]] == list(taken.strides)
    taken.address = managed.data + managed.byte_offset
    taken.place = managed.device_type, managed.device_id
    assert taken.place == lender.__dlpack_device__()
    device.native.download(taken.ctypes.data, taken.address, taken.nbytes)
    return taken


def mock_cupy(device):
    """The few calls of CuPy that a Python op makes. Writes land when its stream is waited for."""
    pending = []

    def synchronize():
        while pending:
            address, values = pending.pop(0)
            device.native.upload(address, values.ctypes.data, values.nbytes)

    def copyto(target, values, casting):
        pending.append((target.address, values.astype(target.dtype, "C", casting)))

    cuda = SimpleNamespace(
        Device=contextlib.nullcontext,
        runtime=SimpleNamespace(is_hip=device.backend == "hip"),
        get_current_stream=lambda: SimpleNamespace(synchronize=synchronize),
    )
    return SimpleNamespace(
        cuda=cuda,
        from_dlpack=lambda lender: take(lender, device),
        copyto=copyto,
        asarray=np.asarray,
        zeros=np.zeros,
    )
