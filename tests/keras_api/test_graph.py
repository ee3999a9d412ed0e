import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import crosstrain
from crosstrain import graph, layers, ops
from graph.checking import assert_close
from keras_api.twins import assert_all_close, running_on

RANDOM = np.random.default_rng(0)
X, Y, W = (RANDOM.standard_normal(shape) for shape in [(8, 3), (8, 2), (3, 2)])


def test_the_example_follows_numpy(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "--steps", "30"])
    example = Path(__file__).parents[2] / "examples" / "graph_two_layer.py"
    losses = runpy.run_path(str(example))["losses"]
    np.testing.assert_allclose(losses["crosstrain"], losses["NumPy"], rtol=1e-3)
    assert losses["crosstrain"][-1] < losses["crosstrain"][0] / 100
    assert "build" in capsys.readouterr().out


@pytest.mark.parametrize("rate", ["a number", "a placeholder", "an array"])
def test_descent_by_hand(rate, device):
    x, y, given = map(graph.placeholder, (X.shape, Y.shape, ()))
    w, last = graph.Variable(W), graph.Variable(0 * W)
    loss = ops.sum((x @ w - y) ** 2)
    factor = {"a number": 0.01, "a placeholder": given, "an array": np.full(W.shape, 0.01)}[rate]
    updates = [(w, w - factor * graph.gradients(loss, w)), (last, w)]
    with running_on(device):
        step = graph.function([x, y, given], {"loss": loss, "w": w}, updates)
    assert ("sgd" in str(step)) == (rate != "an array")
    expected = W
    for _ in range(3):
        error = X @ expected - Y
        assert_all_close(step(X, Y, 0.01), {"loss": (error**2).sum(), "w": expected})
        assert_close(last.numpy(), expected)
        expected = expected - 0.02 * X.T @ error
    assert_close(w.numpy(), expected)


def test_updates_all_read_the_old_values():
    a, b, rate = graph.Variable([1.0, 2.0]), graph.Variable([10.0, 20.0]), graph.Variable(2.0)
    step = graph.function([], updates={a: a - rate * b, b: b - rate * a, rate: rate + 1})
    assert step() is None
    assert (a.numpy().tolist(), b.numpy().tolist(), float(rate)) == ([-19, -38], [8, 16], 3)


def test_gradients_of_gradients_and_of_unused_sources():
    x, unused = graph.placeholder((2,)), graph.Variable([1.0])
    slope = graph.gradients(x**3, x)
    curvature = graph.function([x], graph.gradients(slope, {"x": x, "unused": unused}))
    assert_all_close(curvature([1, -2]), {"x": np.array([6, -12]), "unused": np.zeros(1)})


def test_results_are_not_overwritten_by_later_calls():
    x = graph.placeholder((2,), "int32")
    double = graph.function([x], x * 2)
    first, second = double(np.uint8([1, 2])), double(np.arange(4)[::-2])
    assert (first.tolist(), second.tolist()) == ([2, 4], [6, 2])


def test_compile_traces_once_for_each_kind_of_arguments():
    traces = []

    @graph.compile
    def scaled(parts, factor, axis=0):
        traces.append(axis)
        return ops.sum(parts["b"] - parts["a"], axis) * factor

    assert_close(scaled(dict(b=X, a=2 * X), 2.0), -2 * X.sum(0))
    assert_close(scaled(dict(a=X, b=2 * X), factor=3.0), 3 * X.sum(0))
    assert_close(scaled(dict(a=X, b=2 * X), 4.0), 4 * X.sum(0))
    assert len(traces) == 2
    assert_close(scaled(dict(a=Y, b=2 * Y), 4.0), 4 * Y.sum(0))
    assert_close(scaled(dict(a=X, b=2 * X), 4.0, 1), 4 * X.sum(1))
    assert traces == [0, 0, 0, 1]


def test_a_compiled_step_trains_a_model_as_fit_does(device):
    def make():
        crosstrain.utils.set_random_seed(0)
        stack = [layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(2)]
        return crosstrain.Sequential([crosstrain.Input((3,)), *stack])

    class Trainer:
        def __init__(self):
            self.model, self.optimizer = make(), crosstrain.optimizers.Adam(0.1, epsilon=0.01)
            self.mean = crosstrain.metrics.Mean()

        @graph.compile
        def step(self, x, y):
            loss = ops.mean(crosstrain.losses.mse(y, self.model(x, training=True)))
            weights = self.model.trainable_weights
            self.optimizer.apply(graph.gradients(loss, weights), weights)
            self.mean.update_state(loss, sample_weight=len(x))

    with running_on(device):
        trainer, fitted = Trainer(), make()
        for start in range(0, 8, 3):
            trainer.step(X[start : start + 3], Y[start : start + 3])
        fitted.compile(crosstrain.optimizers.Adam(0.1, epsilon=0.01), "mse")
        history = fitted.fit(X, Y, batch_size=3, shuffle=False, verbose=0).history
    assert_all_close(trainer.mean.result(), history["loss"][0])
    flat = (np.concatenate([w.ravel() for w in m.get_weights()]) for m in (trainer.model, fitted))
    assert_close(*flat)


def test_compiled_functions_nest_and_build_without_running():
    count = graph.Variable(0)
    tick = graph.compile(lambda: count.assign_add(1))
    twice = graph.compile(lambda: [tick(), tick()][1])
    assert "call" in str(twice.build()) and int(count) == 0
    assert [int(twice()), int(twice())] == [2, 4]


ROWS, LABELS = graph.placeholder((2, 3), name="rows"), graph.placeholder((2,), "int32", "labels")
WEIGHT = graph.Variable([1.0, 2.0], name="weight")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: graph.placeholder((None, 3)), "graph.compile"),
        (lambda: graph.function([], ROWS * 2), "needs the placeholder 'rows'"),
        (lambda: graph.function([ROWS, ROWS], ROWS), "distinct placeholders"),
        (lambda: graph.function([WEIGHT], WEIGHT), "distinct placeholders"),
        (lambda: graph.function([ROWS], updates={WEIGHT: ROWS}), r"'weight'.*\(2,\), got \(2, 3\)"),
        (lambda: graph.function([ROWS], updates={ROWS: ROWS}), "variables to update"),
        (lambda: graph.function([ROWS], ROWS)(), "Expected 1 arrays, got 0"),
        (lambda: graph.function([ROWS], ROWS)(X), r"'rows'.*\(2, 3\), got float64 of shape \(8, 3"),
        (lambda: graph.function([LABELS], LABELS)([0.5, 1]), "expected int32"),
        (lambda: graph.function([LABELS], WEIGHT[LABELS])([0, 2]), "from 0 to 1"),
        (lambda: graph.gradients(ops.sum(ROWS), WEIGHT), "depends on none"),
        (lambda: graph.gradients(ops.sum(ROWS), LABELS), "expected float tensors"),
        (lambda: graph.compile(lambda x: x if x > 0 else -x)(1.0), "ops.where or ops.cond"),
        (lambda: graph.compile(len)({1}), "hashable"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        mistake()
