"""Functions that make functions: one's gradient, and one whose gradient is written by hand."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.dtypes import is_float
from crosstrain._graph.operators import public
from crosstrain._graph.ops.arguments import as_integers
from crosstrain._graph.ops.leaves import Read
from crosstrain._graph.ops.views import Reshape, split_sizes
from crosstrain._graph.tensor import Tensor, ancestors
from crosstrain._graph.variable import Variable
from crosstrain._keras import tree
from crosstrain._keras.engine.eager import is_array
from crosstrain._keras.tape import GradientTape


@public()
def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function with the arguments of `f`, which gives the gradient of the sum of its result.

    `argnums` is the position of the argument to differentiate by, or a tuple of positions for a
    tuple of gradients. Such an argument may be a list or a dict of arrays or variables. Each
    gradient has its argument's shape, and is zero where that has no effect.

    >>> ops.grad(lambda x, y: x * x * y)(np.array([1.0, 2.0]), 10.0).numpy()
    array([20., 40.], dtype=float32)
    """
    numbers = as_integers(argnums, "grad", "argnums")

    @functools.wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise ValueError(
                f"grad: expected argnums among the {len(args)} positional arguments, got {argnums}."
            )
        arguments = list(args)
        with GradientTape(watch_accessed_variables=False) as tape:
            for number in {number % len(args) for number in numbers}:
                arguments[number] = tree.map_leaves(_source, args[number])
                tape.watch(arguments[number])
            result = tree.map_leaves(ops.as_tensor, f(*arguments, **kwargs))
        sources = tuple(arguments[number] for number in numbers)
        found = tape.gradient(result, sources, unconnected_gradients="zero")
        return found if isinstance(argnums, list | tuple) else found[0]

    return gradient


def _source(value: Any) -> Tensor:
    """A tensor of its own, so that an array which is given twice has a gradient for each place."""
    x = value if isinstance(value, Variable) else ops.as_tensor(value)
    if not is_float(x.dtype):
        raise TypeError(f"grad: expected floats to differentiate by, got {x.dtype}. Cast them.")
    if isinstance(x, Variable):
        return x
    own = Reshape(x.shape)(x)
    own._keras_mask = x._keras_mask
    return own


@public()
def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that returns its result, and the function for that result's gradient.

    The second takes the gradient at each result, and returns one for each tensor among the
    arguments, or None. It may be written as `(upstream)` or as `(*args, upstream)`. If `f` reads
    trainable variables, it also takes `variables`, and returns a list of their gradients second.

    >>> @ops.custom_gradient
    ... def straight_through_round(x):
    ...     return ops.round(x), lambda upstream: upstream
    >>> ops.grad(lambda x: 3 * straight_through_round(x))(np.array([0.2, 1.7])).numpy()
    array([3., 3.], dtype=float32)
    """
    where = f"custom_gradient '{getattr(f, '__name__', f)}'"

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        args = tree.map_leaves(lambda x: ops.as_tensor(x) if is_array(x) else x, args)
        returned = f(*args, **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise TypeError(f"{where}: expected it to return (result, gradient function).")
        outputs = tree.map_leaves(ops.as_tensor, returned[0])
        rule = _Rule(where, returned[1], args, outputs)
        floats = [x for x in tree.flatten(outputs) if is_float(x.dtype)]
        if len(floats) < 2:
            results = [ops.custom_gradient(x, rule.sources, lambda g: rule([g])) for x in floats]
        else:  # as one row, so that the rule sees all the gradients at once
            row = ops.concatenate([ops.reshape(x, -1) for x in floats], 0)
            row = ops.custom_gradient(row, rule.sources, lambda g: rule(_parts(g, floats)))
            results = _parts(row, floats)
        return tree.map_leaves(lambda x: results.pop(0) if is_float(x.dtype) else x, outputs)

    return decorated


def _parts(row: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(split_sizes(row, [x.size for x in like], 0), like, strict=True)
    return [ops.cast(ops.reshape(part, x.shape), x.dtype) for part, x in pairs]


class _Rule:
    """Calls a user's gradient function in the way that its signature asks, and checks it."""

    def __init__(self, where: str, function: Any, args: tuple[Any, ...], outputs: Any) -> None:
        self._where, self._function, self._args, self._outputs = where, function, args, outputs
        self._inputs = [x for x in tree.flatten(args) if isinstance(x, Tensor)]
        given = set(self._inputs)
        inside = (x for x in ancestors(tree.flatten(outputs), given) if x not in given)
        reads = (x.op.variable for x in inside if isinstance(x.op, Read))
        self._variables = [v for v in dict.fromkeys(reads) if v.trainable and is_float(v.dtype)]
        self.sources: list[Tensor] = [*self._inputs, *self._variables]

    def __call__(self, gradients: list[Tensor]) -> list[Tensor | None]:
        upstream = tree.map_leaves(
            lambda x: gradients.pop(0) if is_float(x.dtype) else None, self._outputs
        )
        found, at_variables = self._called(upstream), []
        if self._variables:
            found, at_variables = found
        found, leaves = tree.flatten(found), tree.flatten(self._args)
        if len(found) == len(leaves):
            found = [g for g, x in zip(found, leaves, strict=True) if isinstance(x, Tensor)]
        found = [g if g is None else ops.as_float(g) for g in (*found, *at_variables)]
        shapes, expected = [g if g is None else g.shape for g in found], self.sources
        if len(found) != len(expected) or any(
            shape not in (None, x.shape) for shape, x in zip(shapes, expected, strict=True)
        ):
            raise ValueError(
                f"{self._where}: expected gradients of the shapes {[x.shape for x in expected]}, "
                f"got {shapes}."
            )
        return found

    def _called(self, upstream: Any) -> Any:
        parameters = inspect.signature(self._function).parameters
        kinds = [parameter.kind for parameter in parameters.values()]
        extra = {"variables": self._variables} if self._variables else {}
        if extra and "variables" not in parameters and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise TypeError(
                f"{self._where}: it reads the variables {[v.name for v in self._variables]}, which "
                "would get no gradient. Pass them as arguments, or take `variables` in its "
                "gradient function."
            )
        if "upstream" in parameters and parameters["upstream"].kind.name == "KEYWORD_ONLY":
            return self._function(*self._args, upstream=upstream, **extra)
        takes_several = len(parameters.keys() - {"variables"}) > 1 or (
            inspect.Parameter.VAR_POSITIONAL in kinds
        )
        spread = takes_several and isinstance(upstream, list | tuple)
        return self._function(*(upstream if spread else [upstream]), **extra)
