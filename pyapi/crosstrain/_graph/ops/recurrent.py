"""An LSTM or a GRU along (batch, steps, features), as one kernel call each way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crosstrain._graph.lowering import Lowering
from crosstrain._graph.ops.autodiff import backpropagate
from crosstrain._graph.ops.elementwise import cast, gradient_dtype, sigmoid, tanh, where
from crosstrain._graph.ops.leaves import Alias, full
from crosstrain._graph.ops.loops import scan
from crosstrain._graph.ops.matmul import MatMul, matmul
from crosstrain._graph.ops.reductions import wide_sum
from crosstrain._graph.ops.views import (
    Reshape,
    expand_dims,
    pad_with_zeros,
    reshape,
    split_sizes,
    swapaxes,
)
from crosstrain._graph.tensor import Node, Op, Spec, Tensor
from crosstrain._graph.view import View

_GATES = dict(lstm=4, gru=3)
_REALS = "inputs", "weights", "first_hidden", "gates", "outputs_gradient"


def _sizes(inputs: Sequence[Tensor]) -> dict[str, int]:
    return dict(batch=inputs[0].shape[0], steps=inputs[0].shape[1], units=inputs[1].shape[0])


def _views(given: Mapping[str, Tensor], lowering: Lowering) -> dict[str, View]:
    return {
        name: lowering.aligned(x, dense=True) if name in _REALS else lowering.dense(x)
        for name, x in given.items()
    }


@dataclass(frozen=True)
class Recurrent(Op):
    """Its inputs and results are named as in RecurrentArgs, and it also gives the "last_state"."""

    operands: tuple[str, ...]
    cell: str
    reverse: bool
    optional_kernel = "recurrent"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        batch, steps, units = _sizes(inputs).values()
        if key == "last_state":
            return (batch, units), "float32"
        dtype = "float32" if key == "states" else inputs[0].dtype
        return (batch, steps, 4 * units if key == "gates" else units), dtype

    def scanned(self, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The results that have a gradient. A GRU's `recurrent` is added to hidden · weights."""
        inputs, weights = given["inputs"], given["weights"]
        shape, parts = (inputs.shape[0], len(weights)), [len(weights)] * _GATES[self.cell]
        names = [name for name in ("inputs", "mask", "recurrent") if name in given]

        def body(states: list[Tensor], slices: list[Tensor]) -> Any:
            (hidden, state), now = states, dict(zip(names, slices, strict=True))
            terms = cast(matmul(hidden, weights), "float32") + now.get("recurrent", 0.0)
            if self.cell == "lstm":
                i, f, g, o = split_sizes(terms + now["inputs"], parts, -1)
                new_state = sigmoid(f) * state + sigmoid(i) * tanh(g)
                new_hidden = sigmoid(o) * tanh(new_state)
            else:
                x, h = split_sizes(now["inputs"], parts, -1), split_sizes(terms, parts, -1)
                update, reset = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
                candidate = tanh(x[2] + reset * (h[2] + given.get("candidate_bias", 0.0)))
                new_hidden = new_state = update * state + (1.0 - update) * candidate
            new = [cast(new_hidden, hidden.dtype), new_state]
            if "mask" in now:
                is_real = expand_dims(now["mask"], -1)
                new = [where(is_real, a, b) for a, b in zip(new, states, strict=True)]
            return new, [new[0], hidden]

        firsts = [
            given.get("first_hidden", full(shape, 0.0, inputs.dtype)),
            given.get("first_state", full(shape, 0.0)),
        ]
        lasts, stacks = scan(body, firsts, [swapaxes(given[x], 0, 1) for x in names], self.reverse)
        outputs, previous = (swapaxes(x, 0, 1) for x in stacks)
        return dict(outputs=outputs, previous=previous, last_state=lasts[1])

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        if key in ("states", "gates"):  # the gradient's plain twin does not read them
            shape, dtype = self.result(key, *inputs)
            return full(shape, 0.0, dtype)
        return self.scanned(dict(zip(self.operands, inputs, strict=True)))[key]

    def gradients(
        self, node: Node, indices: Sequence[int], gradients: Mapping[Any, Tensor]
    ) -> Sequence[Tensor | None]:
        if "previous" in gradients:
            return super().gradients(node, indices, gradients)
        outputs, weights = node.output("outputs"), node.inputs[1]
        seeds = (
            cast(gradients.get("outputs", full(outputs.shape, 0.0)), outputs.dtype),
            gradients.get("last_state", full(node.output("last_state").shape, 0.0)),
        )
        saved = node.output("states"), node.output("gates")
        backward = Node(RecurrentBackward(self), (*node.inputs, *saved, *seeds))
        terms = backward.output("recurrent" if self.cell == "gru" else "inputs")

        def gradient_at(name: str) -> Tensor:
            if name == "candidate_bias":
                return wide_sum(terms[..., -len(weights) :], (0, 1))
            if name != "weights":
                return backward.output(name)
            previous, rows = (
                reshape(x, (-1, x.shape[2])) for x in (node.output("previous"), terms)
            )
            return MatMul(gradient_dtype(weights))(swapaxes(previous, 0, 1), rows)

        return [gradient_at(self.operands[index]) for index in indices]

    def lower(self, node: Node, lowering: Lowering) -> None:
        views = _views(dict(zip(self.operands, node.inputs, strict=True)), lowering)
        is_trained = not lowering.wanted(node).keys().isdisjoint(("gates", "previous"))
        for name in ("outputs", "states", *(("gates", "previous") if is_trained else ())):
            views[name] = lowering.aligned_output(node.output(name))
        sizes = _sizes(node.inputs)
        lowering.emit("recurrent", None, cell=self.cell, reverse=self.reverse, **views, **sizes)
        last = views["states"].narrowed(1, 0 if self.reverse else sizes["steps"] - 1, 1)
        lowering.bind(node.output("last_state"), last.restrided(last.shape[::2], last.strides[::2]))


