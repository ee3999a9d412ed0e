"""Reverse-mode differentiation: gradients are more graph."""

from collections.abc import Container, Mapping, Sequence

from crosstrain._graph.dtypes import is_float
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.ops.elementwise import add, cast, gradient_dtype, if_taken
from crosstrain._graph.ops.leaves import Read, as_tensor, full
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import (
    Detached,
    Node,
    Snapshot,
    Tensor,
    ancestors,
    current_condition,
    dependents,
    nodes_in_order,
    predicated,
    scope,
)
from crosstrain._graph.trace import current_effects


def gradients(loss: Tensor, sources: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient of the sum of `loss` at each source, or None where it has no effect."""
    return backpropagate([(loss, full(loss.shape, 1.0))], sources)


def backpropagate(
    seeds: Sequence[tuple[Tensor, Tensor]],
    sources: Sequence[Tensor],
    boundary: Container[Tensor] = frozenset(),
) -> list[Tensor | None]:
    """Carry each (tensor, its gradient) back to the sources, but not beyond the boundary.

    A variable's gradient is the sum of those at its reads. None passes through an assignment.
    """
    seeds = [(as_tensor(tensor), as_tensor(gradient)) for tensor, gradient in seeds]
    nodes = nodes_in_order((tensor for tensor, _ in seeds), boundary)
    variables, detached = _stand_for_sources([x for x, _ in seeds], sources, boundary)
    active = dependents([*sources, *variables, *detached], nodes)
    found: dict[Tensor, Tensor] = {}
    outside = current_condition()

    def accumulate(tensor: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            assert not shapes_differ(gradient.shape, tensor.shape), (tensor.op, gradient, tensor)
            if tensor in detached:
                raise Detached.refusal("gradients")
            if gradient.dtype != gradient_dtype(tensor):
                gradient = cast(gradient, tensor.dtype)
            for each in {tensor, variables.get(tensor, tensor)}:
                found[each] = add(found[each], gradient) if each in found else gradient

    for tensor, gradient in seeds:
        accumulate(tensor, gradient)
    for node in reversed(nodes):
        known: Mapping[object, Tensor] = {
            key: found[t] for key, t in node.outputs.items() if t in found and t not in boundary
        }
        indices = [i for i, t in enumerate(node.inputs) if t in active and is_float(t.dtype)]
        if known and indices:
            with scope(node.scope):
                with predicated(outside if node.condition is None else node.condition):
                    results = _gradients_of(node, indices, known)
                    if current_condition() is not outside:
                        results = _leaving_branch(node, indices, results, boundary)
                for index, result in zip(indices, results, strict=True):
                    accumulate(node.inputs[index], result)
    return [found.get(source) for source in sources]


def _stand_for_sources(
    roots: Sequence[Tensor], sources: Sequence[Tensor], boundary: Container[Tensor]
) -> tuple[dict[Tensor, Tensor], set[Tensor]]:
    """The reads of sources that are variables, and the tensors that may have forgotten a source."""
    wanted, variables, detached = set(sources), dict[Tensor, Tensor](), set[Tensor]()
    # To a traced step, a tensor from outside is a constant.
    is_eager = (effects := current_effects()) is None or effects.is_eager
    has_eager_source = any(x._history for x in sources)
    for x in ancestors(roots, boundary):
        if isinstance(x.op, Read) and x.op.variable in wanted:
            variables[x] = x.op.variable
        elif is_eager and isinstance(x, Snapshot) and x.variable in wanted:
            variables[x] = x.variable
        elif is_eager and isinstance(x, Detached) and (has_eager_source or x.variables & wanted):
            detached.add(x)
    return variables, {x for x in detached - wanted if x not in boundary}


def _gradients_of(
    node: Node, indices: Sequence[int], known: Mapping[object, Tensor]
) -> Sequence[Tensor | None]:
    try:
        return node.op.gradients(node, indices, known)
    except NotImplementedError:
        if node.op.optional_kernel is None:
            raise
    # New tensors, so that an input which occurs twice has a gradient for each place.
    inputs = [Reshape(x.shape)(x) for x in node.inputs]
    seeds = [(node.op.plain(key, *inputs), gradient) for key, gradient in known.items()]
    return backpropagate(seeds, [inputs[index] for index in indices], frozenset(inputs))


def _leaving_branch(
    node: Node,
    indices: Sequence[int],
    results: Sequence[Tensor | None],
    boundary: Container[Tensor],
) -> list[Tensor | None]:
    """What an untaken branch computes may be NaN, so the gradients that leave it are zeroed."""

    def is_inside(x: Tensor) -> bool:
        return x not in boundary and x.node is not None and x.node.condition is node.condition

    return [
        result if result is None or is_inside(node.inputs[index]) else if_taken(result)
        for index, result in zip(indices, results, strict=True)
    ]
