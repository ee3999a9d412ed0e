"""A model's `compile`, and the methods that say what it does with one batch."""

import functools
from collections.abc import Mapping
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._graph.trace import current_effects
from crosstrain._graph.variable import Variable
from crosstrain._keras import checks, optimizers, tree
from crosstrain._keras.config import deserialize, is_ours, serialize
from crosstrain._keras.data.packing import unpack_x_y_sample_weight
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.engine.signatures import parameters_of
from crosstrain._keras.engine.stateless import StatelessScope, paired
from crosstrain._keras.host_layer import TakesText
from crosstrain._keras.metrics import Metric
from crosstrain._keras.models.descent import descend
from crosstrain._keras.models.logs import Logs, results_of
from crosstrain._keras.models.objectives import CompiledMetrics, Objectives
from crosstrain._keras.optimizers.loss_scale import LossScaleOptimizer
from crosstrain._keras.pending import is_noting_results, pending
from crosstrain._keras.runs.run import own_turn
from crosstrain._keras.tape import GradientTape


class Stepping(TakesText):
    _untracked = TakesText._untracked | {"_latest", "steps_per_execution"}
    _objectives: Objectives | None
    loss: Any = None
    run_eagerly = False
    steps_per_execution = 1
    jit_compile: Any = "auto"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.optimizer: Any = None
        self._objectives = None
        self._latest: dict[tuple[str, str], Metric] = {}  # the tensors in the logs, by mode

    @property
    def output_names(self) -> list[str]:
        """What `compile` and the logs call the outputs: their keys, or their layers' names."""
        return []

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: Any = "auto",
        auto_scale_loss: bool = True,
    ) -> None:
        """Say how the model is to be trained and judged.

        Args:
            optimizer: An `Optimizer`, or its name.
            loss: A `Loss`, its name, or a function of `(y_true, y_pred)`. For several outputs, one
                for all, or a list, or a dict by the outputs' names. An entry may be a list.
            loss_weights: What each output's loss counts for in the total.
            metrics: A list of `Metric`s, names or functions. For several outputs, a list of such
                lists, or a dict.
            weighted_metrics: Metrics that also take the samples' weights.
            run_eagerly: Run the step's Python for each batch, so that it can print values and
                branch on them. This is for debugging, and far slower.
            steps_per_execution: How many batches pass between calls of the callbacks' batch hooks.
                Without such hooks, steps run many at a time anyway.
            jit_compile: True, False or "auto". Only `run_eagerly` keeps a step from being compiled.
            auto_scale_loss: Wrap the optimizer in a `LossScaleOptimizer` if a layer has the policy
                "mixed_float16".

        >>> model = keras.Sequential([layers.Dense(3, activation="softmax")])
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        """
        steps = checks.count("compile", "steps_per_execution", steps_per_execution)
        checks.choice("compile", "jit_compile", jit_compile, (True, False, "auto", None))
        objectives = Objectives(loss, loss_weights, metrics, weighted_metrics)
        optimizer = optimizers.get(optimizer)
        policies = {
            member.dtype_policy.name for member in self._family() if isinstance(member, Layer)
        }
        if (
            optimizer
            and not isinstance(optimizer, LossScaleOptimizer)
            and auto_scale_loss
            and "mixed_float16" in policies
        ):
            optimizer = LossScaleOptimizer(optimizer)
        if isinstance(optimizer, LossScaleOptimizer):
            optimizer._gets_scaled_gradients = False
        self.optimizer = optimizer
        self.loss, self._objectives, self._latest = loss, objectives, {}
        self.run_eagerly, self.steps_per_execution = bool(run_eagerly), steps
        self.jit_compile = jit_compile

    @property
    def compiled(self) -> bool:
        """Whether `compile` has been called."""
        return self._objectives is not None

    def get_compile_config(self) -> dict[str, Any]:
        """The arguments of `compile` as plain data; empty if it has not been called."""
        if self._objectives is None:
            return {}
        how = {name: getattr(self, name) for name in ("run_eagerly", "steps_per_execution")}
        return serialize(dict(optimizer=self.optimizer, **self._objectives.arguments, **how))

    def compile_from_config(self, config: Mapping[str, Any]) -> None:
        """Compile with a new optimizer and new metrics, as `get_compile_config` describes them."""
        Stepping.compile(self, **{**deserialize(dict(config)), "auto_scale_loss": False})

    def train_step(self, data: Any) -> Logs:
        """Learn from one batch, and return the figures to log. Override it to train another way.

        `data` is x, (x, y) or (x, y, sample_weight), as tensors. The method is traced like `call`,
        and `fit` then runs it as one plan. A metric's `result()` in the logs covers the epoch so
        far, and any other tensor there is the last batch's.

        >>> class Plain(keras.Sequential):
        ...     def train_step(self, data):
        ...         x, y = data
        ...         with keras.GradientTape() as tape:
        ...             loss = ops.mean((self(x, training=True) - y) ** 2)
        ...         weights = self.trainable_weights
        ...         self.optimizer.apply(tape.gradient(loss, weights), weights)
        ...         return {"error": loss}
        >>> model = Plain([layers.Dense(1, kernel_initializer="zeros", use_bias=False)])
        >>> model.compile(keras.optimizers.SGD(0.25))
        >>> model.fit(np.ones((4, 1)), np.ones((4, 1)), epochs=2, verbose=0).history
        {'error': [1.0, 0.25]}
        """
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        with GradientTape() as tape:
            y_pred = self(x, training=True)
            loss = self._tracked_loss(x, y, y_pred, sample_weight, training=True)
            loss = self.optimizer.scale_loss(loss)
        logs = self.compute_metrics(x, y, y_pred, sample_weight)
        descend(self, tape.gradient(loss, self.trainable_weights), y_pred)
        return logs

    def test_step(self, data: Any) -> Logs:
        """Judge one batch, for `evaluate` and for validation. It is written like `train_step`."""
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = self(x, training=False)
        self._tracked_loss(x, y, y_pred, sample_weight, training=False)
        return self.compute_metrics(x, y, y_pred, sample_weight)

    def predict_step(self, data: Any) -> Any:
        """One batch's outputs: a tensor, or a list or a dict of them. `predict` joins them."""
        x, _, _ = unpack_x_y_sample_weight(data)
        return self(x, training=False)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The compiled losses plus `self.losses`, as a scalar. An override is traced."""
        compiled = self._compiled("compute_loss").loss(y, y_pred, sample_weight, self.output_names)
        terms = [ops.sum(term) for term in (compiled, *self.losses) if term is not None]
        if not terms:
            raise ValueError(
                f"{self._where}: it has no loss. Give compile() one, or use add_loss()."
            )
        return functools.reduce(ops.add, terms)

    def stateless_compute_loss(
        self,
        trainable_variables: Any,
        non_trainable_variables: Any,
        metrics_variables: Any,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tuple[Tensor, tuple[Any, Any, Any]]:
        """`compute_loss` as if the variables held these values; and the three lists after it."""
        where, groups = (
            "stateless_compute_loss",
            (self.trainable_variables, self.non_trainable_variables),
        )
        paired(where, "metrics_variables", self.metrics_variables, metrics_variables)
        pairs = paired(where, "trainable_variables", groups[0], trainable_variables)
        pairs += paired(where, "non_trainable_variables", groups[1], non_trainable_variables)
        with StatelessScope(pairs) as scope:
            loss = self._loss_of(x, y, y_pred, sample_weight, training)
        return loss, (trainable_variables, scope._values_of(groups[1]), metrics_variables)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Logs:
        """Update the compiled metrics with a batch, and return all the metrics' results by name."""
        objectives = self._compiled("compute_metrics")
        objectives.update_metrics(y, y_pred, sample_weight, self.output_names)
        if _is_logging_later() and not is_ours(self.get_metrics_result):
            return {"losses and metrics": pending("metrics", self.get_metrics_result)}
        return self.get_metrics_result()

    def _loss_of(self, x: Any, y: Any, y_pred: Any, weights: Any, training: bool) -> Tensor:
        takes_training = "training" in parameters_of(type(self).compute_loss)
        extra = {"training": training} if takes_training else {}
        return ops.as_float(
            self.compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=weights, **extra)
        )

    def _tracked_loss(self, x: Any, y: Any, y_pred: Any, weights: Any, training: bool) -> Tensor:
        loss = self._loss_of(x, y, y_pred, weights, training)
        rows = len(next(leaf for leaf in tree.flatten(x) if leaf is not None))
        self._compiled("a step").total.update_state(loss, sample_weight=rows)
        return loss

    @property
    def metrics(self) -> list[Metric]:
        """The loss's mean, `compile`'s metrics, and those among the attributes of all the layers.

        Inside a step, and until the outputs' shapes are known, one entry stands for `compile`'s.
        """
        found, objectives = list(self._named_metrics().values()), self._objectives
        if objectives and objectives.has_metrics and (is_noting_results() or not objectives.given):
            given = set(map(id, objectives.given.values()))
            found = [metric for metric in found if id(metric) not in given]
            found.insert(1, CompiledMetrics(objectives, self.output_names))
        return found

    @property
    def metrics_names(self) -> list[str]:
        """The names of the figures that the stock `evaluate` lists."""
        return list(self._named_metrics())

    @property
    def metrics_variables(self) -> list[Variable]:
        """The state of all the metrics."""
        return list(dict.fromkeys(x for metric in self._all_metrics() for x in metric.variables))

    def reset_metrics(self) -> None:
        """Start every metric afresh, as `fit` does for each epoch."""
        for metric in self._all_metrics():
            metric.reset_state()

    def get_metrics_result(self) -> Logs:
        """Each metric's result, by its name in the logs."""
        named = self._named_metrics()
        if _is_logging_later():
            return {name: pending(name, metric.result) for name, metric in named.items()}
        with own_turn(self):
            return results_of({name: metric.result for name, metric in named.items()})

    def _named_metrics(self) -> dict[str, Metric]:
        own = [metric for member in self._family() for metric in member._held(Metric)]
        return self._objectives.named_metrics(own) if self._objectives else {m.name: m for m in own}

    def _all_metrics(self) -> list[Metric]:
        """Whatever an override of `metrics` lists, or a metric of the same name hides."""
        compiled = self._objectives.named_metrics().values() if self._objectives else ()
        listed = () if type(self).metrics is Stepping.metrics else self.metrics
        latest = (self._latest[key] for key in sorted(self._latest))
        every = (*self._named_metrics().values(), *compiled, *listed, *latest)
        return list({id(metric): metric for metric in every}.values())

    def _has_own_step(self, mode: str) -> bool:
        return not is_ours(getattr(self, f"{mode}_step"))

    def _optimizers(self) -> dict[str, Any]:
        """By their names in a file. A step of the user's may use any that its layers hold."""
        found = {} if self.optimizer is None else {"optimizer": self.optimizer}
        if self._has_own_step("train"):
            held = (x for member in self._family() for x in member._held(optimizers.Optimizer))
            others = {id(x): x for x in held if x is not self.optimizer}.values()
            found |= {f"optimizer_{number}": x for number, x in enumerate(others, 1)}
        return found

    def _compiled(self, where: str) -> Objectives:
        if self._objectives is None:
            raise ValueError(f"{where}: {self._where} is not compiled. Call compile() first.")
        return self._objectives


def _is_logging_later() -> bool:
    return is_noting_results() and current_effects() is not None
