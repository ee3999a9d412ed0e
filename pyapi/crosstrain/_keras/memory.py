"""The memory that a model's step needs, and what would make it need less.

The figures come from planning the step of a copy of the model, whose variables take no memory.
"""

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosstrain._graph.dtypes import HALVES, is_float, size_of
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.variable import NarrowCopy, Variable
from crosstrain._keras import checks
from crosstrain._keras.data.examples import Examples, examples_of
from crosstrain._keras.data.kinds import DEFAULT_BATCH_SIZE, Batches, recognised
from crosstrain._keras.data.packing import unpack
from crosstrain._keras.engine.weight import blank_weights
from crosstrain._keras.layers.adapters import enable_lora
from crosstrain._keras.remat import RematScope
from crosstrain._lib._native import DeviceMemoryError
from crosstrain._training.blocks import Field

_LORA_RANK = 8
_WORTH_SAYING = 0.98  # of the memory that the step needs now


@dataclass(frozen=True)
class MemoryNeeded:
    """What one step holds on the device, in bytes. Print it.

    Attributes:
        batch_size: The samples in the step.
        weights: With their 16-bit copies, under a mixed policy.
        optimizer: Its moments, averages and accumulated gradients.
        temporaries: The batch, activations and gradients, which share memory by their lifetimes.
        available: What the device has free, with what the model holds there already.
        alternatives: If the step does not fit: changes, in words, with the total after each.
    """

    batch_size: int
    weights: int
    optimizer: int
    temporaries: int
    available: int = 0
    alternatives: tuple[tuple[str, int], ...] = ()

    @property
    def total(self) -> int:
        """Of the weights, the optimizer's state and the temporaries."""
        return self.weights + self.optimizer + self.temporaries

    @property
    def fits(self) -> bool:
        """Whether the total is within what is available."""
        return self.total <= self.available

    def __str__(self) -> str:
        verdict = "It fits in" if self.fits else "It does not fit in"
        parts = {name: getattr(self, name) for name in ("weights", "optimizer", "temporaries")}
        lines = [f"A step on a batch of {self.batch_size} needs {_readable(self.total)}:"]
        lines += [f"{_readable(size):>12}  {name}" for name, size in parts.items()]
        lines.append(f"{verdict} the {_readable(self.available)} available.")
        for heading, fit in (("These would fit:", True), ("These are not enough alone:", False)):
            chosen = [pair for pair in self.alternatives if (pair[1] <= self.available) == fit]
            lines += [heading] * bool(chosen)
            lines += [f"{_readable(size):>12}  {change}" for change, size in chosen]
        return "\n".join(lines)