@dataclass(frozen=True)
class RecurrentBackward(Op):
    """Of the forward op's inputs, its states and gates, and the gradients at its outputs and its
    last state. A result is the gradient at the operand of its name."""

    forward: Recurrent
    optional_kernel = "recurrent_backward"

    def result(self, key: Any, *inputs: Tensor) -> Spec:
        like = inputs[-1] if key.startswith("first") else inputs[0]
        return like.shape, like.dtype

    def plain(self, key: Any, *inputs: Tensor) -> Tensor:
        own = [Reshape(x.shape)(x) for x in inputs[:-4]]
        given = dict(zip(self.forward.operands, own, strict=True))
        if key == "recurrent":
            given[key] = Alias()(full(inputs[0].shape, 0.0))
        results = self.forward.scanned(given)
        seeds = [(results["outputs"], inputs[-2]), (results["last_state"], inputs[-1])]
        (found,) = backpropagate(seeds, [given[key]], frozenset(given.values()))
        shape, dtype = self.result(key, *inputs)
        return full(shape, 0.0, dtype) if found is None else cast(found, dtype)

    def lower(self, node: Node, lowering: Lowering) -> None:
        op = self.forward
        names = *op.operands, "states", "gates", "outputs_gradient", "last_state_gradient"
        unread = "inputs", "candidate_bias", "first_hidden"
        given = {name: x for name, x in zip(names, node.inputs, strict=True) if name not in unread}
        views = _views(given, lowering)
        for name in ("inputs", "first_hidden", "first_state", *["recurrent"] * (op.cell == "gru")):
            views[f"{name}_gradient"] = lowering.aligned_output(node.output(name))
        sizes = _sizes(node.inputs)
        lowering.emit(
            "recurrent_backward", None, cell=op.cell, reverse=op.reverse, **views, **sizes
        )


def recurrent(
    cell: str, inputs: Tensor, weights: Tensor, reverse: bool, **optional: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The hidden state after each step, in the inputs' order, and the last state in float32."""
    units, gates = len(weights), _GATES[cell]

    def padded(x: Tensor, parts: int = 1) -> Tensor:
        """The kernels take multiples of 8 units. The added ones stay zero."""
        if units % 8 == 0:
            return x
        x = reshape(x, (*x.shape[:-1], parts, units))
        x = pad_with_zeros(x, [(0, 0)] * (x.ndim - 1) + [(0, -units % 8)])
        return reshape(x, (*x.shape[:-2], parts * x.shape[-1]))

    weights = pad_with_zeros(padded(cast(weights, inputs.dtype), gates), [(0, -units % 8), (0, 0)])
    given = dict(inputs=padded(inputs, gates), weights=weights)
    for name, x in optional.items():
        if x is not None:
            dtype = inputs.dtype if name in _REALS else "float32"
            given[name] = x if name == "mask" else padded(cast(x, dtype))
    node = Node(Recurrent(tuple(given), cell, reverse), list(given.values()))
    return node.output("outputs")[..., :units], node.output("last_state")[:, :units]
