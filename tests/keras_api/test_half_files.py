"""Models under each dtype policy, and optimizers that hold others, in files."""

import numpy as np
import pytest

import crosstrain
from keras_api.twins import assert_all_close, real_keras

X, Y = np.random.default_rng(0).standard_normal((2, 8, 3)).astype(np.float32)


def several(optimizers):
    table = optimizers.OptimizerMap(optimizers.RMSprop(momentum=0.5), {".*bias": optimizers.Adam()})
    return optimizers.MultiOptimizer(table)


KINDS = {
    "mixed_float16": lambda o: o.LossScaleOptimizer(o.Adam(amsgrad=True), 2.0**17, 2),
    "mixed_bfloat16": lambda o: o.Adafactor(),
    "bfloat16": lambda o: o.SGD(momentum=0.5),
    "float16": lambda o: o.SGD(),
    "float32": several,
}


def trained(keras, policy, steps=3):
    dense = keras.layers.Dense(3, dtype=policy)
    model = keras.Sequential([keras.Input((3,)), dense])
    model.compile(KINDS[policy](keras.optimizers), "mse", metrics=["mae"])
    for _ in range(steps):
        model.train_on_batch(X, Y)
    return model


def state(model):
    return [np.asarray(x.numpy(), np.float32) for x in model.weights + model.optimizer.variables]


@pytest.mark.parametrize("name", ["model.safetensors", "model.keras"])
@pytest.mark.parametrize("policy", KINDS)
def test_training_resumes_bit_for_bit(policy, name, tmp_path):
    model = trained(crosstrain, policy)
    model.save(tmp_path / name)
    loaded = crosstrain.models.load_model(tmp_path / name)
    assert loaded.layers[0].dtype_policy.name == policy
    for _ in range(3):
        assert loaded.train_on_batch(X, Y) == model.train_on_batch(X, Y)
    assert_all_close(state(loaded), state(model), tolerance=0)


@pytest.mark.parametrize("policy", [x for x in KINDS if x != "float16"])
def test_a_file_of_keras_comes_back_to_it_unchanged(policy, tmp_path):
    keras = real_keras()
    theirs = trained(keras, policy, steps=2)
    theirs.save(tmp_path / "theirs.keras")
    ours = crosstrain.models.load_model(tmp_path / "theirs.keras")
    assert int(ours.optimizer.iterations) == int(theirs.optimizer.iterations)
    ours.save(tmp_path / "ours.keras")
    again = keras.models.load_model(tmp_path / "ours.keras")
    assert again.layers[0].dtype_policy.name == policy
    assert_all_close(state(again), state(theirs), tolerance=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_losses_and_metrics_compute_in_float32(dtype):
    y_pred = crosstrain.ops.cast(np.array([[[512.0], [7.0]]]), dtype) * 1
    y_pred._keras_mask = crosstrain.ops.array([[True, False]])
    y_true = np.full((1, 2, 1), 0.5)
    for judge in (crosstrain.losses.MeanSquaredError(), crosstrain.metrics.MeanSquaredError()):
        assert float(judge(y_true, y_pred)) == 511.5**2
