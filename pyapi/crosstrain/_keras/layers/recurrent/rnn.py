"""Drives a cell along sequences of shape (batch, steps, features)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.ops.loops import Body
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import Variable
from crosstrain._keras import tree
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.recurrent import cells


class RNN(Layer):
    """Returns the last output or all of them, then with `return_state`, the last states.

    A masked step leaves the states as they are, and repeats the last output or gives zeros. With
    `stateful`, each batch starts from the states that the batch before it left.
    """

    def __init__(
        self,
        cell: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        zero_output_for_mask: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        is_stack = isinstance(cell, list | tuple)
        self.cell: Any = cells.StackedRNNCells(cell) if is_stack else cells.checked_cell(cell)
        self.state_size = cells.listed(self.cell.state_size)
        self.return_sequences, self.return_state = return_sequences, return_state
        self.go_backwards, self.stateful, self.unroll = go_backwards, stateful, unroll
        self.zero_output_for_mask = zero_output_for_mask
        self.states: list[Variable] | None = None
        if not self.trainable:
            self.cell.trainable = False

    def build(self, sequences_shape: Any, initial_state_shape: Any = None) -> None:
        more_axes = [] if self._has_plain_cell else ["..."]
        shapes.expect(sequences_shape, "batch", "steps", "features", *more_axes)
        batch = sequences_shape[0]
        if self.stateful and batch is None:
            raise ValueError(
                "expected a fixed batch size, since the layer is stateful. "
                "Start the model with Input(shape, batch_size=...)."
            )
        cells.build_once(self.cell, (batch, *sequences_shape[2:]))
        if self.stateful:
            firsts = tree.flatten(self.get_initial_state(batch))
            self.states = [Variable(np.zeros(x.shape), None, False, "state") for x in firsts]

    def get_initial_state(self, batch_size: int) -> list[Any]:
        """The states before the first step, each with `batch_size` rows."""
        return cells.initial_states(self.cell, batch_size)

    def reset_state(self) -> None:
        """Set the states of a stateful layer back to zeros."""
        for state in self.states or ():
            state.assign(np.zeros(state.shape))

    reset_states = reset_state

    def call(
        self,
        sequences: Tensor,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = False,
    ) -> Any:
        shapes.expect(sequences, "batch", "steps", "features", "...")
        if not sequences.shape[1]:
            raise ValueError(f"expected at least one step, got shape {sequences.shape}.")
        nest = self.get_initial_state(sequences.shape[0])
        firsts = self._first_states(nest, initial_state)
        masks = [] if mask is None else [_steps_mask(mask, sequences)]
        sequences = ops.as_float(sequences)
        if self._has_plain_cell:
            shapes.expect(sequences, "batch", "steps", self.cell.kernel.shape[0])
        if self._fuses(training):
            outputs, lasts = self.cell._run_fused(
                sequences, firsts, masks[0] if masks else None, self.go_backwards, training
            )
            last_output = lasts[0]
        else:
            outputs, last_output, lasts = self._loop(sequences, firsts, masks, nest, training)
        output = outputs if self.return_sequences else last_output
        if not self.return_sequences:
            masks = [each[:, 0 if self.go_backwards else -1] for each in masks]
        if masks and self.zero_output_for_mask:
            output = ops.where(shapes.aligned(masks[0], output), output, 0.0)
        if self.return_sequences and self.go_backwards:
            output = output[:, ::-1]
        for state, last in zip(self.states or (), lasts, strict=False):
            state.assign(last)
        return (output, *tree.pack(nest, lasts)) if self.return_state else output

    def _fuses(self, training: bool | None) -> bool:
        return self._has_plain_cell and not self.unroll and self.cell._fuses(training)

    def _loop(
        self, sequences: Tensor, firsts: list[Tensor], masks: list[Tensor], nest: Any, training: Any
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Each step's output, the last output, and the last states."""
        count = len(firsts)
        inputs, step = self._stepper(ops.swapaxes(sequences, 0, 1), nest, training)
        if not self._has_plain_cell:
            # The output rides along as one more state, so that a masked step can repeat it.
            size = cells.listed(cells.output_size(self.cell))
            firsts = [*firsts, ops.full((sequences.shape[0], *size), 0.0)]
        output_index = count % len(firsts)

        def body(states: list[Tensor], slices: list[Tensor]) -> Any:
            new = [ops.cast(x, sequences.dtype) for x in step(slices[0], states)]
            for is_real in slices[1:]:
                pairs = zip(new, states, strict=True)
                new = [ops.where(shapes.aligned(is_real, a), a, b) for a, b in pairs]
            return new, [new[output_index]]

        loop = _unrolled if self.unroll else ops.scan
        firsts = [ops.cast(x, sequences.dtype) for x in firsts]
        lasts, (outputs,) = loop(
            body, firsts, [inputs, *map(ops.transpose, masks)], self.go_backwards
        )
        return ops.swapaxes(outputs, 0, 1), lasts[output_index], lasts

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None or not self.return_sequences:
            return None
        return ops.as_tensor(mask)[:, ::-1] if self.go_backwards else mask

    @property
    def _has_plain_cell(self) -> bool:
        return type(self.cell).call is cells._Cell.call

    def _first_states(self, nest: Any, given: Any) -> list[Tensor]:
        defaults = [ops.as_float(state) for state in tree.flatten(nest)]
        if self.states and len(self.states[0]) != len(defaults[0]):
            raise ValueError(
                f"expected batches of {len(self.states[0])} samples, since the layer is stateful, "
                f"got {len(defaults[0])}. Set batch_size, and leave out a partial last batch."
            )
        if given is None:
            return [ops.as_float(state) for state in self.states or defaults]
        states = [ops.as_float(state) for state in tree.flatten(given)]
        expected, found = ([state.shape for state in each] for each in (defaults, states))
        if expected != found:
            raise ValueError(f"expected an initial_state of the shapes {expected}, got {found}.")
        return states

    def _stepper(
        self, inputs: Tensor, nest: Any, training: bool | None
    ) -> tuple[Tensor, Callable[[Tensor, list[Tensor]], list[Tensor]]]:
        """What to loop over, with the steps first, and the function of one step."""
        if self._has_plain_cell:
            return self.cell._prepare(inputs, training)

        def step(x: Tensor, states: list[Tensor]) -> list[Tensor]:
            output, new = self.cell(x, tree.pack(nest, states))
            new = [*tree.flatten(new), output]
            expected, found = ([state.shape for state in each] for each in (states, new))
            if expected != found:
                raise ValueError(
                    f"expected the cell's states and output to have the shapes {expected}, "
                    f"got {found}. Set its state_size and output_size to match."
                )
            return new

        return inputs, step


def _steps_mask(mask: Any, sequences: Tensor) -> Tensor:
    mask = ops.cast(mask, "bool")
    if mask.shape != sequences.shape[:2]:
        raise ValueError(f"expected a mask of shape {sequences.shape[:2]}, got {mask.shape}.")
    return mask


def _unrolled(
    body: Body, states: Sequence[Any], sequences: Sequence[Any], reverse: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """`scan`, with the body traced once for each step."""
    order = slice(None, None, -1 if reverse else 1)
    steps = zip(*(ops.split_sizes(x, [1] * len(x), 0) for x in sequences), strict=True)
    results = []
    for slices in list(steps)[order]:
        states, outputs = body(list(states), [ops.squeeze(x, 0) for x in slices])
        results.append(outputs)
    return list(states), [ops.stack(each) for each in zip(*results[order], strict=True)]
