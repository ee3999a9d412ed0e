"""Layers, gradients and updates, against float64."""

import itertools

import numpy as np
import pytest

from convnet import reference
from convnet.jobs import (
    CLASSES,
    PLAIN,
    SIDE,
    classifier,
    costs,
    costs_in_tests,
    saved,
    write_data,
    write_job,
)
from crosstrain._convnet.conv_pool import max_pool_with_ties
from crosstrain._convnet.schedules import schedule
from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import backpropagate

# With these, a step's increment is minus its gradient.
BARE = dict(epsW=1, epsB=1, momW=0, momB=0, wc=0)


def bank(kind, inputs, channels, **keys):
    keys = dict(filters=4, filterSize=3, initW=0.3, initB=0.1) | keys
    return dict(type=kind, inputs=inputs, channels=channels, **keys), PLAIN


def pool(kind, inputs, channels=4, **keys):
    keys = dict(sizeX=3, stride=2) | keys
    return dict(type="pool", pool=kind, inputs=inputs, channels=channels, **keys), {}


def norm(kind, inputs, size, **tuning):
    return dict(type=kind, inputs=inputs, channels=4, size=size), dict(scale=0.7) | tuning


def plain(kind, inputs, neuron="ident", **tuning):
    return dict(type=kind, inputs=inputs, neuron=neuron), tuning


BODIES = {
    "conv_pool": {
        "a": bank("conv", "data", 3, padding=1, neuron="relu", sumWidth=4, gpu=0),
        "b": pool("max", "a"),
        "c": bank("conv", "b", 4, padding=1, stride=2, groups=2, sharedBiases=0, randSparse=0),
        "z": pool("avg", "c", 8, sizeX=2, neuron="tanh[1.5,0.6]"),
    },
    "local": {
        "a": bank("local", "data", 3, stride=2, neuron="softrelu"),
        "z": bank("local", "a", 4, padding=1, groups=2, neuron="logistic"),
    },
    "norms": {
        "a": bank("conv", "data", 3),
        "b": norm("cmrnorm", "a", 3, pow=0.75),
        "c": norm("rnorm", "b", 4, pow=0.6, minDiv=2),
        "d": norm("cmrnorm", "c", 2, pow=1.2),
        "z": pool("max", "d", start=-1, outputsX=3),
    },
    "branches": {
        "a": bank("conv", "data", 3, filterSize=5, neuron="brelu[1]"),
        "b": bank("conv", "data,a", "3,4", filterSize="2,1", stride="2,1", neuron="drelu[2]"),
        "c": plain("pass", "a,b"),
        "d": pool("avg", "c", 2, start=1),  # reads eight channels as two
        "e": (dict(type="fc", inputs="a,d", outputs=64, initW="0.1,0.2", neuron="abs"), PLAIN),
        "f": plain("eltsum", "e,b", "square", coeffs="0.5,-0.3"),
        "g": plain("eltmax", "f,e", "log[2]"),
        "h": plain("neuron", "g", "sqrt"),
        "i": plain("dropout2", "d", "linear[2,0.1]", enable="false", keep=0.7),
        "z": plain("concat", "h,i"),
    },
}


@pytest.mark.parametrize("name", BODIES)
def test_costs_and_gradients(name, train, backend, monkeypatch):
    monkeypatch.setenv("CROSSTRAIN_BACKEND", backend)
    batches, mean = write_data()
    layers = classifier(BODIES[name], "z")
    layers["logprob"][1].update(topk=2, coeff=0.5)
    write_job(layers)
    output = train("--train-range=1")
    before = saved()
    probs = reference.probabilities(layers, before, batches[3][0] - mean)
    labels = batches[3][1]
    expected = [reference.loss(probs, labels), *(reference.error(probs, labels, k) for k in (1, 2))]
    np.testing.assert_allclose(costs_in_tests(output)[0], expected, atol=1e-5)

    write_job({n: (k, t | BARE if "epsW" in t else t) for n, (k, t) in layers.items()})
    train("--train-range=1", "--epochs=2")
    after, (rows, labels), generator = saved(), batches[1], np.random.default_rng(1)
    for key in (key for key in before if key.endswith("value")):
        gradient = -after[key.replace("value", "increment")]
        assert np.abs(gradient).max() > 1e-4, key
        for step in generator.normal(0, 1e-7, (2, *gradient.shape)):
            high, low = (
                reference.loss(
                    reference.probabilities(layers, before | {key: w}, rows - mean), labels
                )
                for w in (before[key] + step, before[key] - step)
            )
            slope = 0.5 * (high - low) / 2
            assert abs((gradient * step).sum() - slope) < 1e-11 * np.linalg.norm(gradient), key


