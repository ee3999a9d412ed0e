"""What a layer declares about its inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from crosstrain._graph.dtypes import standard_dtype
from crosstrain._graph.extents import with_nones
from crosstrain._keras import checks, tree
from crosstrain._keras.config import Configurable


class InputSpec(Configurable):
    """Set as a layer's `input_spec`, one for each input, it is checked on every call.

    Args:
        dtype: the input's dtype.
        shape: its shape, batch included, with None for any extent.
        ndim: its number of axes.
        max_ndim: the most axes.
        min_ndim: the fewest.
        axes: a dict from some axes to their extents.
        allow_last_axis_squeeze: whether a last axis of extent 1 may come or go.
        name: its key, if the inputs are a dict.
        optional: whether it may be None.

    >>> layer = layers.Identity(name="pairs")
    >>> layer.input_spec = keras.InputSpec(axes={-1: 2})
    >>> layer(np.ones((4, 3)))
    Traceback (most recent call last):
    ValueError: Identity 'pairs': expected its input to have the extent 2 on axis -1, got ...
    """

    _kind = "layers"

    def __init__(
        self,
        dtype: Any = None,
        shape: Sequence[int | None] | None = None,
        ndim: int | None = None,
        max_ndim: int | None = None,
        min_ndim: int | None = None,
        axes: Mapping[Any, int | None] | None = None,
        allow_last_axis_squeeze: bool = False,
        name: str | None = None,
        optional: bool = False,
    ) -> None:
        self.dtype = None if dtype is None else standard_dtype(dtype)
        self.shape = None if shape is None else with_nones(shape)
        self.ndim = ndim if shape is None else len(shape)
        self.max_ndim, self.min_ndim = max_ndim, min_ndim
        # JSON turns the keys into text.
        self.axes = {
            int(axis) if isinstance(axis, str) else checks.integer(self, "an axis", axis): extent
            for axis, extent in (axes or {}).items()
        }
        self.allow_last_axis_squeeze = allow_last_axis_squeeze
        self.name, self.optional = name, optional
        most = self.ndim or max_ndim
        if most and any(not -most <= axis < most for axis in self.axes):
            raise ValueError(f"InputSpec: expected axes below {most}, got {list(self.axes)}.")

    def _unmet(self, shape: tuple[int | None, ...], dtype: str) -> str | None:
        def fits(found: int | None, wanted: int | None) -> bool:
            return found is None or wanted is None or found == wanted

        def trimmed(extents: tuple[int | None, ...]) -> tuple[int | None, ...]:
            return (
                extents[:-1] if self.allow_last_axis_squeeze and extents[-1:] == (1,) else extents
            )

        rank = len(shape)
        if self.shape is not None:
            found, wanted = trimmed(shape), trimmed(self.shape)
            if len(found) != len(wanted) or not all(map(fits, found, wanted)):
                return f"the shape {self.shape}"
        elif self.ndim not in (None, rank) and not self.allow_last_axis_squeeze:
            return f"{self.ndim} axes"
        if self.max_ndim is not None and rank > self.max_ndim:
            return f"at most {self.max_ndim} axes"
        if self.min_ndim is not None and rank < self.min_ndim:
            return f"at least {self.min_ndim} axes"
        for axis, extent in self.axes.items():
            if not (-rank <= axis < rank and fits(shape[axis], extent)):
                return f"the extent {extent} on axis {axis}"
        return None if self.dtype in (None, dtype) else f"the dtype {self.dtype}"

    def __repr__(self) -> str:
        names = "dtype", "shape", "ndim", "max_ndim", "min_ndim", "axes"
        stated = (f"{name}={value}" for name in names if (value := getattr(self, name)))
        return f"InputSpec({', '.join(stated)})"


def check_inputs(declared: Any, inputs: Any) -> None:
    specs = tree.flatten(declared)
    names = [getattr(spec, "name", None) for spec in specs]
    if isinstance(inputs, dict) and all(names):
        if missing := [name for name in names if name not in inputs]:
            raise ValueError(f"expected the inputs {missing} too, got {list(inputs)}.")
        inputs = [inputs[name] for name in names]
    flat = tree.flatten(inputs)
    if len(flat) != len(specs):
        raise ValueError(f"expected {len(specs)} inputs, as its input_spec says, got {len(flat)}.")
    for place, (spec, x) in enumerate(zip(specs, flat, strict=True)):
        if spec is None or (x is None and spec.optional):
            continue
        which = "its input" if len(specs) == 1 else f"its input {spec.name or place!r}"
        if not hasattr(x, "shape"):
            raise ValueError(f"expected {which} to be a tensor, got {x!r}.")
        if wanted := spec._unmet(shape := with_nones(x.shape), x.dtype):
            raise ValueError(f"expected {which} to have {wanted}, got {x.dtype} of shape {shape}.")
