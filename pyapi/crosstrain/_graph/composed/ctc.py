"""Connectionist temporal classification: labels for sequences whose alignment is unknown."""

import collections
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import logsumexp
from crosstrain._graph.composed.selection import argsort, take_along_axis
from crosstrain._graph.composed.through_numpy import through_numpy
from crosstrain._graph.composed.windows import padded_along
from crosstrain._graph.extents import differ
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor

_IMPOSSIBLE = -1e5  # a log probability. It is finite, so that too long a target has a gradient.


def _scores(where: str, scores: Any, *others: Tensor) -> Tensor:
    x = ops.cast(scores, "float32")
    if x.ndim != 3 or any(not y.ndim or differ(y.shape[0], x.shape[0]) for y in others):
        raise ValueError(
            f"{where}: expected scores of shape (batch, steps, classes) and the same batch "
            f"throughout, got {[y.shape for y in (x, *others)]}."
        )
    return x


@public()
def ctc_loss(
    target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0
) -> Tensor:
    """For each sample, minus the log probability of all the alignments that spell its target.

    `target` is (batch, labels), and `output` holds logits of shape (batch, steps, classes). The
    lengths say how much of each is real. The class `mask_index` is the blank.
    """
    labels, counts, steps = (ops.cast(x, "int32") for x in (target, target_length, output_length))
    logs = ops.log_softmax(_scores("ctc_loss", output, labels, counts, steps))
    batch, length = logs.shape[0], labels.shape[-1]
    counts, steps = (ops.reshape(x, (batch, 1)) for x in (counts, steps))
    blanks = ops.full((batch, length), mask_index, "int32")
    labels = ops.where(ops.position((length,)) < counts, labels, blanks)
    # The states are the labels, with a blank before, between and after them.
    pairs = ops.reshape(ops.stack([blanks, labels], -1), (batch, 2 * length))
    states = ops.concatenate([pairs, ops.full((batch, 1), mask_index, "int32")], 1)
    places = ops.position((2 * length + 1,))
    may_skip = (places >= 2) & (places % 2 == 1) & (states != _delayed(states, 2))
    emissions = ops.moveaxis(take_along_axis(logs, states[:, None], -1), 1, 0)

    def advance(carried: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (alpha,), (emission, is_real) = carried, slices
        moved = ops.where(places >= 1, _delayed(alpha, 1), alpha + _IMPOSSIBLE)
        skipped = ops.where(may_skip, _delayed(alpha, 2), alpha + _IMPOSSIBLE)
        total = logsumexp(ops.stack([alpha, moved, skipped]), 0)
        return [ops.where(is_real, total + emission, alpha)], []

    first = ops.broadcast_to(ops.where(places == 0, 0.0, _IMPOSSIBLE), states.shape)
    are_real = ops.position((logs.shape[1], 1, 1)) < steps
    (alpha,), _ = ops.scan(advance, [first], [emissions, are_real])
    is_end = (places == 2 * counts) | (places == 2 * counts - 1)
    return -logsumexp(ops.where(is_end, alpha, -np.inf), -1)


def _delayed(x: Tensor, by: int) -> Tensor:
    return ops.reshape(padded_along(x, 1, by, 0)[:, :-by], x.shape)


@public()
def ctc_decode(
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    """The labels (paths, batch, steps), padded with -1, and their scores (batch, paths).

    `inputs` is (batch, steps, classes). "greedy" takes each step's best class, and scores minus
    their sum. "beam_search" runs on the host, and scores the log probability.
    """
    lengths = ops.cast(sequence_lengths, "int32")
    x = _scores("ctc_decode", inputs, lengths)
    batch, steps, classes = x.shape
    blank = classes - 1 if mask_index is None else mask_index
    if strategy == "beam_search" and 1 <= top_paths <= beam_width:

        def search(logs: Any, lengths: Any) -> tuple[Any, Any]:
            labels = np.full((top_paths, batch, steps), -1)
            scores = np.full((batch, top_paths), -np.inf)
            for row, length in enumerate(lengths):
                beams = _beam_search(logs[row, :length], beam_width, blank)[:top_paths]
                for rank, (path, score) in enumerate(beams):
                    labels[rank, row, : len(path)], scores[row, rank] = path, score
            return labels, scores

        specs = [((top_paths, batch, steps), "int32"), ((batch, top_paths), "float32")]
        key = "ctc_decode", beam_width, blank
        labels, scores = through_numpy(key, search, [ops.log_softmax(x), lengths], specs)
        return labels, scores
    if strategy != "greedy":
        raise ValueError(
            "ctc_decode: expected the strategy 'greedy', or 'beam_search' with top_paths up to "
            f"beam_width, got {strategy!r}."
        )
    is_real, best = ops.position((steps,)) < ops.reshape(lengths, (batch, 1)), ops.argmax(x, -1)
    is_kept = is_real & (best != blank)
    if merge_repeated:
        is_kept = is_kept & (best + 1 != _delayed(best + 1, 1))
    labels = take_along_axis(ops.where(is_kept, best, -1), argsort(ops.cast(~is_kept, "int32")), -1)
    return labels[None], -ops.sum(ops.where(is_real, ops.max(x, -1), 0.0), 1, keepdims=True)


def _beam_search(logs: Any, width: int, blank: int) -> list[tuple[tuple[int, ...], float]]:
    """Prefix search. Each prefix has two scores: without a blank at its end, and with one."""
    beams: list[tuple[tuple[int, ...], list[float]]] = [((), [-np.inf, 0.0])]
    for step in logs:
        grown: dict[tuple[int, ...], list[float]] = collections.defaultdict(lambda: [-np.inf] * 2)
        likeliest = np.argsort(-step, kind="stable")[: width + 1].tolist()
        for path, scores in beams:
            for label in dict.fromkeys([*likeliest, blank, *path[-1:]]):
                for after_blank, score in enumerate(scores):
                    stays = label == blank or (not after_blank and path[-1:] == (label,))
                    totals, end = grown[path if stays else (*path, label)], label == blank
                    totals[end] = np.logaddexp(totals[end], score + step[label])
        beams = sorted(grown.items(), key=lambda beam: -np.logaddexp.reduce(beam[1]))[:width]
    return [(path, total) for path, ends in beams if (total := np.logaddexp.reduce(ends)) > -np.inf]
