"""Gives a batch to a model's `train_step`, `test_step` or `predict_step`, and takes its results."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from crosstrain._graph import host, ops
from crosstrain._graph.dtypes import STRING
from crosstrain._graph.tensor import Placeholder, Tensor, ancestors
from crosstrain._graph.trace import Effects, current_effects, trace
from crosstrain._graph.variable import Total
from crosstrain._keras import tree
from crosstrain._keras.config import is_ours
from crosstrain._keras.data.examples import Examples, spec_of
from crosstrain._keras.data.packing import pack_x_y_sample_weight
from crosstrain._keras.models.logs import Logs, readers_of, results_of
from crosstrain._keras.pending import Pending, noting_results
from crosstrain._training.shard import current_shard, summed_with_state

_REHEARSED_ROWS = 1024  # unless a batch has fewer


class Step:
    """What a runner traces. `mode` is train, test or predict."""

    def __init__(self, model: Any, mode: str, examples: Examples) -> None:
        if hasattr(model, f"make_{mode}_function"):
            raise NotImplementedError(
                f"{model._where}: make_{mode}_function() would never be called. Override "
                f"{mode}_step() instead."
            )
        self._model, self._mode = model, mode
        self._where = f"{model._where}: {mode}_step"
        self._present = tree.map_leaves(lambda leaf: leaf is not None, examples.nest)
        self._is_one_tuple = examples.is_one_tuple
        self._readers: dict[str, Callable[[], Any]] = {}
        # After a rehearsal: the data's arrays, the host's results, and which the device reads.
        self._rehearsed: tuple[list[host.Rehearsed], list[host.Rehearsed]] | None = None
        self._loaded: list[host.Rehearsed] = []
        self.rehearsed_as: Any = None

    def __call__(self, batch: list[Tensor]) -> Sequence[Tensor]:
        with self.unpacked(batch) as data:
            outputs = self._run(*data)
        if effects := current_effects():
            self._check(outputs, effects)
        return outputs

    def logs(self, wanted: Callable[[str], bool] = bool) -> Logs:
        return results_of({name: read for name, read in self._readers.items() if wanted(name)})

    def rehearse(self, examples: Examples, batch_size: int) -> None:
        """Find out, on the first rows, what the host must compute for this step."""
        arrays = examples[: min(batch_size, _REHEARSED_ROWS)].arrays
        data = [
            host.Rehearsed((len(array), *spec[0]), spec[1], operator.itemgetter(index))
            for index, array in enumerate(arrays)
            for spec in [spec_of(array, examples.dtypes[index])]
        ]
        rehearsal = host.Rehearsal(arrays)
        with trace() as effects, host.staged(rehearsal):
            outputs = self._run(*self._nested(data))
        self._check(outputs, effects)
        used = set(ancestors([*outputs, *effects.tensors]))
        self._rehearsed = data, rehearsal.results
        self._loaded = [x for x in (*data, *rehearsal.results) if x in used]
        if not self._loaded:
            raise ValueError(f"{self._where}: it reads none of the data.")

    def fields_of(self, examples: Examples) -> tuple[list[Any], list[str | None]]:
        """The arrays that the plan loads, and their dtypes in the graph."""
        arrays = examples.arrays
        if self._rehearsed is None:
            return arrays, examples.dtypes
        given = dict(zip(self._rehearsed[0], examples.dtypes, strict=True))
        dtypes = [given.get(x, x.dtype) for x in self._loaded]
        return [x.recipe(arrays) for x in self._loaded], dtypes

    @contextlib.contextmanager
    def unpacked(self, batch: Sequence[Tensor]) -> Iterator[tuple[Any, Any, Any]]:
        """The batch as (x, y, sample_weight), for use inside the block."""
        if self._rehearsed is None:
            yield self._nested(batch)
            return
        loaded = dict(zip(self._loaded, batch, strict=True))
        data, results = (
            [loaded.get(x, Placeholder((len(batch[0]), *x.shape[1:]), x.dtype)) for x in group]
            for group in self._rehearsed
        )
        with host.staged(host.Replay(data, results)):
            yield self._nested(data)

    def _nested(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        return tree.map_leaves(lambda there: next(remaining) if there else None, self._present)

    def _run(self, x: Any, y: Any, weights: Any) -> list[Tensor]:
        model, shard, effects = self._model, current_shard(), current_effects()
        data = tuple(x) if self._is_one_tuple else pack_x_y_sample_weight(x, y, weights)
        if self._mode == "predict":
            return self._outputs(model.predict_step(data))
        if self._mode == "train":
            shard.state.update(dict.fromkeys(model.non_trainable_weights))
        with noting_results() as noted:
            logs = getattr(model, f"{self._mode}_step")(data)
        self._readers = readers_of(model, self._mode, logs, noted)
        if not model.built and is_ours(type(model).build):
            model.built = True  # its step has made what it needs, perhaps without a `call`
        if effects:
            summed_with_state()
            sums = (variable for metric in model._all_metrics() for variable in metric.variables)
            # One that the step only reads must keep its value on every rank.
            shard.sums[:] = dict.fromkeys(
                x for x in sums if isinstance(x, Total) or x in effects.assignments
            )
        return []

    def _outputs(self, y_pred: Any) -> list[Tensor]:
        if any(x is None for x in tree.flatten(y_pred)):
            raise TypeError(f"{self._where}: expected tensors to be returned, got None.")
        self._model._output_nest = tree.map_leaves(lambda _: 0, y_pred)
        return [ops.as_tensor(x) for x in tree.flatten(y_pred)]

    def _check(self, outputs: Sequence[Tensor], effects: Effects) -> None:
        for x in ancestors([*outputs, *effects.tensors]):
            if isinstance(x, Pending):
                raise TypeError(
                    f"{self._where}: the result of the metric '{x.name}' is computed on the host, "
                    "so it can only be logged. To compute with a running figure, keep it in a "
                    "keras.Variable."
                )
            if x.dtype == STRING:
                raise TypeError(
                    f"{self._where}: expected numbers, got text, which the device cannot use or "
                    "return. Put it through TextVectorization or StringLookup."
                )
