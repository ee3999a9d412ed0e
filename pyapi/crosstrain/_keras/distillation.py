"""Knowledge distillation: a student learns from its targets, and from what a teacher computes."""

from collections.abc import Sequence
from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.composed.networks import softmax
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, losses, metrics, tree
from crosstrain._keras.config import Configurable
from crosstrain._keras.losses.loss import Loss
from crosstrain._keras.losses.weighting import built_in_name
from crosstrain._keras.models.model import Model


class DistillationLoss(Configurable):
    """A subclass defines `compute_loss(teacher_outputs, student_outputs)`, which gives a scalar.

    It is given the models' outputs, or those of the layers that `teacher_layer_name` and
    `student_layer_name` name.
    """

    _kind = "distillation"
    teacher_layer_name: str | None = None
    student_layer_name: str | None = None

    def compute_loss(self, teacher_outputs: Any, student_outputs: Any) -> Any:
        """How far the student is from the teacher."""
        raise NotImplementedError(f"{type(self).__name__}: define compute_loss().")


class _PerOutput(DistillationLoss):
    def __init__(self, loss: Any) -> None:
        self.loss = tree.map_leaves(losses.get, loss)
        if all(each is None for each in tree.flatten(self.loss)):
            raise ValueError(f"{type(self).__name__}: expected at least one loss, got {loss!r}.")

    def compute_loss(self, teacher_outputs: Any, student_outputs: Any) -> Tensor:
        functions, taught, learnt = map(tree.flatten, (self.loss, teacher_outputs, student_outputs))
        if isinstance(self.loss, Loss):
            functions *= len(taught)
        if not len(functions) == len(taught) == len(learnt):
            raise ValueError(
                f"{type(self).__name__}: expected as many losses as each model has outputs, got "
                f"{len(functions)} for the teacher's {len(taught)} and the student's {len(learnt)}."
            )
        total = ops.full((), 0.0)
        for function, target, output in zip(functions, taught, learnt, strict=True):
            if function is not None:
                total += self._term(function, *(ops.cast(x, "float32") for x in (target, output)))
        return total

    def _term(self, loss: Any, target: Tensor, output: Tensor) -> Tensor:
        return ops.mean(loss(target, output))


class LogitsDistillation(_PerOutput):
    """Compares the two models' logits, each divided by a temperature.

    Args:
        temperature: above 1, it softens the classes' probabilities.
        loss: a loss, or one for each output, with None for those to leave out. KL divergence takes
            the logits' softmax, and is multiplied by the temperature's square.
    """

    def __init__(self, temperature: float = 3.0, loss: Any = "kl_divergence") -> None:
        super().__init__(loss)
        self.temperature = checks.positive(self, "temperature", temperature)

    def _term(self, loss: Any, target: Tensor, output: Tensor) -> Tensor:
        target, output = target / self.temperature, output / self.temperature
        if built_in_name(getattr(loss, "fn", None)) != "kl_divergence":
            return super()._term(loss, target, output)
        return super()._term(loss, softmax(target), softmax(output)) * self.temperature**2


class FeatureDistillation(_PerOutput):
    """Compares the output of one of the teacher's layers with that of one of the student's.

    Args:
        loss: a loss, or one for each of those layers' outputs.
        teacher_layer_name: a layer of a functional or Sequential teacher; None for its output.
        student_layer_name: likewise for the student.
    """

    def __init__(
        self,
        loss: Any = "mse",
        teacher_layer_name: str | None = None,
        student_layer_name: str | None = None,
    ) -> None:
        super().__init__(loss)
        self.teacher_layer_name, self.student_layer_name = teacher_layer_name, student_layer_name


