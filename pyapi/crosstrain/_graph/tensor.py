"""The graph: a tensor is a leaf, or one result of a node, which applies an op to tensors."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from crosstrain._graph.operators import PUBLIC, Operators
from crosstrain._graph.runtime import runtime

if TYPE_CHECKING:
    from crosstrain._graph.lowering import Lowering

Shape = tuple[int, ...]
Spec = tuple[Shape, str]  # a shape and a dtype

_serials = itertools.count()
_clock = [0]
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

    # Set if it has a `plain` twin, which takes its place on a backend without this kernel.
    optional_kernel: ClassVar[str | None] = None

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        raise NotImplementedError

    def gradient(self, node: Node, index: int, gradients: Mapping[Any, Tensor]) -> Tensor | None:
        """The gradient at input `index`, given those at the results. None stands for zero.

        An op that has a plain twin may leave this out.
        """
        raise NotImplementedError(
            f"{node.scope or 'gradients'}: {type(self).__name__} has no gradient."
        )

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> Sequence[Tensor | None]:
        """`gradient` for several inputs. An op whose gradients share work overrides this one."""
        return [self.gradient(node, index, gradients) for index in indices]

    @property
    def may_expand(self) -> bool:
        return self.optional_kernel is not None

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        """The same result, composed of simpler ops."""
        raise NotImplementedError

    def expansion(
        self, node: Node, keys: Sequence[Any], supports: Callable[[str], bool]
    ) -> Sequence[Tensor] | None:
        """Tensors that the planner should compute in place of these results, if any."""
        if self.optional_kernel is None or supports(self.optional_kernel):
            return None
        return [self.plain(key, *node.inputs) for key in keys]

    def identity(self, keys: Sequence[Any]) -> Hashable:
        """Equal in two traces if this op computes these results in the same way."""
        return self, *keys

    def lower(self, node: Node, lowering: Lowering) -> None:
        """Say which kernel calls, or which view of an input, give the results."""
        raise NotImplementedError

    def __call__(self, *inputs: Tensor) -> Tensor:
        return Node(self, inputs).output()


class History(NamedTuple):
    """What an eager tensor keeps alive, along the longest of its chains of inputs."""

    moment: int  # when it was made
    moments: int  # at how many different ones the chain has grown
    elements: int  # of the arrays that the chain holds

    @staticmethod
    def of(inputs: Sequence[Tensor]) -> History | None:
        """None if an input has no value yet."""
        now, moments, longest, added = _clock[0], 0, 0, 0
        for x in inputs:
            if (history := x._history) is None:
                return None
            moments = max(moments, history.moments + (history.moment != now))
            if x.node:
                longest = max(longest, history.elements)
            else:
                added += history.elements
        return History(now, moments, longest + added)


def tick() -> None:
    """A new moment begins whenever a value is read, or a variable changes."""
    _clock[0] += 1


class Node:
    __slots__ = ("condition", "history", "inputs", "op", "outputs", "scope", "serial")

    def __init__(self, op: Op, inputs: Sequence[Tensor]) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.outputs: dict[Hashable, Tensor] = {}
        self.scope = _scope.get()
        self.condition = _condition.get()
        self.history = History.of(self.inputs)
        # Inputs exist before their users, so the order of making is an order of evaluation.
        self.serial: float = next(_serials)

    def output(self, key: Hashable = None) -> Tensor:
        if key not in self.outputs:
            self.outputs[key] = Tensor(*self.op.result(key, *self.inputs), self, key)
        return self.outputs[key]


class Tensor(Operators["Tensor"]):
    """An array of a static shape. It is a value: nothing changes it once it is made."""

    __slots__ = ("_history", "_keras_mask", "_value", "dtype", "key", "node", "shape")

    def __init__(
        self, shape: Shape, dtype: str, node: Node | None = None, key: Hashable = None
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.node = node
        self.key = key
        self._history = node.history if node else None
        self._value: Constant | None = None  # once it has been read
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
        if self._value is None:
            array = runtime().evaluate(self)
            if self._history is None:
                return array
            self._value = Constant(array)
            tick()
        return self._value.numpy()

    def _operate(self, name: str, *arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Operators) and not isinstance(argument, Tensor):
                return argument._operate(name, *arguments)
        return PUBLIC["ops"][name](*arguments)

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
        if (value := self.numpy()).size != 1:
            raise ValueError(
                f"Expected one truth value, got the shape {self.shape}. Use ops.any or ops.all."
            )
        return bool(value)

    def __float__(self) -> float:
        return float(self._only_value())

    def __int__(self) -> int:
        return int(self._only_value())

    def __round__(self, digits: int | None = None) -> Any:
        if self.size != 1:
            return self._operate("round", self, digits or 0)
        return round(self.item(), digits)

    def _only_value(self) -> Any:
        if self.size != 1:
            raise TypeError(f"Expected a tensor of one number, got the shape {self.shape}.")
        return self.item()

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __index__(self) -> int:
        if self.shape or self.dtype not in ("int32", "uint8"):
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
        self._history = History(_clock[0], 0, array.size)

    def numpy(self) -> NDArray[Any]:
        return self.array.copy()

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape} dtype={self.dtype}>\n{self.array}"


class Detached(Constant):
    """The value of an eager tensor whose history had grown too long to keep."""

    __slots__ = ("variables",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.numpy())
        self._keras_mask = tensor._keras_mask
        self.variables: set[Tensor] = set()  # those that it came from
        for x in ancestors([tensor]):
            if isinstance(x, Snapshot):
                self.variables.add(x.variable)
            elif isinstance(x, Detached):
                self.variables |= x.variables

    @staticmethod
    def refusal(where: str) -> ValueError:
        return ValueError(
            f"{where}: a tensor has been carried through many eager steps, so only its value is "
            "left. Compute it anew, or inside graph.compile; or use ops.stop_gradient on it."
        )


class Snapshot(Tensor):
    """A variable's value at one time. It is copied only if the variable then changes."""

    __slots__ = ("__weakref__", "variable")

    def __init__(self, variable: Any) -> None:
        super().__init__(variable.shape, variable.dtype)
        self.variable = variable
        self._history = History(_clock[0], 0, variable.size)

    def settled(self) -> Constant:
        if self._value is None:
            self._value = Constant(self.variable._read())
        return self._value

    def numpy(self) -> NDArray[Any]:
        return self.variable._read() if self._value is None else self._value.numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (self.numpy(),)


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
