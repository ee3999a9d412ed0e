"""Tensors are values, and statements take effect in program order: eagerly, and in a trace."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crosstrain as keras
from crosstrain import graph, ops
from crosstrain._graph.tensor import ancestors
from crosstrain._plan import eager

SIDE, RATE = 4, 0.05
FORMULAS = [
    lambda n, a, b: a,
    lambda n, a, b: n.transpose(a),
    lambda n, a, b: a[::-1] * 0.5 + b,
    lambda n, a, b: n.tanh(a @ b),
    lambda n, a, b: n.clip(a, -0.3, 0.3),
    lambda n, a, b: a - n.mean(b, axis=0),
    lambda n, a, b: n.concatenate([b[2:], a[:2]]),
]
PLACE, VARIABLE = st.integers(0, 30), st.integers(0, 2)
STATEMENTS = st.one_of(
    st.tuples(st.just("compute"), st.sampled_from(FORMULAS), PLACE, PLACE),
    st.tuples(st.sampled_from(["assign", "assign_add", "write_row"]), VARIABLE, PLACE),
    st.tuples(st.just("read"), VARIABLE),
    st.tuples(st.sampled_from(["apply", "train"]), st.integers(0, 3), VARIABLE, PLACE),
    st.tuples(st.just("repeat"), VARIABLE, PLACE),
)


class Plain:
    """The statements in float64 NumPy."""

    library = np

    def __init__(self, arrays):
        self.variables = list(arrays.astype(float))
        self.moments, self.steps = np.zeros((4, 3, 2, SIDE, SIDE)), [0] * 4

    def read(self, index):
        return self.variables[index]

    def assign(self, index, value):
        self.variables[index] = value

    def assign_add(self, index, value):
        self.variables[index] = self.variables[index] + value

    def write_row(self, index, value):
        self.variables[index] = np.concatenate([self.read(index)[:3], value[:1]])

    def repeat(self, index, value):
        for _ in range(3):
            self.assign(index, self.read(index).T * 0.5 + value)

    def train(self, rule, index, x):
        self.apply(rule, index, x.T @ np.cos(x @ self.read(index)))

    def apply(self, rule, index, g):
        self.steps[rule] += 1
        (m, v), t = self.moments[rule, index], self.steps[rule]
        if rule == 0:
            step = -RATE * g
        elif rule == 1:
            step = m[:] = 0.9 * m - RATE * g
        elif rule == 2:
            m += (g - m) * 0.1
            v += (g * g - v) * 0.001
            step = -RATE * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 0.01)
        else:
            v += (g * g - v) * 0.1
            step = -RATE * g / np.sqrt(v + 0.01)
        self.assign_add(index, step)


class Ours:
    library = ops

    def __init__(self, arrays):
        self.variables = [keras.Variable(array) for array in arrays]
        kinds = keras.optimizers
        self.rules = [kinds.SGD(RATE), kinds.SGD(RATE, momentum=0.9)]
        self.rules += [kinds.Adam(RATE, epsilon=0.01), kinds.RMSprop(RATE, epsilon=0.01)]
        for rule in self.rules:
            rule.build(self.variables)

    def read(self, index):
        return self.variables[index].value

    def assign(self, index, value):
        self.variables[index].assign(value)

    def assign_add(self, index, value):
        self.variables[index].assign_add(value)

    def write_row(self, index, value):
        self.assign(index, ops.slice_update(self.variables[index], (3, 0), value[:1]))

    def repeat(self, index, value):
        def body(_, unused):
            self.assign(index, self.read(index).T * 0.5 + value)
            return unused

        ops.fori_loop(0, 3, body, 0)

    def train(self, rule, index, x):
        x, weights = ops.stop_gradient(x), self.variables[index]
        self.apply(rule, index, graph.gradients(ops.sum(ops.sin(x @ weights)), weights))

    def apply(self, rule, index, gradient):
        self.rules[rule].apply([gradient], [self.variables[index]])


def run(machine, program, x):
    """Every value is returned at the end, long after the variables that it came from changed."""
    values = [x, *map(machine.read, range(3))]
    for name, *arguments in program:
        if name == "compute":
            formula, *places = arguments
            values.append(formula(machine.library, *(values[n % len(values)] for n in places)))
        elif name == "read":
            values.append(machine.read(*arguments))
        else:
            getattr(machine, name)(*arguments[:-1], values[arguments[-1] % len(values)])
    return values


@pytest.mark.parametrize("mode", ["eager", "compiled", "compiled without results"])
@settings(max_examples=120)
@given(st.lists(STATEMENTS, min_size=1, max_size=10))
def test_any_program_agrees_with_numpy(mode, program):
    x, *arrays = np.random.default_rng(0).uniform(-1, 1, (4, SIDE, SIDE)).astype(np.float32)
    plain, ours = Plain(np.array(arrays)), Ours(arrays)
    kept = slice(0 if "without" in mode else None)

    def step(x):
        return run(ours, program, ops.convert_to_tensor(x))[kept]

    step = step if mode == "eager" else graph.compile(step)
    for _ in range(2):
        expected = [*run(plain, program, x.astype(float))[kept], *plain.variables]
        for actual, wanted in zip([*step(x), *ours.variables], expected, strict=True):
            np.testing.assert_allclose(np.asarray(actual), wanted, rtol=2e-4, atol=2e-4)


def test_an_update_is_made_in_place_and_in_the_gemm():
    ours = Ours(np.ones((3, SIDE, SIDE), np.float32))
    step = graph.compile(lambda x: [ours.train(2, 0, x) for _ in range(2)] and None)
    calls = step.build(np.ones((8, SIDE), np.float32))._plan.schedule.calls
    assert sum(call.kernel == "gemm" and bool(call.args.update) for call in calls) == 2
    assert not any(call.is_copy or call.kernel == "update" for call in calls)


def test_a_running_value_keeps_a_short_history():
    value, expected = ops.zeros((4,)), 0.0
    for step in range(100):
        value, expected = value * 0.9 + np.full(4, step, "float32"), expected * 0.9 + step
        assert value.numpy()[0] == pytest.approx(expected, rel=1e-5)
        assert len(ancestors([value])) < 100


def test_a_gradient_through_a_forgotten_history_is_refused():
    weight = keras.Variable(np.ones(2, "float32"))
    value = weight * 1.5
    for _ in range(40):
        (value := value * 0.9).numpy()
    with pytest.raises(ValueError, match="only its value is left"):
        graph.gradients(ops.sum(value + weight), weight)


def test_eager_graphs_of_one_structure_share_a_plan(monkeypatch):
    made = []
    monkeypatch.setattr(
        eager, "Plan", lambda *a, plan=eager.Plan, **k: made.append(1) or plan(*a, **k)
    )
    for value in range(5):
        assert float(ops.sum(ops.square(np.full(37, value, "float32")))) == 37 * value**2
    assert len(made) == 1


def test_a_plan_does_not_keep_a_variable_alive():
    weight = keras.Variable(np.ones(3, "float32"))
    assert float(ops.sum(weight * 2)) == 6
    reference = weakref.ref(weight)
    del weight
    gc.collect()
    assert reference() is None


def test_a_layer_sees_whatever_its_call_reads():
    settings = {"factor": 1.0}

    class Scaled(keras.Layer):
        def call(self, x):
            return x * settings["factor"]

    lambda_layer = keras.layers.Lambda(lambda x: x * settings["factor"])
    activated = keras.layers.Activation(lambda x: x * settings["factor"])
    for layer in (
        Scaled(),
        lambda_layer,
        activated,
        keras.Sequential([keras.Input((1,)), Scaled()]),
    ):
        for settings["factor"] in (1.0, 5.0):
            assert layer(np.ones((1, 1))).numpy() == settings["factor"]


def test_predict_follows_a_list_that_a_layer_holds():
    class Shifted(keras.Model):
        def call(self, x):
            self.traces.append(x.shape)
            return x + sum(self.shifts)

    model = Shifted()
    model.shifts, model.traces = [1.0], []
    assert model.predict(np.zeros((2, 1)), verbose=0)[0] == 1
    count = len(model.traces)
    assert model.predict(np.zeros((2, 1)), verbose=0)[0] == 1 and len(model.traces) == count
    model.shifts.append(2.0)
    assert model.predict(np.zeros((2, 1)), verbose=0)[0] == 3
