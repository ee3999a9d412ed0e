"""Real Caffe, seeded values, and pieces of prototxt."""

import importlib
import os
import random
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]
    Arrays = dict[str, Array]

# Caffe reads its log level once, when it is imported.
os.environ.update(GLOG_minloglevel="2")
caffe = importlib.import_module("caffe")
pb = importlib.import_module("caffe.proto.caffe_pb2")


class Draw:
    """Seeded source of sizes, hyper-parameters and tensors."""

    def __init__(self, seed: int, stream: str) -> None:
        self._scalars = random.Random(f"{seed}/{stream}")
        self._tensors = np.random.RandomState(self._scalars.getrandbits(32))

    def size(self, low: int, high: int) -> int:
        """Return an integer in [low, high]."""
        return self._scalars.randint(low, high)

    def real(self, low: float, high: float) -> float:
        """Return a number in [low, high] with three significant digits."""
        return float(f"{self._scalars.uniform(low, high):.3g}")

    def normal(self, *shape: int, std: float = 1.0) -> "Array":
        """Return float32 Gaussian noise."""
        return np.asarray(self._tensors.normal(0, std, shape), np.float32)

    def whole(self, count: int, *shape: int) -> "Array":
        """Return whole numbers in [0, count) as float32, as Caffe holds labels."""
        return self._tensors.randint(0, count, shape).astype(np.float32)

    def image(self, channels: int = 0) -> "Array":
        """Return a small NCHW batch whose height and width differ."""
        height = self.size(5, 6)
        width = height + self.size(1, 2)
        return self.normal(2, channels or self.size(2, 3), height, width)


def layer(kind: str, bottoms: str = "x", tops: str = "y", body: str = "") -> str:
    """Return one layer in prototxt, named after its type and first top."""
    lines = [f'name: "{kind.lower()}_{tops.split()[0]}"', f'type: "{kind}"']
    lines += [f'bottom: "{name}"' for name in bottoms.split()]
    lines += [f'top: "{name}"' for name in tops.split()]
    lines += body.splitlines()
    return "layer {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def block(name: str, fields: str) -> str:
    """Return a `<name>_param { ... }` line, or nothing if it would be empty."""
    return f"{name}_param {{ {fields} }}\n" if fields else ""


def conv(fields: str, bottom: str = "x", top: str = "y", extra: str = "") -> str:
    """Return a Convolution layer."""
    return layer("Convolution", bottom, top, block("convolution", fields) + extra)


def dense(fields: str, bottom: str = "x", top: str = "y", extra: str = "") -> str:
    """Return an InnerProduct layer."""
    return layer("InnerProduct", bottom, top, block("inner_product", fields) + extra)


def pool(fields: str, bottom: str = "x", top: str = "y") -> str:
    """Return a Pooling layer."""
    return layer("Pooling", bottom, top, block("pooling", fields))


def blobs_of(net: Any, prefix: str, field: str = "data") -> "Arrays":
    """Copy the data or diff of every parameter, keyed prefix/layer/index."""
    return {
        f"{prefix}/{name}/{index}": np.array(getattr(blob, field))
        for name, blobs in net.params.items()
        for index, blob in enumerate(blobs)
    }


def save_expected(folder: Path, arrays: "dict[str, Any]") -> None:
    """Write expected.npz, refusing a case that produced NaN or infinity."""
    for key, value in arrays.items():
        if not np.isfinite(value).all():
            raise ArithmeticError(f"{folder.name}: {key} is not finite")
    np.savez_compressed(str(folder / "expected.npz"), **arrays)