@pytest.mark.parametrize(
    "extra", [{}, dict(wball=0.5), dict(updatePeriod=2), dict(epsB=0), dict(wc=0)], ids=str
)
def test_update_rule(extra, train):
    batches, mean = write_data()
    tuning = PLAIN | dict(epsW="exp[base=0.02;tgtFactor=10]") | extra
    write_job(classifier({}, **tuning | dict(epsW=0, epsB=0)))
    train("--mini=4")
    start = saved()
    write_job(classifier({}, **tuning))
    output = train("--mini=4", "--epochs=3")

    w, b = start["scores/weights[0]/value"], start["scores/biases/value"]
    w_step = b_step = w_sum = b_sum = 0
    period, steps, losses = tuning.get("updatePeriod", 1), 0, []
    for done, number in enumerate([1, 2, 1, 2], 2):
        losses.append(0)
        for first in (0, 4, 8):
            rows, labels = (array[first : first + 4] for array in batches[number])
            probs = np.exp((rows - mean) @ w + b)
            probs /= probs.sum(1, keepdims=True)
            losses[-1] += reference.loss(probs, labels) * len(rows) / 10
            slopes = (probs - np.eye(CLASSES)[labels]) / len(rows) / period
            w_sum, b_sum, steps = w_sum + (rows - mean).T @ slopes, b_sum + slopes.sum(0), steps + 1
            if steps % period == 0:
                w_step = 0.9 * w_step - 0.02 * 0.1 ** (done / 6) * (w_sum + tuning["wc"] * w)
                b_step = 0.8 * b_step - tuning["epsB"] * b_sum
                w, b, w_sum, b_sum = w + w_step, b + b_step, 0, 0
                if "wball" in tuning:
                    w = w * 0.5 / np.linalg.norm(w, axis=0)
    np.testing.assert_allclose(costs(output)[:, 0], losses, atol=1e-5)
    np.testing.assert_allclose(saved()["scores/weights[0]/value"], w, atol=1e-6)
    np.testing.assert_allclose(saved()["scores/biases/value"], b, atol=1e-6)


def test_wball_only_shrinks_local_filters(train):
    write_data()
    keys, _ = bank("local", "data", 3, stride=5)
    write_job(classifier({"z": (keys, PLAIN | dict(wball=1.55))}, "z"))
    train("--train-range=1")
    norms = np.linalg.norm(saved()["z/weights[0]/value"].reshape(4, 27, 4), axis=1)
    assert norms.max() == pytest.approx(1.55)
    assert norms.min() < 1.5


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("1e-2", [0.01] * 5),
        ("const[base=.5]", [0.5] * 5),
        ("linear[base=1;tgtFactor=5]", [1, 0.8, 0.6, 0.4, 0.2]),
        ("exp[base=1;tgtFactor=16]", [1, 0.5, 0.25, 0.125, 0.0625]),
        ("dexp[base=1;tgtFactor=100;numSteps=3]", [1, 1, 0.1, 0.01, 0.01]),
        ("dexp[base=1; tgtFactor=10; numSteps=2]", [1, 1, 1, 0.1, 0.1]),
    ],
)
def test_schedules(text, rates):
    assert [schedule(text).at(quarter / 4) for quarter in range(5)] == pytest.approx(rates)


@pytest.mark.parametrize(
    ("size", "stride", "padding", "count"),
    [(3, 2, 0, 3), (2, 2, 0, 4), (3, 1, 1, 7), (5, 3, 2, 3), (3, 2, 0, 2)],
)
def test_every_tie_gets_the_gradient(size, stride, padding, count):
    generator = np.random.default_rng(0)
    x = generator.integers(-2, 1, (2, 7, 7, 3)).astype(np.float32)
    seed = generator.normal(size=(2, count, count, 3)).astype(np.float32)
    expected = np.zeros_like(x)
    spans = enumerate(reference.spans(-padding, size, stride, count))
    for (i, rows), (j, columns) in itertools.product(spans, repeat=2):
        cells = x[:, rows, columns]
        expected[:, rows, columns] += (cells == cells.max((1, 2), keepdims=True)) * seed[
            :, None, None, i, j
        ]
    source = ops.as_tensor(x)
    y = max_pool_with_ties(source, ops.Window(7, count, size, stride, 1, padding))
    (found,) = backpropagate([(y, ops.as_tensor(seed))], [source])
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(("kind", "kept_scale"), [("dropout", 4), ("dropout2", 1)])
def test_dropout(kind, kept_scale, train):
    """With one case and zero weights, a weight's gradient shows what reached it."""
    batches, mean = write_data(cases=1)
    layers = classifier({"z": plain(kind, "data", keep=0.25)}, "z", **BARE)
    layers["scores"][0]["initW"] = 0
    write_job(layers)
    output = train("--train-range=1")
    (row,), (label,) = batches[1]
    scales = saved()["scores/weights[0]/value"][:, label] / 0.75 / (row - mean)
    assert set(scales.round(3)) == {0, kept_scale}
    assert 0.15 < np.mean(scales != 0) < 0.35
    assert costs(output)[0, 1] == 0.75  # four classes tie
    probs = reference.probabilities(layers, saved(), batches[3][0] - mean)
    assert costs_in_tests(output)[0, 0] == pytest.approx(
        reference.loss(probs, batches[3][1]), abs=1e-4
    )


@pytest.mark.parametrize(
    ("flags", "corners"),
    [
        ("--inner-size=4", [(2, 2, 1)]),
        (
            "--inner-size=4 --multiview-test=1 --logreg-name=logprob",
            list(itertools.product([0, 2, 4], [0, 2, 4], [1])),
        ),
        (
            "--data-provider=cifar-cropped --crop-border=2 --multiview-test 1",
            [(*at, way) for at in [(0, 0), (0, 4), (2, 2), (4, 0), (4, 4)] for way in (1, -1)],
        ),
    ],
)
def test_views(flags, corners, train):
    batches, mean = write_data()
    write_job(layers := classifier({}))
    train(*flags.split())
    rows, labels = batches[3]
    images, centre = rows.reshape(-1, 3, SIDE, SIDE), mean.reshape(3, SIDE, SIDE)[:, 2:6, 2:6]
    views = [images[..., y : y + 4, x : x + 4][..., ::way] - centre for y, x, way in corners]
    probs = np.mean([reference.probabilities(layers, saved(), v.reshape(10, -1)) for v in views], 0)
    expected = reference.loss(probs, labels), reference.error(probs, labels)
    np.testing.assert_allclose(costs_in_tests(train("--test-only"))[0, :2], expected, atol=1e-5)
