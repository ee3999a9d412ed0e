"""Keeps a model's plans, and plans afresh when the model changes."""

import contextlib
from collections.abc import Iterator
from typing import Any

from crosstrain._keras import memory, tree
from crosstrain._keras.config import is_ours
from crosstrain._keras.data.examples import Examples, examples_of, input_specs
from crosstrain._keras.data.kinds import Data
from crosstrain._keras.data.sources import Source
from crosstrain._keras.engine.eager import works_on_host
from crosstrain._keras.engine.signatures import parameters_of
from crosstrain._keras.models.ranks import start_together
from crosstrain._keras.models.stepping import Stepping
from crosstrain._keras.models.steps import Step
from crosstrain._keras.runs.run import EagerRunner, ModelRunner
from crosstrain._keras.symbolic import Call, traces
from crosstrain._training.process_group import ALONE, current_process_group
from crosstrain._training.runner import Runner


class Planning(Stepping):
    _untracked = Stepping._untracked | {
        *("_runners", "_traced_as", "_output_nest", "_built_for", "_joined")
    }

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._runners: dict[tuple[Any, ...], Runner] = {}
        self._joined: Runner | None = None
        self._traced_as: Any = None
        self._built_for: Any = None  # the shape and dtype of each input, as first seen

    @contextlib.contextmanager
    def _source(
        self,
        mode: str,
        data: Data,
        batch_size: int | None,
        class_weight: Any = None,
        reused: bool = False,
    ) -> Iterator[Source]:
        is_stock = not self._has_own_step(mode)

        def checked(x: Any, y: Any, weights: Any) -> Examples:
            y, weights = (None, None) if mode == "predict" and is_stock else (y, weights)
            return examples_of(self, data.where, x, y, weights, class_weight, is_stock)

        asked: list[tuple[Examples, int]] = []

        def runner_for(examples: Examples, batch_size: int) -> ModelRunner:
            asked.append((examples, min(len(examples), batch_size)))
            return self._runner(mode, examples, batch_size)

        with (
            memory.explaining(self, mode, asked),
            contextlib.closing(
                data.source(checked, runner_for, batch_size, reused, is_stock)
            ) as source,
        ):
            if source.runner.process_group.size > 1:
                # After a first batch the ranks stay equal, and a copy for each costs too much.
                is_in_step = data.where.endswith("_on_batch") and self._joined is source.runner
                start_together(self, source, data.where, copies_state=not is_in_step)
                self._joined = source.runner
            yield source

    def _runner(self, mode: str, examples: Examples, batch_size: int) -> ModelRunner:
        workspace, rows = self._eager_plans.workspace, min(len(examples), batch_size)
        with workspace.device.lock:
            if self._built_for is None and not self._has_own_step(mode):
                self._build_from(input_specs(examples.nest[0], examples.dtypes, rows))
            process_group = ALONE if mode == "predict" else current_process_group()
            if self.run_eagerly and process_group.size > 1:
                raise ValueError("compile: run_eagerly needs one rank. Debug without mpiexec.")
            key = mode, tree.outline(examples.nest), examples.has_text, self.run_eagerly
            runner = self._runners.get(key)
            if not isinstance(runner, ModelRunner) or runner.process_group is not process_group:
                kind = EagerRunner if self.run_eagerly else ModelRunner
                self._runners[key] = runner = kind(self, Step(self, mode, examples), process_group)
            self._follow_changes()
            if runner.step.rehearsed_as != self._traced_as:
                if examples.has_text or works_on_host(self):
                    runner.step.rehearse(examples, rows)
                    runner.forget_plans()
                    self._accept_changes()
                runner.step.rehearsed_as = self._traced_as
            return runner

    def _follow_changes(self) -> None:
        """Make the steps that run from now on those of the model as it is now."""
        with self._eager_plans.workspace.device.lock:
            before, freezing = self._traced_as, self._accept_changes()
            if before != self._traced_as:
                self._joined = None
                for runner in self._runners.values():
                    runner.forget_plans()
            for runner in self._runners.values():
                runner.variant = freezing

    def _accept_changes(self) -> Any:
        """Also after a trace: what `call` itself adds to a list is no reason to trace again."""
        revisions, freezing = self._fingerprint()
        self._traced_as = revisions, [each._settings for each in self._optimizers().values()]
        return freezing

    def _build_from(self, inputs: Any) -> None:
        """Make every weight, by tracing a call that never runs."""
        if not self.built or not all(member.built for member in self._family()):
            takes_training = "training" in parameters_of(type(self).call)
            traces(Call(self, (inputs,), {"training": False} if takes_training else {}), self)

    def _count_inputs_and_outputs(self) -> tuple[int | None, int | None]:
        return None, None

    def _has_own_loss(self) -> bool:
        return not is_ours(self.compute_loss)

    def _holds_text_layers(self) -> bool:
        return works_on_host(self)

    def _columns_among(self, names: list[Any]) -> list[Any]:
        """Those of a pandas table that it takes by name; none if the table is one array to it."""
        has_space = any(hasattr(member, "get_encoded_features") for member in self._family())
        return names if has_space else []

    def _input_dtypes(self, x: Any) -> Any:
        return tree.map_leaves(
            lambda array: "float32" if array is not None and array.dtype == "uint8" else None, x
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy plans its steps afresh."""
        return {**super().__getstate__(), "_runners": {}, "_joined": None, "_traced_as": None}
