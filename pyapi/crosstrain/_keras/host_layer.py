"""The base of the layers that take text, and of models, which may hold such layers."""

from typing import Any

from crosstrain._graph.foreign import host_array
from crosstrain._graph.host import with_text_tensors
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.engine.eager import is_array
from crosstrain._keras.engine.layer import Layer


class TakesText(Layer):
    """Its first argument may hold strings, which `call` sees as tensors of the dtype "string"."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and "name" in vars(self):
            args = (with_text_tensors(args[0], self._where), *args[1:])
        return super().__call__(*args, **kwargs)


class HostLayer(TakesText):
    """Its `call` gets arrays as they are, since int32 cannot hold every id, and uses `on_host`."""

    _works_on_host = True

    @property
    def _needs_host(self) -> bool:
        """Whether it has no way to work on the device."""
        return True

    def _taken(self, value: Any) -> Any:
        if isinstance(value, Tensor) or not is_array(value):
            return value
        return host_array(value, self._where)
