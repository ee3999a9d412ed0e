"""Extents that are unknown while a model is built, such as the batch's.

Shape rules compute with them as with numbers. One is a polynomial over symbols, so that a reshape
can tell that (batch · 784) / batch is 784. Every symbol is taken to be at least 1.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

_Monomial = tuple[Any, ...]  # of symbols: each a number, or a function with its two operands
_symbols = itertools.count()


class NeedsNumberError(TypeError):
    """Python asked for the value of an unknown extent."""

    def __init__(self) -> None:
        super().__init__("an extent of its input is None, so Python cannot use it as a number.")


class Unknown:
    __slots__ = ("_terms",)
    __array_priority__ = 50  # makes NumPy's scalars leave arithmetic to it

    def __init__(self, terms: Mapping[_Monomial, int] | None = None) -> None:
        """By default, a new symbol."""
        self._terms = dict(terms or {(next(_symbols),): 1})

    def __add__(self, other: Any) -> Any:
        if (terms := _terms_of(other)) is None or type(self) is Inexact:
            return _inexact(operator.add, self, other)
        return _polynomial([*self._terms.items(), *terms.items()])

    def __mul__(self, other: Any) -> Any:
        if (terms := _terms_of(other)) is None or type(self) is Inexact:
            return _inexact(operator.mul, self, other)
        pairs = itertools.product(self._terms.items(), terms.items())
        return _polynomial((tuple(sorted(a + b, key=hash)), m * n) for (a, m), (b, n) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        if (terms := _terms_of(other)) is None:
            return _inexact(operator.floordiv, self, other)
        if len(terms) == 1:
            ((symbols, divisor),) = terms.items()
            rests = [(_without(each, symbols), n) for each, n in self._terms.items()]
            if all(rest == () or (rest and n % divisor == 0) for rest, n in rests):
                return _polynomial((rest or (), n // divisor) for rest, n in rests)
        return 1 if self == other else _applied(operator.floordiv, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _applied(operator.floordiv, other, self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __truediv__(self, other: Any) -> Any:
        return _inexact(operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _inexact(operator.truediv, other, self)

    def __pow__(self, other: Any) -> Any:
        return _inexact(operator.pow, self, other)

    def __eq__(self, other: object) -> bool:
        """Whether they are equal whatever the symbols stand for."""
        if isinstance(other, Unknown):
            return self._terms == other._terms
        return False if isinstance(other, int | float) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()))

    def __lt__(self, other: Any) -> Any:
        return _is_positive(other - self)

    def __gt__(self, other: Any) -> Any:
        return _is_positive(self - other)

    def __le__(self, other: Any) -> Any:
        return _is_positive(other - self + 1) if _terms_of(other) is not None else self < other

    def __ge__(self, other: Any) -> Any:
        return _is_positive(self - other + 1) if _terms_of(other) is not None else self > other

    def __index__(self) -> int:
        raise NeedsNumberError

    def __repr__(self) -> str:
        return "None"

    def value(self, of_symbol: Callable[[Unknown], int]) -> int:
        def evaluated(symbol: Any) -> int:
            if isinstance(symbol, int):
                return of_symbol(Unknown({(symbol,): 1}))
            function, *operands = symbol
            return function(*(x.value(of_symbol) if is_unknown(x) else x for x in operands))

        return sum(n * math.prod(map(evaluated, each)) for each, n in self._terms.items())


class Inexact(Unknown):
    """A float that follows from an unknown extent, such as 1 / batch."""

    __slots__ = ()


def is_unknown(value: Any) -> bool:
    return isinstance(value, Unknown)


def are_known(shape: Iterable[Any]) -> bool:
    return not any(isinstance(extent, Unknown) for extent in shape)


def with_nones(shape: Iterable[Any]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(extent, Unknown) else extent for extent in shape)


def surely(test: Callable[[], Any]) -> bool:
    """False if the answer depends on an unknown extent: it is checked when the data come."""
    try:
        return bool(test())
    except NeedsNumberError:
        return False


def differ(a: Any, b: Any) -> bool:
    """Whether two extents cannot be equal."""
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return surely(lambda: a < b) or surely(lambda: a > b)
    return a != b


def shapes_differ(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return tuple(a) != tuple(b) and (len(a) != len(b) or any(map(differ, a, b)))


def best_known(extents: Sequence[Any]) -> Any:
    """One of several extents that must be equal."""
    return next((extent for extent in extents if not isinstance(extent, Unknown)), extents[0])


def larger(a: Any, b: Any) -> Any:
    try:
        return max(a, b)
    except NeedsNumberError:
        return _applied(max, a, b)


def smaller(a: Any, b: Any) -> Any:
    try:
        return min(a, b)
    except NeedsNumberError:
        return _applied(min, a, b)


def divide_up(extent: Any, divisor: int) -> Any:
    return (extent + divisor - 1) // divisor


def slice_length(extent: Any, part: slice) -> Any:
    limits = part.start, part.stop, part.step
    if are_known((extent, *limits)):
        return len(range(extent)[part])
    if limits[:2] == (None, None):
        return divide_up(extent, abs(part.step or 1))
    if is_unknown(part.step) or (part.step or 1) < 0:
        return Unknown()

    def place(index: Any, default: Any) -> Any:
        if index is None:
            return default
        return larger(index + extent, 0) if surely(lambda: index < 0) else smaller(index, extent)

    start, stop = place(part.start, 0), place(part.stop, extent)
    if is_unknown(part.start) and is_unknown(part.stop) and not is_unknown(part.stop - part.start):
        start, stop = part.start, part.stop
    return divide_up(larger(stop - start, 0), part.step or 1)


def _terms_of(value: Any) -> Mapping[_Monomial, int] | None:
    if type(value) is Unknown:
        return value._terms
    is_whole = hasattr(value, "denominator") and not isinstance(value, Unknown)
    return {(): int(value)} if is_whole else None


def _polynomial(terms: Iterable[tuple[_Monomial, int]]) -> Any:
    sums: dict[_Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    sums = {monomial: factor for monomial, factor in sums.items() if factor}
    return Unknown(sums) if sums.keys() - {()} else sums.get((), 0)


def _without(monomial: _Monomial, symbols: _Monomial) -> _Monomial | None:
    rest = list(monomial)
    for symbol in symbols:
        if symbol not in rest:
            return None
        rest.remove(symbol)
    return tuple(rest)


def _applied(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Unknown:
    return Unknown({((function, a, b),): 1})


def _inexact(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Anything but a number, such as a tensor, does the arithmetic itself."""
    are_numbers = all(isinstance(x, Unknown | int | float) for x in (a, b))
    return Inexact({((function, a, b),): 1}) if are_numbers else NotImplemented


def _is_positive(value: Any) -> Any:
    if not isinstance(value, Unknown):
        return value > 0
    factors = [factor for monomial, factor in value._terms.items() if monomial]
    at_ones = sum(value._terms.values())
    if type(value) is Unknown and min(factors) > 0 and at_ones > 0:
        return True
    if type(value) is Unknown and max(factors) < 0 and at_ones <= 0:
        return False
    raise NeedsNumberError
