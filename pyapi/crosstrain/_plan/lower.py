"""Walks a graph in order, and collects the kernel calls that its ops ask for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import DTYPES
from crosstrain._graph.ops.leaves import Fill
from crosstrain._graph.ops.loops import LoopValue
from crosstrain._graph.ops.views import Reshape, Transpose
from crosstrain._graph.tensor import (
    Constant,
    Node,
    Placeholder,
    Shape,
    Snapshot,
    Tensor,
    nodes_in_order,
)
from crosstrain._graph.view import Storage, View, dense_strides
from crosstrain._plan import arena, clusters
from crosstrain._plan.bias_sums import merge_bias_sums
from crosstrain._plan.calls import Exit, FaultWord, HostCall, KernelCall, LoopCall
from crosstrain._plan.copies import coalesce_copies
from crosstrain._plan.dependencies import CallList
from crosstrain._plan.epilogues import Producer, absorb
from crosstrain._plan.segments import Launcher
from crosstrain._plan.simplify import simplify
from crosstrain._plan.updates import batch_updates, fuse_updates_into_gemms
from crosstrain._plan.widening import Supports, widen

# Up to this size, a filled array is kept as a constant instead of being written on each step.
_LARGEST_CONSTANT_FILL = 4096


class Lowerer:
    """The planner's side of `Lowering`. After construction, each root lies in `result(root)`.

    Elementwise ops wait in one open cluster for each shape. A cluster becomes calls when anything
    outside it reads one of its values, so open clusters never depend on each other.
    """

    def __init__(
        self,
        roots: Sequence[Tensor],
        supports: Supports,
        fuse: bool,
        replacements: Mapping[Tensor, Tensor],
        given: Mapping[Tensor, View] | None = None,
    ) -> None:
        self.calls = CallList()
        self.placeholders: dict[Placeholder, View] = {}
        self._supports = supports
        self._fuses = fuse
        self._views = dict(given or {})
        self._dense_copies: dict[Tensor, View] = {}
        self._clusters: dict[Shape, list[clusters.Entry]] = {}
        self._awaited: dict[Tensor | Storage, set[Shape]] = {}  # the clusters that will write it
        self._readers: dict[Storage, set[Shape]] = {}  # the clusters that may still read it
        self._producers: dict[Tensor, Producer] = {}
        self._scope = ""

        self._copies = simplify(roots, replacements, supports)
        results = [self._copies[root] for root in roots]
        nodes = nodes_in_order(results)
        self._uses = Counter([*results, *(x for node in nodes for x in node.inputs)])
        self._orders = {n.inputs[0]: n.op.axes for n in nodes if isinstance(n.op, Transpose)}
        for node in nodes:
            self._scope = node.scope
            node.op.lower(node, self)
            self._follow_reshape(node)
        self._scope = ""
        self._flush_all()

    def result(self, root: Tensor) -> View:
        return self.view(self._copies[root])

    def dense_result(self, root: Tensor) -> View:
        return self.dense(self._copies[root])

    def copied(self, view: View, dtype: str | None = None) -> View:
        copy = View.dense(view.shape, dtype or view.dtype)
        self.calls.append(clusters.copy_call(view, copy, self._scope))
        return copy

    def assign(self, pairs: Sequence[tuple[View, View]], changed: set[Storage]) -> None:
        """Copy each (value, target), as if all at once. `changed` holds the targets' roots."""
        pairs = [
            (self.copied(value) if value.storage.root in changed else value, target)
            for value, target in pairs
            if not value.is_same_memory(target)
        ]
        for value, target in pairs:
            scope = getattr(target.storage.owner, "name", self._scope)
            self.calls.append(clusters.copy_call(value, target, scope))

    def optimise(self, kept: Sequence[View], pinned: set[Storage]) -> None:
        """Apply the rules. `kept` must outlast the calls, as must all memory that has an owner."""
        owned = [
            View.whole(each) for each, _, _ in self.calls.lifetimes() if each.owner is not None
        ]
        self.calls.append(end := Exit([*kept, *owned]))
        if self._fuses:
            merge_bias_sums(self.calls)
        widen(self.calls, self._supports)
        if self._fuses:
            coalesce_copies(self.calls, pinned)
            fuse_updates_into_gemms(self.calls)
        batch_updates(self.calls)
        self.calls.remove(end)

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
                array = np.repeat(view.storage.owner, tensor.size)
                copy = View.dense(tensor.shape, tensor.dtype, array)
            else:
                copy = self.copied(view)
            self._dense_copies[tensor] = copy
        return self._dense_copies[tensor]

    def aligned(self, tensor: Tensor, dense: bool = False) -> View:
        view = self.dense(tensor) if dense else self.view(tensor)
        view = view if view.has_aligned_rows else self.copied(view)
        view.storage.root.is_aligned = True
        return view

    def aligned_output(self, tensor: Tensor) -> View:
        view = self.output(tensor)
        view.storage.is_aligned = True
        return view

    def modifiable(self, tensor: Tensor) -> View:
        view = self.view(tensor)
        # Readers of the old value go first, so that the copy may turn out to be needless.
        for shape in sorted(self._readers.pop(view.storage, set()) & self._clusters.keys()):
            self._flush(shape)
        return self.copied(view)

    def wanted(self, node: Node) -> Mapping[Any, Tensor]:
        return {key: tensor for key, tensor in node.outputs.items() if self._uses[tensor]}

    def order_of_use(self, tensor: Tensor) -> tuple[int, ...]:
        is_only_transposed = tensor in self._orders and self._uses[tensor] == 1
        return self._orders[tensor] if is_only_transposed else tuple(range(tensor.ndim))

    def output(self, tensor: Tensor, view: View | None = None) -> View:
        view = self._views[tensor] = view or View.dense(tensor.shape, tensor.dtype)
        return view

    def bind(self, tensor: Tensor, view: View) -> None:
        self._views[tensor] = view

    def store(self, tensor: Tensor, target: View) -> None:
        self._join(clusters.Entry(tensor, self._scope, target), target.storage)

    def defer(self, node: Node) -> None:
        tensor = node.output()
        candidates = [
            (self.calls.position(self._producers[x].call), index, x)
            for index, x in enumerate(node.inputs)
            if self._fuses and x in self._producers and self._uses[x] == 1
        ]
        if candidates:
            ready = {
                x: self.view(x)
                for x in node.inputs
                if not isinstance(x.op, Fill) and tensor.shape not in self._awaited.get(x, ())
            }
            # Of two calls, the later one can add the other's result without moving.
            for _, index, x in sorted(candidates, reverse=True):
                if absorb(node, index, self._producers[x], ready, self.calls):
                    self._views[tensor], self._producers[tensor] = ready[x], self._producers[x]
                    return
        self._join(clusters.Entry(tensor, self._scope), tensor)

    def fault(self, message: str) -> View:
        word = FaultWord(f"{self._scope}: {message}" if self._scope else message)
        return View.dense((), "int32", word)

    def emit(self, kernel: str, epilogue_of: Tensor | None = None, **fields: Any) -> None:
        call = KernelCall(kernel, self._scope, **fields)
        self.calls.append(call)
        if epilogue_of is not None:
            is_dense = self._views[epilogue_of].is_dense
            self._producers[epilogue_of] = Producer(call, epilogue_of.shape[-1], is_dense)

    def gathered(self, tensors: Sequence[Tensor]) -> View:
        row, start = View.dense((sum(x.size for x in tensors),), "float32"), 0
        for view in [self.view(x) for x in tensors]:
            target = row.restrided(view.shape, dense_strides(view.shape), start)
            self.calls.append(clusters.copy_call(view, target, self._scope))
            start += view.size
        return row

    def host(
        self,
        work: str,
        function: Callable[..., None],
        reads: Sequence[View],
        writes: Sequence[View],
    ) -> None:
        kind = "custom" if isinstance(function, Launcher) else "host"
        self.calls.append(HostCall(kind, self._scope, work, function, reads, writes))

    def loop(
        self,
        times: int | None,
        given: Mapping[Tensor, View],
        results: Sequence[tuple[Tensor, View]],
        unrolled: bool,
        goes_on: View | None = None,
    ) -> None:
        self._flush_all()
        leaves = {x: LoopValue.like(x) for x in given}
        views = {leaves[x]: view for x, view in given.items()}
        body = Lowerer([x for x, _ in results], self._supports, self._fuses, leaves, views)
        body._scope = self._scope
        states = {target.storage.root for _, target in results if not target.advance}
        body.assign([(body.result(x), target) for x, target in results], states)
        outside = {view.storage.root for view in (*given.values(), *(x for _, x in results))}
        body.optimise([View.whole(storage) for storage in outside], outside)
        arena.gather_scratch(body.calls, outside)
        self.calls.append(LoopCall(self._scope, times, list(body.calls), unrolled, goes_on))

    def _leaf(self, tensor: Tensor) -> View:
        if isinstance(tensor.op, Fill):
            array: Any = np.array([tensor.op.bits], np.uint32).view(tensor.op.register_type)
            array = array.astype(DTYPES[tensor.dtype].numpy)
            return View.dense((), tensor.dtype, array).broadcast(tensor.shape)
        assert tensor.node is None, tensor.op
        if isinstance(tensor, LoopValue):
            raise ValueError(
                f"{self._scope or 'scan'}: a value from inside a loop is used outside it, as by "
                "add_loss() or assign(). Return it from the loop, or give the RNN unroll=True."
            )
        if isinstance(tensor, Constant | Snapshot):
            constant = tensor.settled() if isinstance(tensor, Snapshot) else tensor
            return View.dense(tensor.shape, tensor.dtype, constant.array)
        view = View.dense(tensor.shape, tensor.dtype, tensor)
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
                self._readers.setdefault(self.view(operand).storage, set()).add(shape)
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
        for call in clusters.fuse(entries, self._views, self._uses):
            self.calls.append(call)

    def _flush_all(self) -> None:
        for shape in list(self._clusters):
            self._flush(shape)
