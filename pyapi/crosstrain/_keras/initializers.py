"""First values of weights. They are drawn on the host, so they are the same on every backend."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.ops.arguments import as_integer, as_shape
from crosstrain._graph.tensor import Shape
from crosstrain._keras import checks
from crosstrain._keras.config import Configurable, built_in
from crosstrain._keras.identifiers import identified_callable
from crosstrain._training.randomness import host_generator, new_seed

_DEVIATION_WITHIN_TWO = 0.87962566103423978  # of a unit normal that is cut at -2 and 2


class Initializer(Configurable):
    """A subclass defines `__call__(shape, dtype=None)`, which returns an array or a tensor."""

    _kind = "initializers"

    def __call__(self, shape: Any, dtype: Any = None) -> NDArray[Any]:
        values = self._values(as_shape(shape, type(self).__name__))
        return np.array(values, standard_dtype(dtype or "float32"))

    def _values(self, shape: Shape) -> NDArray[Any]:
        raise NotImplementedError(f"{type(self).__name__}: define __call__(shape, dtype=None).")


class Zeros(Initializer):
    def _values(self, shape: Shape) -> NDArray[Any]:
        return np.zeros(shape, np.float32)


class Ones(Initializer):
    def _values(self, shape: Shape) -> NDArray[Any]:
        return np.ones(shape, np.float32)


class Constant(Initializer):
    def __init__(self, value: Any = 0.0) -> None:
        self.value = value

    def _values(self, shape: Shape) -> NDArray[Any]:
        value = np.asarray(self.value)
        try:
            return np.broadcast_to(value, shape)
        except ValueError:
            raise ValueError(
                f"Constant: expected a value that broadcasts to {shape}, got shape {value.shape}."
            ) from None


class Identity(Initializer):
    def __init__(self, gain: float = 1.0) -> None:
        self.gain = checks.number(self, "gain", gain)

    def _values(self, shape: Shape) -> NDArray[Any]:
        if len(shape) != 2:
            raise ValueError(f"Identity: expected the shape of a matrix, got {shape}.")
        return self.gain * np.eye(shape[0], shape[1])


class _Random(Initializer):
    """As in Keras, one object gives the same values each time that it is called."""

    def __init__(self, seed: int | None) -> None:
        self.seed = new_seed() if seed is None else as_integer(seed, type(self).__name__, "seed")

    def _uniform(self, shape: Shape, low: float, high: float) -> NDArray[Any]:
        return low + (high - low) * host_generator(self.seed).random(shape, np.float32)

    def _normal(self, shape: Shape, is_truncated: bool = False) -> NDArray[Any]:
        generator = host_generator(self.seed)
        values = generator.standard_normal(math.prod(shape), np.float32)
        while is_truncated and (outside := np.flatnonzero(np.abs(values) > 2)).size:
            values[outside] = generator.standard_normal(outside.size, np.float32)
        return values.reshape(shape)


class RandomUniform(_Random):
    def __init__(
        self, minval: float = -0.05, maxval: float = 0.05, seed: int | None = None
    ) -> None:
        super().__init__(seed)
        self.minval = checks.number(self, "minval", minval)
        self.maxval = checks.number(self, "maxval", maxval, least=self.minval)

    def _values(self, shape: Shape) -> NDArray[Any]:
        return self._uniform(shape, self.minval, self.maxval)


class RandomNormal(_Random):
    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> None:
        super().__init__(seed)
        self.mean = checks.number(self, "mean", mean)
        self.stddev = checks.number(self, "stddev", stddev, least=0)

    def _values(self, shape: Shape) -> NDArray[Any]:
        return self.mean + self.stddev * self._normal(shape)


class TruncatedNormal(RandomNormal):
    """Values more than two deviations from the mean are drawn again."""

    def _values(self, shape: Shape) -> NDArray[Any]:
        return self.mean + self.stddev * self._normal(shape, is_truncated=True)


class VarianceScaling(_Random):
    """Values whose variance is `scale` over the fan that `mode` names."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
    ) -> None:
        super().__init__(seed)
        self.scale = checks.positive(self, "scale", scale)
        self.mode = checks.choice(self, "mode", mode, ("fan_in", "fan_out", "fan_avg"))
        distribution = "truncated_normal" if distribution == "normal" else distribution
        self.distribution = checks.choice(
            self,
            "distribution",
            distribution,
            ("uniform", "truncated_normal", "untruncated_normal"),
        )

    def _values(self, shape: Shape) -> NDArray[Any]:
        *window, inputs, outputs = shape if len(shape) > 1 else (shape or (1,)) * 2
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(1.0, fan * math.prod(window)))
        if self.distribution == "uniform":
            return self._uniform(shape, -math.sqrt(3) * deviation, math.sqrt(3) * deviation)
        if self.distribution == "untruncated_normal":
            return deviation * self._normal(shape)
        return deviation / _DEVIATION_WITHIN_TWO * self._normal(shape, is_truncated=True)


class GlorotUniform(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed)


class GlorotNormal(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed)


class HeUniform(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(2.0, "fan_in", "uniform", seed)


class HeNormal(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(2.0, "fan_in", "truncated_normal", seed)


class LecunUniform(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_in", "uniform", seed)


class LecunNormal(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_in", "truncated_normal", seed)


class Orthogonal(_Random):
    """Orthonormal rows or columns, with all axes but the last taken as one."""

    def __init__(self, gain: float = 1.0, seed: int | None = None) -> None:
        super().__init__(seed)
        self.gain = checks.number(self, "gain", gain)

    def _values(self, shape: Shape) -> NDArray[Any]:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal: expected a shape of at least two axes, got {shape}.")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        tall = self._normal((max(rows, columns), min(rows, columns)))
        q, r = np.linalg.qr(tall.astype(np.float64))
        q *= np.sign(np.diag(r))  # without this the matrices are not evenly distributed
        return self.gain * (q if rows >= columns else q.T).reshape(shape)


for _name, _class in dict(uniform=RandomUniform, normal=RandomNormal, zero=Zeros, one=Ones).items():
    built_in("initializers", _name)(_class)


def get(identifier: Any) -> Any:
    if identifier is None:
        return None
    return identified_callable("initializers", "initializer", identifier)
