"""Builds one model in crosstrain and in real Keras, and compares what they compute."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import crosstrain
from crosstrain._keras import tree
from graph.checking import TOLERANCE, assert_close


@contextlib.contextmanager
def running_on(device):
    """Models and tensors that first run inside stay on this device."""
    with mock.patch("crosstrain._plan.workspace.default_device", lambda: device):
        yield


def real_keras():
    return pytest.importorskip("keras", minversion="3")


@contextlib.contextmanager
def _without_initializers(keras):
    """JAX compiles a generator for each shape of weight, and the values are replaced anyway."""
    with contextlib.ExitStack() as patches:
        for kind in (keras.initializers.VarianceScaling, keras.initializers.Orthogonal):
            zeros = mock.patch.object(
                kind, "__call__", lambda _, shape, dtype=None: np.zeros(shape)
            )
            patches.enter_context(zeros)
        yield


def twins(build):
    """`build(keras)` for both libraries, with the same names and weights. Ours comes first."""
    models = []
    for keras in (crosstrain, real_keras()):
        keras.utils.clear_session(free_memory=False)
        keras.utils.set_random_seed(0)
        with contextlib.nullcontext() if keras is crosstrain else _without_initializers(keras):
            models.append(build(keras))
    ours, theirs = models
    assert [w.shape for w in ours.weights] == [tuple(w.shape) for w in theirs.weights]
    theirs.set_weights(ours.get_weights())
    return ours, theirs


def assert_all_close(actual, expected, tolerance=TOLERANCE):
    """Of nests of arrays, each to `tolerance` of its own largest value."""
    for ours, theirs in zip(tree.flatten(actual), tree.flatten(expected), strict=True):
        assert_close(np.asarray(ours), np.asarray(theirs), tolerance)


def assert_trains_alike(build, x, y=None, predicts=True, **arguments):
    """`build(keras)` returns a compiled model. Compares predictions, history and weights."""
    ours, theirs = twins(build)
    if predicts:
        assert_all_close(ours.predict(x, verbose=0), theirs.predict(x, verbose=0))
    arguments = dict(epochs=2, batch_size=4, shuffle=False, verbose=0) | arguments
    history, expected = (model.fit(x, y, **arguments).history for model in (ours, theirs))
    assert sorted(history) == sorted(expected)
    for name, values in expected.items():
        assert_close(np.array(history[name]), np.array(values))
    assert_all_close(ours.get_weights(), theirs.get_weights())
    return ours, theirs
