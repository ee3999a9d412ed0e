"""What every layer promises, on every backend: shapes, gradients, configs, and saving."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import crosstrain
from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Placeholder
from crosstrain._graph.trace import trace
from crosstrain._keras import config, tree
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.dispatch import open_device
from graph.checking import weights_like
from keras_api import preprocessing_reference
from keras_api.layer_cases import BATCH, CASES, Case, perturb, scaled_square
from keras_api.test_augmentation import MIXING, MOVING, OTHERS
from keras_api.twins import assert_all_close, running_on

each_case = pytest.mark.parametrize("case", CASES, ids=str)
cpu = functools.cache(lambda: open_device("cpu"))
CUSTOM = {"scaled_square": scaled_square}


def model_and_data(case):
    crosstrain.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = crosstrain.Model(*case.connect(crosstrain))
    perturb(model, random)
    return model, case.data(random)


def training_pass(model, arrays, device):
    """Gives a loss, its gradients and the outputs. It changes no state, so noise repeats."""
    inputs = [Placeholder(array.shape, array.dtype.name) for array in arrays]
    with trace():
        outputs = tree.flatten(model(inputs, training=True))
        loss = sum([ops.sum(y * weights_like(y.shape)) for y in outputs] + model.losses)
        found = gradients(loss, model.trainable_weights)
    plan = Plan([loss, *found, *outputs], workspace=Workspace(device))
    return lambda: plan(dict(zip(inputs, arrays, strict=True)))


def test_the_table_and_the_manual_hold_every_layer():
    def names(value):
        if isinstance(value, Case):
            return {value.layer} | names(list(value.arguments.values()))
        return set().union(*map(names, value)) if isinstance(value, list) else set()

    public = (getattr(crosstrain.layers, name) for name in crosstrain.layers.__all__)
    classes = {thing.__name__ for thing in public if isinstance(thing, type)} - {"InputSpec"}
    apart = {case[0] for case in (*preprocessing_reference.CASES, *MOVING)} | {*MIXING, *OTHERS}
    assert names(CASES) | apart == classes - {"Layer", "InputLayer", "Wrapper"}
    pages = (Path(__file__).parents[2] / f"docs/{name}.md" for name in ("layers", "preprocessing"))
    manual = "".join(page.read_text("utf-8") for page in pages)
    assert not [name for name in classes - {"Layer"} if f"`{name}`" not in manual]


@pytest.mark.parametrize("case", [case for case in CASES if not case.estimated], ids=str)
def test_gradients_match_finite_differences(case):
    model, arrays = model_and_data(case)
    run = training_pass(model, arrays, cpu())
    found = run()[1:]
    random, step = np.random.default_rng(2), 2e-3
    for weight, gradient in zip(model.trainable_weights, found, strict=False):
        start, direction = weight.numpy(), random.normal(size=weight.shape)
        direction /= np.linalg.norm(direction)
        losses = []
        for distance in (step, -step, 0):
            weight.assign(start + distance * direction)
            losses.append(float(run()[0]))
        slope = (losses[0] - losses[1]) / (2 * step)
        # The loss is float32, and a step may cross the kinks of maxima.
        allowed = 0.01 * float(np.linalg.norm(gradient)) + 2e-3
        assert slope == pytest.approx(np.sum(gradient * direction), abs=allowed), weight.path


@pytest.mark.parametrize(
    "case",
    {case.layer: case for case in CASES if not (case.estimated or case.indices)}.values(),
    ids=str,
)
def test_second_derivatives_match_finite_differences_of_the_first(case):
    """A gradient penalty differentiates the inputs' gradient, at the inputs and the weights."""
    model, arrays = model_and_data(case)
    inputs = [Placeholder(array.shape) for array in arrays]
    with trace():
        outputs = tree.flatten(model(inputs, training=True))
        score = sum(ops.sum(ops.sin(y) * weights_like(y.shape)) for y in outputs)
        sources = [inputs[0], *model.trainable_weights]
        firsts = gradients(score, sources)
        direction = weights_like(arrays[0].shape) * (arrays[0] != 0) / arrays[0].size ** 0.5
        seconds = gradients(firsts[0] * direction, sources)
    plan = Plan([*firsts, *seconds], workspace=Workspace(cpu()))

    def at(distance):
        moved = [arrays[0] + np.float32(distance) * direction, *arrays[1:]]
        found = np.concatenate([x.ravel() for x in plan(dict(zip(inputs, moved, strict=True)))])
        return np.split(found, 2)

    step = 4e-3
    (first, found), expected = at(0), (at(step)[0] - at(-step)[0]) / (2 * step)
    # The differences magnify float32's rounding of the first derivatives.
    allowed = 2e-3 * np.linalg.norm(expected) + 1e-6 / step * np.linalg.norm(first)
    assert np.linalg.norm(found - expected) <= allowed


@each_case
def test_contract(case, device, tmp_path):
    model, arrays = model_and_data(case)
    assert [y.shape for y in model.outputs] == [(None, *shape) for shape in case.outputs]
    results = training_pass(model, arrays, device)()
    assert [y.shape for y in results[-len(case.outputs) :]] == [(BATCH, *s) for s in case.outputs]
    expected = training_pass(model, arrays, cpu())()
    count = 1 + len(model.trainable_weights)
    # A gradient that is 0 in theory is rounding noise, so all share one scale.
    gradients = [np.concatenate([x.ravel() for x in each[1:count]]) for each in (results, expected)]
    assert_all_close([gradients[0], results[count:]], [gradients[1], expected[count:]])

    model.save(tmp_path / "model.crosstrain")
    with running_on(device):
        loaded = crosstrain.models.load_model(tmp_path / "model.crosstrain", custom_objects=CUSTOM)
    for ours, theirs in zip(training_pass(loaded, arrays, device)(), results, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@each_case
def test_config_survives_json(case):
    layer = case.make(crosstrain)
    text = json.dumps(crosstrain.layers.serialize(layer))
    copy = crosstrain.layers.deserialize(json.loads(text), CUSTOM)
    assert type(copy) is type(layer)
    assert copy.name == layer.name
    assert json.dumps(config.serialize(copy)) == text
