"""What an op may ask of the planner when it turns itself into kernel calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from crosstrain._graph.tensor import Node, Tensor
from crosstrain._graph.view import View


class Lowering(Protocol):
    def view(self, tensor: Tensor) -> View:
        """Where an input lies, with whatever strides it has."""

    def dense(self, tensor: Tensor) -> View:
        """Where an input lies in row-major order. It is copied if need be."""

    def aligned(self, tensor: Tensor, dense: bool = False) -> View:
        """An input with `has_aligned_rows`, which keeps them. It is copied if need be."""

    def aligned_output(self, tensor: Tensor) -> View:
        """New row-major memory for a result, which starts on 16 bytes."""

    def modifiable(self, tensor: Tensor) -> View:
        """A dense copy that the op may change. It is elided if nothing else needs the value."""

    def wanted(self, node: Node) -> Mapping[Any, Tensor]:
        """The node's results that are in use, by key."""

    def order_of_use(self, tensor: Tensor) -> tuple[int, ...]:
        """A result's axes as its reader sees them: reordered, if its only use is a transpose."""

    def output(self, tensor: Tensor, view: View | None = None) -> View:
        """New memory for a result. It is row-major unless given."""

    def bind(self, tensor: Tensor, view: View) -> None:
        """Say that a result lies in memory that already exists."""

    def store(self, tensor: Tensor, target: View) -> None:
        """Have a tensor written to `target` before anything reads that storage."""

    def defer(self, node: Node) -> None:
        """Have an elementwise node computed, in one call with its neighbours where possible."""

    def fault(self, message: str) -> View:
        """A word that a kernel sets to have IndexError(message) raised after the run."""

    def emit(self, kernel: str, epilogue_of: Tensor | None = None, **fields: Any) -> None:
        """Call a kernel. `epilogue_of` is the result that it writes through an epilogue."""

    def gathered(self, tensors: Sequence[Tensor]) -> View:
        """New memory that holds the tensors' elements in one row, and that the op may change."""

    def host(
        self,
        work: str,
        function: Callable[..., None],
        reads: Sequence[View],
        writes: Sequence[View],
    ) -> None:
        """Call Python between two native calls, with a DeviceArray for each dense view."""

    def loop(
        self,
        times: int | None,
        given: Mapping[Tensor, View],
        results: Sequence[tuple[Tensor, View]],
        unrolled: bool,
        goes_on: View | None = None,
    ) -> None:
        """On each iteration, compute each result into its view from the `given` tensors.

        Only an unrolled loop's views advance. The others stop early once `goes_on` is false.
        """
