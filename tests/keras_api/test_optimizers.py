import numpy as np
import pytest

import crosstrain
from crosstrain import graph, layers, ops, optimizers
from crosstrain.optimizers import schedules
from graph.checking import assert_close
from keras_api.twins import assert_all_close, assert_trains_alike, real_keras, running_on, twins

RANDOM = np.random.default_rng(0)
FIRST = RANDOM.standard_normal((2, 3, 4)).astype(np.float32)
GRADIENTS = RANDOM.standard_normal((7, 2, 3, 4)).astype(np.float32) * [[[1]], [[0.1]]]
X, Y = RANDOM.standard_normal((2, 12, 3)).astype(np.float32)
NAMES = sorted(name for name in optimizers.__all__ if name[0].isupper() and "Optimizer" not in name)

OPTIMIZERS = [(name, {}) for name in NAMES] + [
    ("SGD", dict(momentum=0.8, weight_decay=0.1)),
    ("SGD", dict(momentum=0.8, nesterov=True)),
    ("SGD", dict(momentum=0.8, nesterov=True, gradient_accumulation_steps=2)),
    ("SGD", dict(clipvalue=0.5)),
    ("SGD", dict(clipnorm=1.0)),
    ("SGD", dict(global_clipnorm=3.5)),
    ("SGD", dict(use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=3)),
    ("Adam", dict(beta_1=0.5, beta_2=0.7, epsilon=0.01)),
    ("Adam", dict(beta_2=0.5, amsgrad=True)),
    ("Adam", dict(gradient_accumulation_steps=3, clipnorm=1.0, use_ema=True)),
    ("AdamW", dict(weight_decay=0.5, global_clipnorm=1.0)),
    ("Nadam", dict(gradient_accumulation_steps=2, weight_decay=0.3)),
    ("RMSprop", dict(rho=0.7, momentum=0.5, epsilon=0.01, centered=True)),
    ("Adagrad", dict(initial_accumulator_value=0.5, epsilon=0.1)),
    ("Adafactor", dict(beta_2_decay=-0.5, epsilon_2=2.0, clip_threshold=0.5)),
    (
        "Ftrl",
        dict(l1_regularization_strength=0.5, l2_shrinkage_regularization_strength=0.1, beta=1),
    ),
    ("Muon", dict(exclude_layers=["b"], adam_lr_ratio=0.5, adam_weight_decay=0.3, nesterov=False)),
    ("ScheduleFreeAdamW", dict(warmup_steps=3, weight_decay=0.1, beta_1=0.7)),
    ("Adadelta", dict(rho=0.5, epsilon=0.01, weight_decay=0.1)),
]
SCHEDULES = [
    ("ExponentialDecay", (0.1, 4, 0.5), {}),
    ("ExponentialDecay", (0.1, 4, 0.5), dict(staircase=True)),
    ("InverseTimeDecay", (0.1, 4, 0.5), dict(staircase=True)),
    ("PolynomialDecay", (0.1, 9, 0.01, 2.0), {}),
    ("PolynomialDecay", (0.1, 4, 0.01, 0.5), dict(cycle=True)),
    ("PiecewiseConstantDecay", ([2, 7], [0.1, 0.05, 0.2]), {}),
    ("CosineDecay", (0.1, 9, 0.2), {}),
    ("CosineDecay", (0.01, 6), dict(warmup_target=0.1, warmup_steps=4)),
    ("CosineDecayRestarts", (0.1, 2), dict(m_mul=0.7, alpha=0.1)),
    ("CosineDecayRestarts", (0.1, 4), dict(t_mul=1.0)),
]


@pytest.fixture
def eagerly():
    """Otherwise JAX compiles each branch of each step afresh."""
    with pytest.importorskip("jax").disable_jit():
        yield


def descend(keras, optimizer, constraint=None, undecayed=None):
    """How far the variables moved, then the optimizer's state."""
    variables = [keras.Variable(value, name=name) for value, name in zip(FIRST, "ab", strict=True)]
    variables[0].constraint = constraint
    optimizer.exclude_from_weight_decay(var_names=undecayed)
    for gradients in GRADIENTS:
        optimizer.apply([keras.ops.array(x, "float32") for x in gradients], variables)
    optimizer.finalize_variable_values(variables)
    return [np.array(variable.numpy()) for variable in variables + optimizer.variables]


@pytest.mark.parametrize(("name", "arguments"), OPTIMIZERS, ids=str)
def test_variables_and_state_match_keras(name, arguments, device, eagerly):
    def result(keras):
        return descend(keras, getattr(keras.optimizers, name)(0.2, **arguments))

    with running_on(device):
        ours, theirs = result(crosstrain), result(real_keras())
    if name == "RMSprop" or "amsgrad" in arguments:  # Keras lists their state in another order
        ours, theirs = (sorted(state, key=np.sum) for state in (ours, theirs))
    assert_all_close(ours, theirs)


