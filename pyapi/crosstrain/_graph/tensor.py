"""The graph: a tensor is a leaf, or one result of a node, which applies an op to tensors."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import math
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from crosstrain._graph.operators import Operators

if TYPE_CHECKING:
    from crosstrain._graph.lowering import Lowering

Shape = tuple[int, ...]
Spec = tuple[Shape, str]  # a shape and a dtype

_serials = itertools.count()
_scope: ContextVar[str] = ContextVar("scope", default="")
_condition: ContextVar[Tensor | None] = ContextVar("condition", default=None)


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    """Name the nodes made inside, usually after a layer, for printed plans and for errors."""
    token = _scope.set(name)
    try:
        yield
    finally:
        _scope.reset(token)


@contextlib.contextmanager
def predicated(condition: Tensor | None) -> Iterator[None]:
    """The nodes made inside are a branch: they always run, but count only if `condition` holds."""
    token = _condition.set(condition)
    try:
        yield
    finally:
        _condition.reset(token)


def current_condition() -> Tensor | None:
    return _condition.get()


class Op:
    """A pure function of tensors. Subclasses are frozen dataclasses of their static arguments.

    An op may have several results, named by keys; only those in use are computed.
    """

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        raise NotImplementedError

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor | None:
        """The gradient at input `index`, given those at the results. None stands for zero."""
        raise NotImplementedError(
            f"{node.scope or 'gradients'}: {type(self).__name__} has no gradient, so gradients of "
            "gradients cannot pass through it."
        )

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> Sequence[Tensor | None]:
        """`gradient` for several inputs. An op whose gradients share work overrides this one."""
        return [self.gradient(node, index, gradients) for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        """Say which kernel calls, or which view of an input, give the results."""
        raise NotImplementedError

    def __call__(self, *inputs: Tensor) -> Tensor:
        return Node(self, inputs).output()


class Node:
    __slots__ = ("condition", "inputs", "op", "outputs", "scope", "serial")

    def __init__(self, op: Op, inputs: Sequence[Tensor]) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.outputs: dict[Hashable, Tensor] = {}
        self.scope = _scope.get()
        self.condition = _condition.get()
        # Inputs exist before their users, so the order of making is an order of evaluation.
        self.serial: float = next(_serials)

    def output(self, key: Hashable = None) -> Tensor:
        if key not in self.outputs:
            self.outputs[key] = Tensor(*self.op.result(key, *self.inputs), self, key)
        return self.outputs[key]


class Tensor(Operators["Tensor"]):
    """An array of a static shape whose dtype is float32, int32 or bool."""

    __slots__ = ("_keras_mask", "dtype", "key", "node", "shape")

    def __init__(
        self, shape: Shape, dtype: str, node: Node | None = None, key: Hashable = None
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.node = node
        self.key = key
        # Which steps of a sequence are real. Layers pass it on, under the name that Keras uses.
        self._keras_mask: Tensor | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def op(self) -> Op | None:
        return self.node.op if self.node else None

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.node.inputs if self.node else ()

    @property
    def T(self) -> Tensor:
        return self._operate("transpose", self)

    def numpy(self) -> NDArray[Any]:
        """Compute the value, from the variables as they are now."""
        # Looked up late, as in `_operate`: both modules are built on this one.
        return importlib.import_module("crosstrain._plan.function").evaluate([self])[0]

    def _operate(self, name: str, *arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Operators) and not isinstance(argument, Tensor):
                return argument._operate(name, *arguments)
        return getattr(importlib.import_module("crosstrain._graph.ops"), name)(*arguments)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        value = self.numpy()
        return value if dtype is None else value.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the host

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        value = self.numpy()
        try:
            return value.__dlpack__(**options)
        except TypeError:  # NumPy before 2.1 takes no options
            return value.__dlpack__()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __round__(self, digits: int | None = None) -> float:
        return round(self.item(), digits)

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __index__(self) -> int:
        if self.shape or self.dtype != "int32":
            raise TypeError(f"Expected a whole number, got {self!r}.")
        return int(self)

    def __str__(self) -> str:
        """The value, if it can be computed now."""
        try:
            return str(self.numpy())
        except TypeError:
            return repr(self)

    def __format__(self, specification: str) -> str:
        return format(self.numpy(), specification) if specification else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar tensor has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} shape={self.shape} dtype={self.dtype}>"


class Placeholder(Tensor):
    """A leaf whose value is given each time that a plan runs."""

    __slots__ = ("name",)

    def __init__(self, shape: Shape, dtype: str = "float32", name: str = "placeholder") -> None:
        super().__init__(shape, dtype)
        self.name = name


class Constant(Tensor):
    """A leaf that holds an array."""

    __slots__ = ("array",)

    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(array.shape, array.dtype.name)
        self.array = array

    def numpy(self) -> NDArray[Any]:
        return self.array.copy()

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape} dtype={self.dtype}>\n{self.array}"


def ancestors(roots: Iterable[Tensor], boundary: Container[Tensor] = ()) -> list[Tensor]:
    """The roots and all that they depend on, up to and including the boundary."""
    seen = dict.fromkeys(roots)
    stack = list(seen)
    while stack:
        tensor = stack.pop()
        if tensor not in boundary:
            for source in tensor.inputs:
                if source not in seen:
                    seen[source] = None
                    stack.append(source)
    return list(seen)


def nodes_in_order(roots: Iterable[Tensor], boundary: Container[Tensor] = ()) -> list[Node]:
    nodes = {t.node for t in ancestors(roots, boundary) if t.node and t not in boundary}
    return sorted(nodes, key=lambda node: node.serial)


def dependents(sources: Iterable[Tensor], nodes: Iterable[Node]) -> set[Tensor]:
    """The sources, and each result of the ordered `nodes` that depends on one of them."""
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs.values())
    return found
