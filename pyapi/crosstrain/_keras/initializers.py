"""First values of weights. They are drawn on the host, so they are the same on every backend."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._extras import required
from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.ops.arguments import as_integer, as_shape
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._graph.trace import untraced
from crosstrain._keras import checks
from crosstrain._keras.config import Configurable, built_in
from crosstrain._keras.identifiers import identified_callable
from crosstrain._training.randomness import SeedGenerator, host_generator, new_seed

_DEVIATION_WITHIN_TWO = 0.87962566103423978  # of a unit normal that is cut at -2 and 2


class Initializer(Configurable):
    """A subclass defines `__call__(shape, dtype=None)`, which returns an array or a tensor."""

    _kind = "initializers"

    def __call__(self, shape: Any, dtype: Any = None) -> NDArray[Any]:
        """A first value of this shape, in float32 unless `dtype` says otherwise."""
        values = self._values(as_shape(shape, type(self).__name__))
        return np.array(values, standard_dtype(dtype or "float32"))

    def _values(self, shape: Shape) -> NDArray[Any]:
        raise NotImplementedError(f"{type(self).__name__}: define __call__(shape, dtype=None).")


class Zeros(Initializer):
    """All zeros."""

    def _values(self, shape: Shape) -> NDArray[Any]:
        return np.zeros(shape, np.float32)


class Ones(Initializer):
    """All ones."""

    def _values(self, shape: Shape) -> NDArray[Any]:
        return np.ones(shape, np.float32)


class Constant(Initializer):
    """`value`: a number, or an array that broadcasts to the weight's shape."""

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
    """`gain` times the identity matrix, for a weight of two axes."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = checks.number(self, "gain", gain)

    def _values(self, shape: Shape) -> NDArray[Any]:
        if len(shape) != 2:
            raise ValueError(f"Identity: expected the shape of a matrix, got {shape}.")
        return self.gain * np.eye(shape[0], shape[1])


class _Random(Initializer):
    """One object gives the same values on each call, unless its seed is a SeedGenerator."""

    def __init__(self, seed: Any) -> None:
        if not isinstance(seed, SeedGenerator):
            seed = new_seed() if seed is None else as_integer(seed, type(self).__name__, "seed")
        self.seed = seed

    def _generator(self) -> "np.random.Generator":
        if not isinstance(self.seed, SeedGenerator):
            return host_generator(self.seed)
        with untraced():
            seed, draw = self.seed.next().numpy()
        return host_generator(int(seed), stream=int(draw) + 1)

    def _uniform(self, shape: Shape, low: float, high: float) -> NDArray[Any]:
        return low + (high - low) * self._generator().random(shape, np.float32)

    def _normal(self, shape: Shape, is_truncated: bool = False) -> NDArray[Any]:
        generator = self._generator()
        values = generator.standard_normal(math.prod(shape), np.float32)
        while is_truncated and (outside := np.flatnonzero(np.abs(values) > 2)).size:
            values[outside] = generator.standard_normal(outside.size, np.float32)
        return values.reshape(shape)


class RandomUniform(_Random):
    """Uniform values from `minval` up to `maxval`. `seed` is a whole number, a SeedGenerator or
    None.
    """

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: Any = None) -> None:
        super().__init__(seed)
        self.minval = checks.number(self, "minval", minval)
        self.maxval = checks.number(self, "maxval", maxval, least=self.minval)

    def _values(self, shape: Shape) -> NDArray[Any]:
        return self._uniform(shape, self.minval, self.maxval)


class RandomNormal(_Random):
    """Normal values of this `mean` and `stddev`. `seed` is a whole number, a SeedGenerator or None.

    >>> keras.initializers.RandomNormal(stddev=0.02)((2, 3)).shape
    (2, 3)
    """

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Any = None) -> None:
        super().__init__(seed)
        self.mean = checks.number(self, "mean", mean)
        self.stddev = checks.number(self, "stddev", stddev, least=0)

    def _values(self, shape: Shape) -> NDArray[Any]:
        return self.mean + self.stddev * self._normal(shape)


class TruncatedNormal(RandomNormal):
    """Like `RandomNormal`, but values more than two deviations from the mean are drawn again."""

    def _values(self, shape: Shape) -> NDArray[Any]:
        return self.mean + self.stddev * self._normal(shape, is_truncated=True)


class VarianceScaling(_Random):
    """Values whose variance is `scale` over the fan that `mode` names.

    Args:
        mode: "fan_in", "fan_out" or "fan_avg".
        distribution: "truncated_normal", "untruncated_normal" or "uniform".
        seed: a whole number, a SeedGenerator or None.
        input_axes, output_axes: those that make each fan. By default a shape is (..., in, out).
    """

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        input_axes: Any = None,
        output_axes: Any = None,
    ) -> None:
        super().__init__(seed)
        if (input_axes is None) != (output_axes is None):
            raise ValueError(
                f"{type(self).__name__}: expected both input_axes and output_axes, or neither."
            )
        self.input_axes, self.output_axes = input_axes, output_axes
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
        if self.input_axes is not None:
            window = []
            inputs, outputs = (
                math.prod(shape[axis] for axis in axes)
                for axes in (self.input_axes, self.output_axes)
            )
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(1.0, fan * math.prod(window)))
        if self.distribution == "uniform":
            return self._uniform(shape, -math.sqrt(3) * deviation, math.sqrt(3) * deviation)
        if self.distribution == "untruncated_normal":
            return deviation * self._normal(shape)
        return deviation / _DEVIATION_WITHIN_TWO * self._normal(shape, is_truncated=True)


class GlorotUniform(VarianceScaling):
    """Uniform values of the variance 2 / (fan_in + fan_out).

    `VarianceScaling` explains the arguments.
    """

    def __init__(self, seed: Any = None, input_axes: Any = None, output_axes: Any = None) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, input_axes, output_axes)


class GlorotNormal(VarianceScaling):
    """Truncated normal values of the variance 2 / (fan_in + fan_out).

    `VarianceScaling` explains the arguments.
    """

    def __init__(self, seed: Any = None, input_axes: Any = None, output_axes: Any = None) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, input_axes, output_axes)


class HeUniform(VarianceScaling):
    """Uniform values of the variance 2 / fan_in.

    `VarianceScaling` explains the arguments.
    """

    def __init__(self, seed: Any = None, input_axes: Any = None, output_axes: Any = None) -> None:
        super().__init__(2.0, "fan_in", "uniform", seed, input_axes, output_axes)


class HeNormal(VarianceScaling):
    """Truncated normal values of the variance 2 / fan_in.

    `VarianceScaling` explains the arguments.
    """

    def __init__(self, seed: Any = None, input_axes: Any = None, output_axes: Any = None) -> None:
        super().__init__(2.0, "fan_in", "truncated_normal", seed, input_axes, output_axes)


class LecunUniform(VarianceScaling):
    """Uniform values of the variance 1 / fan_in.

    `VarianceScaling` explains the arguments.
    """

    def __init__(self, seed: Any = None, input_axes: Any = None, output_axes: Any = None) -> None:
        super().__init__(1.0, "fan_in", "uniform", seed, input_axes, output_axes)


class LecunNormal(VarianceScaling):
    """Truncated normal values of the variance 1 / fan_in.

    `VarianceScaling` explains the arguments.
    """

    def __init__(self, seed: Any = None, input_axes: Any = None, output_axes: Any = None) -> None:
        super().__init__(1.0, "fan_in", "truncated_normal", seed, input_axes, output_axes)


class Orthogonal(_Random):
    """Orthonormal rows or columns, with all axes but the last taken as one.

    They are scaled by `gain`. `seed` is a whole number, a SeedGenerator or None.
    """

    def __init__(self, gain: float = 1.0, seed: Any = None) -> None:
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


class STFT(Initializer):
    """A kernel (frame length, 1, frequencies) whose convolution is a short-time Fourier transform.

    Args:
        side: "real" or "imag".
        window: a name that SciPy's `get_window` knows, an array of the frame's length, or None.
        scaling: "density" divides by the window's 2-norm, and "spectrum" by its 1-norm; or None.
        periodic: whether a named window is periodic, and not symmetric.
    """

    def __init__(
        self,
        side: str = "real",
        window: Any = "hann",
        scaling: str | None = "density",
        periodic: bool = False,
    ) -> None:
        self.side = checks.choice(self, "side", side, ("real", "imag"))
        self.scaling = checks.choice(self, "scaling", scaling, ("density", "spectrum", None))
        self.window, self.periodic = window, periodic
        if isinstance(window, str):
            self._window(1)

    def _window(self, length: int) -> NDArray[Any]:
        if not isinstance(self.window, str):
            return np.asarray(self.window, np.float64)
        signal = required("scipy.signal", "scipy", "A window by name")
        return np.asarray(signal.get_window(self.window, length, self.periodic))

    def _values(self, shape: Shape) -> NDArray[Any]:
        if len(shape) != 3 or shape[1] != 1 or shape[2] < 2:
            raise ValueError(f"STFT: expected a shape (frame length, 1, frequencies), got {shape}.")
        length, _, bins = shape
        angles = np.outer(np.arange(length), np.linspace(0, -np.pi, bins))
        kernel = np.cos(angles) if self.side == "real" else np.sin(angles)
        if self.window is not None:
            if (window := self._window(length)).shape != (length,):
                raise ValueError(f"STFT: expected a window of {length} values, got {window.shape}.")
            norms = {"density": np.linalg.norm(window), "spectrum": abs(window).sum(), None: 1}
            kernel *= window[:, None] / norms[self.scaling]
        return np.reshape(kernel, shape)


_OTHER_NAMES = dict(
    uniform=RandomUniform,
    normal=RandomNormal,
    zero=Zeros,
    one=Ones,
    IdentityInitializer=Identity,
    OrthogonalInitializer=Orthogonal,
    STFTInitializer=STFT,
)
for _name, _class in _OTHER_NAMES.items():
    built_in("initializers", _name)(_class)


def get(identifier: Any) -> Any:
    """The initializer that a name, a config, a class, a function or an array stands for, or
    None.
    """
    if identifier is None:
        return None
    if isinstance(identifier, np.ndarray | Tensor):
        return Constant(np.asarray(identifier))
    return identified_callable("initializers", "initializer", identifier)