def test_constraints_schedules_and_exclusions_match_keras(eagerly):
    def result(keras):
        rate = keras.optimizers.schedules.ExponentialDecay(0.3, 2, 0.5)
        optimizer = keras.optimizers.AdamW(rate, weight_decay=0.5)
        return descend(keras, optimizer, keras.constraints.MaxNorm(1.0), undecayed=["b"])

    assert_all_close(result(crosstrain), result(real_keras()))


def test_a_schedule_counts_batches_under_accumulation_as_in_keras(eagerly):
    def result(keras):
        rate = keras.optimizers.schedules.InverseTimeDecay(0.3, 1, 0.5)
        optimizer = keras.optimizers.Adam(rate, gradient_accumulation_steps=2)
        return [*descend(keras, optimizer), optimizer.iterations, optimizer.learning_rate]

    assert_all_close(result(crosstrain), result(real_keras()))


def test_subclasses_match_keras(eagerly):
    def result(keras):
        class Warming(keras.optimizers.schedules.LearningRateSchedule):
            def __call__(self, step):
                return keras.ops.cond(step < 3, lambda: 0.1 * step, lambda: 1 / step)

        class Lagging(keras.optimizers.Optimizer):
            def build(self, variables):
                super().build(variables)
                self.last = [self.add_variable_from_reference(v, "last") for v in variables]

            def update_step(self, gradient, variable, learning_rate):
                last = self.last[self._get_variable_index(variable)]
                self.assign_sub(variable, learning_rate * last)
                self.assign(last, gradient)

        class Timid(keras.optimizers.SGD):
            def update_step(self, gradient, variable, learning_rate):
                super().update_step(keras.ops.tanh(gradient), variable, learning_rate)

        return descend(keras, Lagging(Warming(), name="lagging")) + descend(keras, Timid(0.1))

    assert_all_close(result(crosstrain), result(real_keras()))


@pytest.mark.parametrize("name", NAMES)
def test_fit_matches_keras(name):
    def build(keras):
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, activation="tanh")])
        model.compile(name.lower() if name != "Adadelta" else keras.optimizers.Adadelta(9.0), "mse")
        return model

    assert_trains_alike(build, X, Y, predicts=False)


def test_fit_with_penalties_constraints_and_averaging_matches_keras():
    def build(keras):
        settings = dict(kernel_regularizer="l2", activity_regularizer="l1")
        hidden = keras.layers.Dense(4, kernel_constraint="unit_norm", **settings)
        model = keras.Sequential([keras.Input((3,)), hidden, keras.layers.Dense(3)])
        rate = keras.optimizers.schedules.CosineDecay(0.05, 8)
        model.compile(keras.optimizers.AdamW(rate, global_clipnorm=0.5, use_ema=True), "huber")
        return model

    assert_trains_alike(build, X, Y, predicts=False)


@pytest.mark.parametrize(("name", "args", "kwargs"), SCHEDULES, ids=str)
def test_schedules_match_keras(name, args, kwargs, eagerly):
    ours, theirs = (
        getattr(keras.optimizers.schedules, name)(*args, **kwargs)
        for keras in (crosstrain, real_keras())
    )
    ours = schedules.deserialize(schedules.serialize(ours))
    assert_close(ours(np.arange(16)).numpy(), [float(theirs(step)) for step in range(16)])


def test_restarts_come_on_time():
    starts = 10 * (2 ** np.arange(14) - 1)
    rates = schedules.CosineDecayRestarts(1.0, 10)
    assert rates(starts).numpy().min() > 0.9999
    assert rates(starts[1:] - 1).numpy().max() < 0.03


@pytest.mark.parametrize(("name", "arguments"), OPTIMIZERS, ids=str)
def test_config_round_trip(name, arguments):
    optimizer = getattr(optimizers, name)(**arguments)
    optimizer.learning_rate = 0.25
    copy = optimizers.deserialize(optimizers.serialize(optimizer))
    assert (type(copy), float(copy.learning_rate)) == (type(optimizer), 0.25)
    assert {key: getattr(copy, key) for key in arguments} == arguments


def test_a_new_learning_rate_reaches_a_compiled_step():
    variable, optimizer = graph.Variable([0.0, 0.0]), optimizers.SGD(1.0)
    step = graph.compile(lambda: optimizer.apply([ops.ones(2)], [variable]))
    step()
    optimizer.learning_rate = optimizer.learning_rate * 0.25
    step()
    assert variable.numpy().tolist() == [-1.25, -1.25]
    assert int(optimizer.iterations) == 2


