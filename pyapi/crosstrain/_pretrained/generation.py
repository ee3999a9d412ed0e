"""Continues prompts, a token at a time, over a key-value cache."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, graph
from crosstrain._pretrained.cache import KeyValueCache
from crosstrain._pretrained.text import Tokenizer

# A prompt is read in chunks of these widths, so that a few plans serve every length.
_WIDE, _NARROW = 128, 16
_LEAST_CAPACITY = 128
Ids = NDArray[np.int32]


@dataclass
class Sampler:
    """Chooses on the host, so that new settings need no new plan."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float
    random: np.random.Generator

    def __post_init__(self) -> None:
        if self.temperature is None:
            self.temperature = 0.0 if self.top_k is None and self.top_p is None else 1.0
        checks.number("generate", "temperature", self.temperature, 0)
        checks.positive("generate", "repetition_penalty", self.repetition_penalty)
        if self.top_k is not None:
            checks.count("generate", "top_k", self.top_k)
        if self.top_p is not None:
            checks.number(
                "generate", "top_p", checks.positive("generate", "top_p", self.top_p), 0, 1
            )

    def __call__(self, logits: NDArray[np.float32], seen: list[int]) -> int:
        if (penalty := self.repetition_penalty) != 1:
            logits[seen] *= np.where(logits[seen] > 0, 1 / penalty, penalty)
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise FloatingPointError(
                "generate: the logits are not finite. Look for NaN in the weights, or if the "
                "model is in float16, load it in bfloat16."
            )
        if not self.temperature:
            return best
        ids = np.arange(len(logits))
        if self.top_k is not None and self.top_k < len(ids):
            ids = np.sort(np.argpartition(-logits, self.top_k - 1)[: self.top_k])
        weights = np.exp((logits[ids].astype(np.float64) - logits[best]) / self.temperature)
        if self.top_p is not None and self.top_p < 1:
            # The fewest likeliest tokens that reach top_p.
            descending = np.sort(weights)[::-1]
            sums = descending.cumsum()
            weights[weights < descending[sums.searchsorted(self.top_p * sums[-1])]] = 0
        sums = weights.cumsum()
        return int(ids[sums.searchsorted(self.random.random() * sums[-1], "right")])


def capacity_for(longest: int, new: int) -> int:
    needed = _padded(longest) + new
    return max(_LEAST_CAPACITY, 1 << (needed - 1).bit_length())


def _padded(longest: int) -> int:
    """All but a prompt's last token fill whole chunks."""
    return -(-(longest - 1) // _NARROW) * _NARROW + 1


class Decoder:
    """One plan makes every token: the position is a variable, and the cache changes in place."""

    def __init__(self, model: Any, rows: int, capacity: int) -> None:
        self.cache = cache = KeyValueCache(rows, capacity)
        self.fingerprint = model._fingerprint()

        @graph.compile
        def advance(ids: Tensor) -> Tensor | None:
            with cache.appending(ids.shape[1]):
                logits = model(ids, training=False)
            return ops.cast(logits[:, 0], "float32") if ids.shape[1] == 1 else None

        self._advance = advance

    def continued(
        self, prompts: Sequence[Ids], new: int, sampler: Sampler, ends: Collection[int]
    ) -> Iterator[list[int | None]]:
        """Each row's next token, or None once it has ended."""
        width = _padded(max(map(len, prompts)))
        starts = [width - len(prompt) for prompt in prompts]
        ids = np.array([np.pad(p, (n, 0), "edge") for p, n in zip(prompts, starts, strict=True)])
        self.cache.starts.assign(np.array(starts, np.int32)[:, None])
        self.cache.filled.assign(0)
        while (left := ids.shape[1] - 1) > 0:
            chunk = _WIDE if left >= _WIDE else _NARROW
            self._advance(ids[:, :chunk])
            ids = ids[:, chunk:]
        seen = [prompt.tolist() for prompt in prompts]
        going = list(range(len(prompts)))
        for _ in range(new):
            logits = self._advance(ids)
            chosen: list[int | None] = [None] * len(prompts)
            for row in going:
                ids[row] = chosen[row] = token = sampler(logits[row], seen[row])
                seen[row].append(token)
            yield chosen
            if not (going := [row for row in going if chosen[row] not in ends]):
                return


def checked_ids(row: Any, vocabulary: int) -> Ids:
    ids = np.asarray(row)
    if not ids.size:
        raise ValueError("generate: expected at least one token in each prompt, got none.")
    if ids.ndim != 1 or ids.dtype.kind not in "iu":
        raise TypeError(
            "generate: expected text, a row of token ids, or a list of either, got a prompt of "
            f"{ids.dtype} {ids.shape}."
        )
    if len(outside := ids[(ids < 0) | (ids >= vocabulary)]):
        raise ValueError(f"generate: expected ids from 0 to {vocabulary - 1}, got {outside[0]}.")
    return ids.astype(np.int32)


def pieces(tokenizer: Tokenizer, prompt: Ids, tokens: Iterator[int]) -> Iterator[str]:
    """The text that the tokens add. A token may hold half a character, which waits for the rest."""
    ids = prompt[-8:].tolist()  # some decoders drop the space before a text's first word
    shown, text = len(tokenizer.decode(ids)), ""
    for token in tokens:
        ids.append(token)
        text = tokenizer.decode(ids)
        if len(text) > shown and not text.endswith("\N{REPLACEMENT CHARACTER}"):
            yield text[shown:]
            shown = len(text)
    if len(text) > shown:
        yield text[shown:]
