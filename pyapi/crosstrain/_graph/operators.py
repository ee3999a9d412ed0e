"""The table of public ops, and Python's operators, which stand for some of them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])

# By module, such as "ops" or "ops.image", and by name.
PUBLIC: dict[str, dict[str, Callable[..., Any]]] = {"ops": {}, "ops.image": {}}


def public(*names: str, module: str = "ops") -> Callable[[_Function], _Function]:
    """Makes a function an op of `crosstrain.ops`, under its own name or under these."""

    def register(function: _Function) -> _Function:
        PUBLIC[module].update(dict.fromkeys(names or [function.__name__], function))
        return function

    return register


def _unary(name: str) -> Callable[["Operators[_Result]"], _Result]:
    return lambda self: self._operate(name, self)


def _binary(name: str) -> Callable[["Operators[_Result]", Any], _Result]:
    return lambda self, other: self._operate(name, self, other)


def _reflected(name: str) -> Callable[["Operators[_Result]", Any], _Result]:
    return lambda self, other: self._operate(name, other, self)


class Operators(Generic[_Result]):
    """Sends each operator to the op of the same meaning, through `_operate`."""

    __slots__ = ()
    # Makes NumPy leave `array * tensor` to the tensor.
    __array_priority__ = 100

    def _operate(self, name: str, *arguments: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __matmul__, __rmatmul__ = _binary("matmul"), _reflected("matmul")
    __and__, __rand__ = _binary("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _binary("logical_or"), _reflected("logical_or")
    __xor__, __rxor__ = _binary("logical_xor"), _reflected("logical_xor")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("absolute"), _unary("logical_not")
    __getitem__ = _binary("get_item")

    def __eq__(self, other: object) -> Any:
        return other is not None and self._operate("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return other is None or self._operate("not_equal", self, other)

    # Sets and dicts compare hashes first, so they tell tensors apart by identity. Lists do not.
    __hash__ = object.__hash__
