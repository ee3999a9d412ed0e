"""Reads a solver file, checks it, and finds its nets."""

import math
import os
from dataclasses import dataclass

from crosstrain._caffe import log, schema
from crosstrain._caffe.definition import Definition, read_net, select
from crosstrain._caffe.prototxt import Place, read_prototxt
from crosstrain._caffe.rates import POLICIES
from crosstrain._caffe.schema import Message
from crosstrain._caffe.updates import SOLVERS
from crosstrain._jobs.text import JobError, suggest

_LEAST = dict.fromkeys(["max_iter", "display", "snapshot", "test_interval", "device_id"], 0)
_LEAST |= {"iter_size": 1, "average_loss": 1, "base_lr": 0}
_NET_FIELDS = ("net", "net_param", "train_net", "train_net_param")


@dataclass
class Settings:
    solver: Message
    place: Place

    @staticmethod
    def read(path: str) -> "Settings":
        solver = schema.Solver()
        settings = Settings(solver, read_prototxt(path, solver, "a solver definition"))
        settings._check_nets()
        settings._upgrade(path)
        settings._check_values()
        return settings

    def training_net(self) -> Definition:
        field = next(filter(self.solver.HasField, _NET_FIELDS))
        return select(*self._net(field), schema.TRAIN, self.solver.train_state)

    def test_nets(self) -> list[Definition]:
        solver = self.solver
        nets = [self._net("test_net_param", i) for i in range(len(solver.test_net_param))]
        nets += [self._net("test_net", i) for i in range(len(solver.test_net))]
        if missing := len(solver.test_iter) - len(nets):
            nets += [self._net("net" if solver.HasField("net") else "net_param")] * missing
        states = solver.test_state or [schema.State()] * len(nets)
        return [select(*net, schema.TEST, state) for net, state in zip(nets, states, strict=True)]

    def _net(self, field: str, index: int = 0) -> tuple[Message, Place]:
        value = getattr(self.solver, field)
        value = value[index] if field.startswith("test") else value
        if field.endswith("_param"):
            return value, self.place.at(field, index)
        try:
            return read_net(value)
        except JobError as error:
            if os.path.isfile(value):
                raise
            raise self.place.at(field, index).error(str(error)) from None

    def _error(self, field: str, message: str) -> JobError:
        return self.place.at(field).error(message)

    def _check_nets(self) -> None:
        solver = self.solver
        given = list(filter(solver.HasField, _NET_FIELDS))
        if len(given) != 1:
            raise self._error(
                given[-1] if given else "net",
                f"expected one of {', '.join(_NET_FIELDS)}, got {' and '.join(given) or 'none'}.",
            )
        named, tests = len(solver.test_net) + len(solver.test_net_param), len(solver.test_iter)
        if tests < named or (tests > named and given[0].startswith("train")):
            raise self._error(
                "test_iter", f"expected a test_iter for each of {named} test nets, got {tests}."
            )
        if len(solver.test_state) not in (0, tests):
            raise self._error(
                "test_state",
                f"expected a test_state for each of {tests} test nets, or none, got "
                f"{len(solver.test_state)}.",
            )
        if min(solver.test_iter, default=0) < 0:
            raise self._error("test_iter", f"expected 0 or more, got {min(solver.test_iter)}.")
        if tests and solver.test_interval < 1:
            raise self._error("test_interval", "expected a positive test_interval with test_iter.")

    def _upgrade(self, path: str) -> None:
        solver = self.solver
        if solver.HasField("solver_type"):
            if solver.HasField("type"):
                raise self._error("solver_type", "expected type or solver_type, got both.")
            solver.type = list(SOLVERS)[solver.solver_type]
        stem = os.path.splitext(path)[0]
        if not solver.snapshot_prefix:
            solver.snapshot_prefix = stem
        elif solver.snapshot_prefix.endswith("/") or os.path.isdir(solver.snapshot_prefix):
            solver.snapshot_prefix = os.path.join(solver.snapshot_prefix, os.path.basename(stem))

    def _check_values(self) -> None:
        solver = self.solver
        names = {"type": list(SOLVERS), "lr_policy": POLICIES, "regularization_type": ("L1", "L2")}
        for field, choices in names.items():
            if (name := getattr(solver, field)) not in choices:
                problem = f"unknown {field} '{name}'" if name else f"{field} is missing"
                raise self._error(field, f"{problem}. {suggest(name, choices)}")
        for field, value in solver.ListFields():
            if isinstance(value, float) and not math.isfinite(value):
                raise self._error(field.name, f"expected a finite {field.name}, got {value}.")
        for field, least in (_LEAST | {"stepsize": int(solver.lr_policy == "step")}).items():
            if (value := getattr(solver, field)) < least:
                raise self._error(field, f"expected a {field} of {least} or more, got {value:g}.")
        fractions = {"RMSProp": ["rms_decay"], "Adam": ["momentum", "momentum2"]}
        for field in fractions.get(solver.type, []):
            if not 0 <= (value := getattr(solver, field)) < 1:
                raise self._error(field, f"expected a {field} from 0 to below 1, got {value:g}.")
        if solver.momentum and solver.type in ("AdaGrad", "RMSProp"):
            raise self._error("momentum", f"{solver.type} has no momentum. Remove it.")
        for field in ("debug_info", "snapshot_diff"):
            if getattr(solver, field):
                log.warning(
                    f"{self.place.at(field)}: {field} has no effect, because fused layers do not "
                    "keep their gradients."
                )
