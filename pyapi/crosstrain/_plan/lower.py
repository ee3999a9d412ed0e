"""Walks a graph in order, and collects the kernel calls that its ops ask for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import device_array
from crosstrain._graph.ops.leaves import Fill
from crosstrain._graph.ops.loops import LoopValue
from crosstrain._graph.ops.views import Reshape, Transpose
from crosstrain._graph.tensor import Constant, Node, Placeholder, Shape, Tensor, nodes_in_order
from crosstrain._graph.view import Storage, View, dense_strides
from crosstrain._plan import clusters
from crosstrain._plan.bias_sums import merge_bias_sums
from crosstrain._plan.epilogues import Producer, absorb
from crosstrain._plan.segments import Launcher
from crosstrain._plan.simplify import simplify
from crosstrain._plan.steps import FaultWord, HostStep, Repeat, Step, mentions

# Up to this size, a filled array is kept as a constant instead of being written on each step.
_LARGEST_CONSTANT_FILL = 4096


class Lowerer:
    """The planner's side of `Lowering`. After construction, each root lies in `result(root)`.

    Elementwise ops wait in one open cluster for each shape. A cluster becomes calls when anything
    outside it reads one of its values, so open clusters never depend on each other.
    """

    def __init__(
        self, roots: Sequence[Tensor], fuse: bool, given: Mapping[Tensor, View] | None = None
    ) -> None:
        self.steps: list[Step] = []
        self.placeholders: dict[Placeholder, View] = {}
        self._fuses = fuse
        self._in_loop = given is not None
        self._views = dict(given or {})
        self._dense_copies: dict[Tensor, View] = {}
        self._clusters: dict[Shape, list[clusters.Entry]] = {}
        self._awaited: dict[Tensor | Storage, set[Shape]] = {}  # the clusters that will write it
        self._producers: dict[Tensor, Producer] = {}
        self._gathering: dict[Step, tuple[View, View]] = {}  # copies, with their two ends
        self._fresh: list[Storage] = []
        self._scope = ""

        boundary = set(self._views)
        self._copies = simplify(roots, boundary)
        results = [self._copies[root] for root in roots]
        nodes = nodes_in_order(results, boundary)
        self._uses = Counter([*results, *(x for node in nodes for x in node.inputs)])
        self._orders = {n.inputs[0]: n.op.axes for n in nodes if isinstance(n.op, Transpose)}
        for node in nodes:
            self._scope = node.scope
            node.op.lower(node, self)
            self._follow_reshape(node)
        self._scope = ""
        self._flush_all()
        if fuse:
            merge_bias_sums(self.steps)
            kept = [*map(self.view, results), *(given or {}).values()]
            self._gather_in_place({view.storage for view in kept})

    def result(self, root: Tensor) -> View:
        return self.view(self._copies[root])

    def dense_result(self, root: Tensor) -> View:
        return self.dense(self._copies[root])

    def copied(self, view: View) -> View:
        copy = View.dense(view.shape)
        self.steps.append(clusters.copy_step(view, copy, self._scope))
        return copy

    def view(self, tensor: Tensor) -> View:
        self._wait_for(tensor)
        if tensor not in self._views:
            self._views[tensor] = self._leaf(tensor)
        self._wait_for(self._views[tensor].storage)
        return self._views[tensor]

    def dense(self, tensor: Tensor) -> View:
        view = self.view(tensor)
        if view.is_dense:
            return view
        if tensor not in self._dense_copies:
            if isinstance(tensor.op, Fill) and tensor.size <= _LARGEST_CONSTANT_FILL:
                copy = View.dense(tensor.shape, np.full(tensor.size, tensor.op.bits, np.uint32))
            else:
                copy = self.copied(view)
            self._dense_copies[tensor] = copy
        return self._dense_copies[tensor]

    def wanted(self, node: Node) -> Mapping[Any, Tensor]:
        return {key: tensor for key, tensor in node.outputs.items() if self._uses[tensor]}

    def order_of_use(self, tensor: Tensor) -> tuple[int, ...]:
        is_only_transposed = tensor in self._orders and self._uses[tensor] == 1
        return self._orders[tensor] if is_only_transposed else tuple(range(tensor.ndim))

    def output(self, tensor: Tensor, view: View | None = None) -> View:
        view = self._views[tensor] = view or View.dense(tensor.shape)
        self._fresh.append(view.storage)
        return view

    def bind(self, tensor: Tensor, view: View) -> None:
        self._views[tensor] = view

    def store(self, tensor: Tensor, target: View) -> None:
        self._join(clusters.Entry(tensor, self._scope, target), target.storage)

    def defer(self, node: Node) -> None:
        tensor = node.output()
        candidates = [
            (index, x)
            for index, x in enumerate(node.inputs)
            if self._fuses and x in self._producers and self._uses[x] == 1
        ]
        # Of two calls, the later one can add the other's result without moving.
        candidates.sort(key=lambda pair: -self.steps.index(self._producers[pair[1]].step))
        if candidates:
            ready = {
                x: self.view(x)
                for x in node.inputs
                if not isinstance(x.op, Fill) and tensor.shape not in self._awaited.get(x, ())
            }
            for index, x in candidates:
                if absorb(node, index, self._producers[x], ready, self.steps):
                    self._views[tensor], self._producers[tensor] = ready[x], self._producers[x]
                    return
        self._join(clusters.Entry(tensor, self._scope), tensor)

    def fault(self, message: str) -> View:
        return View.dense((), FaultWord(f"{self._scope}: {message}" if self._scope else message))

    def emit(self, kernel: str, epilogue_of: Tensor | None = None, **fields: Any) -> None:
        step = Step(kernel, fields, self._scope, self._fresh)
        self._fresh = []
        self.steps.append(step)
        if epilogue_of is not None:
            self._producers[epilogue_of] = Producer(step, epilogue_of.shape[-1])

    def gathered(self, tensors: Sequence[Tensor]) -> View:
        row, start = View.dense((sum(x.size for x in tensors),)), 0
        for view in [self.view(x) for x in tensors]:
            target = row.restrided(view.shape, dense_strides(view.shape), start)
            self.steps.append(clusters.copy_step(view, target, self._scope))
            self._gathering[self.steps[-1]] = view, target
            start += view.size
        return row

    def host(self, work: str, function: Callable[..., None], views: Sequence[View]) -> None:
        fields = {str(index): view for index, view in enumerate(views)}
        kind = "custom" if isinstance(function, Launcher) else "host"
        self.steps.append(
            HostStep(kind, fields, self._scope, self._fresh, work=work, function=function)
        )
        self._fresh = []

    def repeat(
        self, times: int, given: Mapping[Tensor, View], results: Sequence[tuple[Tensor, View]]
    ) -> None:
        if self._in_loop:
            raise NotImplementedError(
                f"{self._scope or 'scan'}: a loop inside a loop is not supported. "
                "Write the inner one as a Python loop."
            )
        self._flush_all()
        body = Lowerer([tensor for tensor, _ in results], self._fuses, given)
        outside = {view.storage for view in given.values()}
        for tensor, target in results:
            view = body.result(tensor)
            if view.fills_temporary and view.storage not in outside:
                view.storage.alias = target
            else:
                body.steps.append(clusters.copy_step(view, target, self._scope))
        self.steps.append(Repeat("repeat", {}, self._scope, times=times, body=body.steps))

    def _gather_in_place(self, kept: set[Storage]) -> None:
        """What is only made to be gathered is made where it goes, and needs no copy."""
        users = mentions(self.steps) if self._gathering else {}
        for step, (view, target) in self._gathering.items():
            if (
                view.fills_temporary
                and view.storage not in kept
                and users[view.storage][-1] is step
            ):
                view.storage.alias = target
                self.steps.remove(step)

    def _leaf(self, tensor: Tensor) -> View:
        if isinstance(tensor.op, Fill):
            return View.dense((), np.array(tensor.op.bits, np.uint32)).broadcast(tensor.shape)
        assert tensor.node is None, tensor.op
        if isinstance(tensor, LoopValue):
            raise ValueError(
                f"{self._scope or 'scan'}: a value from inside a loop is used outside it, as by "
                "add_loss() or assign(). Return it from the loop, or give the RNN unroll=True."
            )
        if isinstance(tensor, Constant):
            return View.dense(tensor.shape, device_array(tensor.array))
        view = View.dense(tensor.shape, tensor)
        if isinstance(tensor, Placeholder):
            self.placeholders[tensor] = view
        return view

    def _follow_reshape(self, node: Node) -> None:
        """An epilogue still reaches its result after a reshape."""
        if isinstance(node.op, Reshape):
            (x,) = node.inputs
            if x in self._producers and self._uses[x] == 1:
                self._producers[node.output()] = self._producers[x]

    def _join(self, entry: clusters.Entry, written: Tensor | Storage) -> None:
        shape = entry.tensor.shape
        for operand in entry.operands:
            if not isinstance(operand.op, Fill) and shape not in self._awaited.get(operand, ()):
                self.view(operand)
        self._clusters.setdefault(shape, []).append(entry)
        self._awaited.setdefault(written, set()).add(shape)
        if not self._fuses:
            self._flush(shape)

    def _wait_for(self, written: Tensor | Storage) -> None:
        for shape in sorted(self._awaited.get(written, ())):
            self._flush(shape)

    def _flush(self, shape: Shape) -> None:
        entries = self._clusters.pop(shape)
        for entry in entries:
            self._awaited[entry.target.storage if entry.target else entry.tensor].discard(shape)
        self.steps += clusters.fuse(entries, self._views, self._uses)

    def _flush_all(self) -> None:
        for shape in list(self._clusters):
            self._flush(shape)