def _readable(size: int) -> str:
    power = min(max(size.bit_length() - 1, 10) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB"


def memory_needed(
    model: Any, x: Any, y: Any, batch_size: int | None, available: float | None
) -> MemoryNeeded:
    where = "memory_needed"
    if y is not None:
        model._compiled(where)
    mode, data = "train" if model.compiled else "predict", recognised(where, x, y)
    if not isinstance(data, Batches):
        nest = data.nest
    elif first := data.stream.first():
        nest = unpack(first[0], where)
    else:
        raise ValueError(f"{where}: expected at least one batch, got none.")
    is_stock = not model._has_own_step(mode)
    x, y, weights = nest if mode == "train" or not is_stock else (nest[0], None, None)
    examples = examples_of(model, where, x, y, weights, None, is_stock)
    if batch_size is None:
        batch_size = len(examples) if data.is_batched else DEFAULT_BATCH_SIZE
    step = _Step(model, mode, examples[:1], checks.count(where, "batch_size", batch_size))
    if available is None:
        return step.judged(_available_to(model))
    return step.judged(int(checks.positive(where, "available", available)))


@contextlib.contextmanager
def explaining(model: Any, mode: str, asked: list[tuple[Examples, int]]) -> Iterator[None]:
    """Running out of memory then says what would fit. `asked` gets the data and the batch size."""
    try:
        yield
    except DeviceMemoryError as error:
        # A model that cannot be copied, or a host that is full too, leaves the error as it was.
        with contextlib.suppress(Exception):
            examples, rows = asked[0]
            needed = _Step(model, mode, examples[:1], rows).judged(_available_to(model))
            rest = "\nThe rest went to the data, to kernels' scratch memory, or to other steps."
            # A validation's step and a training's are judged in turn. One that misfits prevails.
            cause = vars(error).setdefault("cause", str(error))
            if not needed.fits or cause == str(error):
                error.args = (f"{cause}\n{needed}{rest * needed.fits}",)
        raise


def _variables_of(model: Any) -> list[Variable]:
    state = (x for optimizer in model._optimizers().values() for x in optimizer.variables)
    return [*model.variables, *state]


def _bytes_of(variable: Variable) -> int:
    return variable.size * size_of(variable.dtype)


def _available_to(model: Any) -> int:
    workspace = model._eager_plans.workspace
    device, held = workspace.device, workspace._arena.size if workspace._arena else 0
    for variable in _variables_of(model):
        for each in (variable, *variable._narrow_copies):
            on_host = isinstance(each._home, np.ndarray) and any(each._home.strides)
            if device in each._buffers or (on_host and device.uses_host_memory):
                held += _bytes_of(each)
    return device.native.free_memory() + held


def _blank(variable: Variable) -> Variable:
    blank = object.__new__(type(variable))
    for name in Tensor.__slots__:
        object.__setattr__(blank, name, getattr(variable, name))
    zeros = np.broadcast_to(np.zeros((), variable.dtype), variable.shape)
    vars(blank).update(vars(variable), _home=zeros, _buffers={}, _is_lent=False, _narrow_copies=())
    return blank


@dataclass(frozen=True)
class _Step:
    """A model's step, as it would be after some changes."""

    model: Any
    mode: str
    examples: Examples
    rows: int
    accumulation: int | None = None
    is_mixed: bool = False
    remats: bool = False
    adapts: bool = False
    has_narrow_weights: bool = False

    def judged(self, available: int) -> MemoryNeeded:
        needed = dataclasses.replace(self._needed(), available=available)
        if needed.fits:
            return needed
        with warnings.catch_warnings(action="ignore"):  # the step as it is has given them
            found = [pair for pair in self._alternatives(needed) if pair[1] < needed.total]
        useful = (x for x in found if x[1] <= max(available, _WORTH_SAYING * needed.total))
        return dataclasses.replace(needed, alternatives=tuple(useful))

    def _alternatives(self, needed: MemoryNeeded) -> Iterator[tuple[str, int]]:
        model, available = self.model, needed.available
        smaller = self._shrunk(needed)
        yield f"batch_size={smaller.batch_size}", smaller.total
        is_stock_training = self.mode == "train" and not model._has_own_step("train")
        if is_stock_training and smaller.fits:
            accumulating = dataclasses.replace(self, accumulation=2)
            smaller = accumulating._shrunk(needed)
            earlier = getattr(model.optimizer, "gradient_accumulation_steps", None) or 1
            steps = -(-self.rows // smaller.batch_size) * earlier
            text = f"batch_size={smaller.batch_size} with gradient_accumulation_steps={steps}"
            yield text, smaller.total
        changes: dict[str, dict[str, Any]] = {}
        if all(getattr(x, "compute_dtype", None) not in HALVES for x in model._family()):
            changes["the dtype policy 'mixed_bfloat16'"] = dict(is_mixed=True)
        if self.mode == "train":
            changes["remat, by making the model inside `with RematScope():`"] = dict(remats=True)
        narrow = dict(has_narrow_weights=True)
        if is_stock_training and self._can_adapt():
            lora = f"LoRA of rank {_LORA_RANK}"
            changes[f"{lora}, by enable_lora"] = dict(adapts=True)
            changes[f"{lora}, with the dtype policy 'bfloat16'"] = dict(adapts=True, **narrow)
        elif self.mode != "train":
            changes["the dtype policy 'bfloat16'"] = narrow
        totals = {
            x: dataclasses.replace(self, **each)._needed().total for x, each in changes.items()
        }
        yield from totals.items()
        if changes and not smaller.fits and min(totals.values()) > available:
            best = min(totals, key=totals.__getitem__)
            also: dict[str, Any] = dict(
                remats=self.mode == "train" and "remats" not in changes[best]
            )
            together = dataclasses.replace(self, **(also | changes[best]))
            smaller = together._shrunk(dataclasses.replace(together._needed(), available=available))
            text = f"{best}{', remat' * also['remats']} and batch_size={smaller.batch_size}"
            yield text, smaller.total

    def _can_adapt(self) -> bool:
        able = [x for x in self.model._family() if hasattr(x, "lora_enabled") and x.built]
        return bool(able) and not any(x.lora_enabled for x in able)

    def _shrunk(self, needed: MemoryNeeded) -> MemoryNeeded:
        """With the largest batch that fits, of the powers of two; or else with one sample."""
        available, rows = needed.available, self.rows
        while not needed.fits and rows > 1:
            # Temporaries shrink no faster than the batch, so no more than this many could fit.
            room = available - needed.weights - needed.optimizer
            most = min(rows - 1, max(1, rows * room // max(needed.temporaries, 1)))
            rows = 1 << most.bit_length() - 1
            needed = dataclasses.replace(self, rows=rows)._needed()
            needed = dataclasses.replace(needed, available=available)
        return needed

    def _needed(self) -> MemoryNeeded:
        with blank_weights(), RematScope() if self.remats else contextlib.nullcontext():
            model = self._changed_copy()
            runner = model._runner(self.mode, self.examples, self.rows)
            fields = tuple(map(Field.of, *runner.step.fields_of(self.examples)))
            compiled = runner.compiled(fields, self.rows)
        state = {x for each in model._optimizers().values() for x in each.variables}
        used = dict.fromkeys(x for x in compiled.plan.variables if x not in {*runner.cursors})
        # A 16-bit copy is made on the device, so its source lies there too.
        used |= dict.fromkeys([x.source for x in used if isinstance(x, NarrowCopy)])
        optimizer = sum(_bytes_of(x) for x in used if x in state)
        batch = self.rows * sum(field.row_bytes for field in fields)
        outputs = sum(x.size * size_of(x.dtype) for x in compiled.outputs)
        temporaries = compiled.plan.schedule.arena_bytes + batch + outputs
        return MemoryNeeded(
            self.rows, sum(map(_bytes_of, used)) - optimizer, optimizer, temporaries
        )

    def _changed_copy(self) -> Any:
        memo: dict[int, Any] = {id(x): _blank(x) for x in _variables_of(self.model)}
        model = copy.deepcopy(self.model, memo)
        model.run_eagerly = False
        if self.adapts:
            getattr(type(model), "enable_lora", enable_lora)(model, _LORA_RANK)
        if self.is_mixed or self.has_narrow_weights:
            policy = "bfloat16" if self.has_narrow_weights else "mixed_bfloat16"
            for layer in model._family():
                if getattr(layer, "compute_dtype", None) == "float32" and layer._kind != "models":
                    layer.dtype_policy = policy
        for weight in model.weights if self.has_narrow_weights else ():
            if is_float(weight.dtype) and not (weight.trainable and self.mode == "train"):
                weight.dtype = "bfloat16"
        if self.adapts or self.accumulation:
            optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
            more = {"gradient_accumulation_steps": 2} if self.accumulation else {}
            model.optimizer = type(optimizer).from_config(optimizer.get_config() | more)
        return model