@pytest.mark.parametrize("setting", [dict(clipvalue=0.25), dict(weight_decay=0.5)], ids=str)
def test_a_setting_that_changes_between_fits_takes_effect(setting):
    def weights(at_once):
        crosstrain.utils.set_random_seed(0)
        model = crosstrain.Sequential([crosstrain.Input((3,)), layers.Dense(3)])
        model.compile(optimizers.SGD(0.0, **setting if at_once else {}), "mse")
        model.fit(X, Y, verbose=0)
        for name, value in (setting | dict(learning_rate=0.1)).items():
            setattr(model.optimizer, name, value)
        model.fit(X, Y, verbose=0)
        return model.get_weights()

    assert_all_close(weights(at_once=False), weights(at_once=True), tolerance=0)


def test_a_schedule_may_replace_the_rate_between_fits():
    model = crosstrain.Sequential([layers.Dense(3)])
    model.compile("sgd", "mse")
    model.fit(X, Y, verbose=0)
    before = model.get_weights()
    model.optimizer.learning_rate = schedules.PiecewiseConstantDecay([0], [1.0, 0.0])
    model.fit(X, Y, verbose=0)
    assert_all_close(model.get_weights(), before, tolerance=0)


def test_several_optimizers_and_their_scheduler_match_keras():
    def build(keras):
        slow, fast = (
            keras.optimizers.SGD(0.05, name="slow"),
            keras.optimizers.Adam(0.1, name="fast"),
        )
        table = keras.optimizers.OptimizerMap(slow, {".*bias": fast})
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
        model.compile(keras.optimizers.MultiOptimizer(table), "mse")
        return model

    models = twins(build)
    for keras, model in zip((crosstrain, real_keras()), models, strict=True):
        halving = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
        model.fit(X, Y, epochs=2, verbose=0, callbacks=[halving])
    assert_all_close(*(model.get_weights() for model in models))


def test_a_classifier_with_adam_takes_at_most_ten_calls():
    model = crosstrain.Sequential(
        [
            crosstrain.Input((4, 4)),
            layers.Flatten(),
            layers.Dense(8, activation="relu"),
            layers.Dropout(0.2),
            layers.Dense(3, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(np.ones((32, 4, 4)), np.zeros(32, int), verbose=0)
    (runner,) = model._runners.values()
    (step,) = runner._compiled.values()
    assert len(step.plan.schedule.calls) <= 10, str(step.plan)


def test_a_variable_without_a_gradient_is_named_and_left_alone():
    used, idle = graph.Variable(1.0), graph.Variable(1.0, name="idle")
    with pytest.warns(UserWarning, match="does not depend on idle"):
        optimizers.AdamW(0.5).apply_gradients([(1.0, used), (None, idle)])
    assert float(used) < 0.51 and float(idle) == 1


def apply_to(*calls):
    optimizer, variables = optimizers.Adam(), dict(a=graph.Variable(1.0), b=graph.Variable(1.0))

    @graph.compile
    def step():
        for gradient, name in calls:
            optimizer.apply([gradient], [variables[name]])

    step()


def set_rate(optimizer, rate):
    optimizer.learning_rate = rate


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: optimizers.get("adamm"), "Did you mean 'adam'"),
        (lambda: optimizers.get(len), "Expected the optimizer as"),
        (lambda: optimizers.Adam(lr=0.1), "It is called learning_rate"),
        (lambda: optimizers.Adam(decay=0.1), "Adam.*'decay'"),
        (lambda: optimizers.Adam("0.1"), "a finite number for learning_rate"),
        (lambda: optimizers.Adam(-1.0), "learning_rate to be at least 0"),
        (lambda: optimizers.Adam(beta_1=1), "below 1"),
        (lambda: optimizers.Adam(loss_scale_factor=-8), "loss_scale_factor"),
        (lambda: optimizers.SGD(momentum=2), "momentum to be from 0 to 1"),
        (lambda: optimizers.SGD(clipnorm=1, clipvalue=1), "only one of"),
        (lambda: optimizers.SGD(gradient_accumulation_steps=1), "at least 2"),
        (lambda: set_rate(optimizers.SGD(schedules.CosineDecay(1, 5)), 0.1), "a schedule"),
        (lambda: optimizers.OptimizerMap(optimizers.SGD(), {"(": None}), "a regular expression"),
        (lambda: optimizers.SGD().set_weights([0, 1]), "build"),
        (lambda: schedules.CosineDecay(0.1, 0), "decay_steps to be above 0"),
        (lambda: schedules.PiecewiseConstantDecay([5], [0.1]), "one more value"),
        (lambda: apply_to((None, "a")), "depends on none"),
        (lambda: apply_to(([1.0, 2.0], "a")), r"shape \(\).*got \(2,\)"),
        (lambda: apply_to((1.0, "a"), (1.0, "b")), "use a new optimizer"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