class Distiller(Model):
    """Trains `student` on the compiled loss and on distillation losses. It freezes `teacher`.

    Its predictions are the student's.

    Args:
        teacher: a trained model.
        student: the model to train.
        distillation_losses: a `DistillationLoss`, or a list of them.
        distillation_loss_weights: a factor for each of those; 1 by default.
        student_loss_weight: the compiled loss's share of the total, from 0 to 1.

    >>> teacher, student = (keras.Sequential([keras.Input((4,)), layers.Dense(3)]) for _ in "ab")
    >>> from crosstrain.distillation import Distiller, LogitsDistillation
    >>> both = Distiller(teacher, student, LogitsDistillation())
    >>> both.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    >>> sorted(both.fit(np.ones((8, 4)), np.zeros(8), verbose=0).history)
    ['distillation_loss', 'loss', 'student_loss', 'total_loss']
    """

    _untracked = Model._untracked | {"_taps"}

    def __init__(
        self,
        teacher: Model,
        student: Model,
        distillation_losses: Any,
        distillation_loss_weights: Sequence[float] | None = None,
        student_loss_weight: float = 0.5,
        name: str = "distiller",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        if not (isinstance(teacher, Model) and isinstance(student, Model)) or teacher is student:
            raise TypeError(f"expected two models, got {teacher!r} and {student!r}.")
        terms = tree.flatten(distillation_losses)
        if not terms or not all(isinstance(term, DistillationLoss) for term in terms):
            raise TypeError(
                f"expected distillation losses, such as LogitsDistillation(), got {terms}."
            )
        weights = (
            [1.0] * len(terms) if distillation_loss_weights is None else distillation_loss_weights
        )
        if len(weights) != len(terms):
            raise ValueError(f"expected {len(terms)} distillation_loss_weights, got {weights}.")
        self.teacher, self.student, self.distillation_losses = teacher, student, terms
        self.distillation_loss_weights = [
            checks.number(self, "distillation_loss_weights", x) for x in weights
        ]
        self.student_loss_weight = checks.number(
            self, "student_loss_weight", student_loss_weight, 0, 1
        )
        self._taps = (
            _tapped(teacher, [term.teacher_layer_name for term in terms]),
            _tapped(student, [term.student_layer_name for term in terms]),
        )
        teacher.trainable = False
        self.student_loss_tracker = metrics.Mean(name="student_loss")
        self.distillation_loss_tracker = metrics.Mean(name="distillation_loss")
        self.total_loss_tracker = metrics.Mean(name="total_loss")

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not self.teacher.built:  # as after loading: its weights must exist to be restored
            self.teacher(inputs, training=False)
        return self.student(inputs, training=training)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        share, own, taught = self.student_loss_weight, ops.full((), 0.0), ops.full((), 0.0)
        if share:
            own = super().compute_loss(x, y, y_pred, sample_weight, training)
        if share < 1:
            of_teacher, of_student = self._taps
            targets = of_teacher(x, training=False) if of_teacher else {}
            targets = targets or {"": self.teacher(x, training=False)}
            outputs = (of_student(x, training=training) if of_student else {}) | {"": y_pred}
            for term, weight in zip(
                self.distillation_losses, self.distillation_loss_weights, strict=True
            ):
                target = targets[term.teacher_layer_name or ""]
                taught += weight * term.compute_loss(target, outputs[term.student_layer_name or ""])
        total = share * own + (1 - share) * taught
        self.student_loss_tracker.update_state(own)
        self.distillation_loss_tracker.update_state(taught)
        self.total_loss_tracker.update_state(total)
        return total


def _tapped(model: Model, names: Sequence[str | None]) -> Model | None:
    """A model that also gives these layers' outputs, by name, with its own under ""."""
    if not any(names):
        return None
    if model._network is None:
        raise ValueError(
            f"expected '{model.name}' to be functional or to start with an Input, so that the "
            "outputs of its layers can be read."
        )
    inside = {call.operation: call.outputs for call in reversed(model._network.calls)}
    taps = {name: inside[model.get_layer(name)] for name in names if name}
    return Model(model.input, {"": model.output, **taps})
