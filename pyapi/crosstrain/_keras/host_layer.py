"""The base of the layers that take text, and of models, which may hold such layers."""

from typing import Any

from crosstrain._graph.host import Text, is_text
from crosstrain._graph.tensor import Tensor
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.symbolic import KerasTensor


class TakesText(Layer):
    """Its first argument may hold strings, which `call` sees as tensors of the dtype "string"."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and "name" in vars(self):
            args = (with_text_tensors(args[0], self._where), *args[1:])
        return super().__call__(*args, **kwargs)


def with_text_tensors(nest: Any, where: str) -> Any:
    if isinstance(nest, Tensor | KerasTensor):
        return nest
    if is_text(nest):
        return Text(nest, where)
    if type(nest) is dict:
        return {key: with_text_tensors(item, where) for key, item in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(with_text_tensors(item, where) for item in nest)
    return nest
