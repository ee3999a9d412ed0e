"""Layers as pure functions, declared inputs, clones, and the other ways around a plain call."""

import json

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, ops
from keras_api.twins import assert_all_close

X = np.random.default_rng(0).standard_normal((4, 3, 2)).astype(np.float32)


def values(variables):
    return [x.numpy() for x in variables]


def test_a_stateless_step_is_the_step_of_fit():
    model = keras.Sequential(
        [
            keras.Input((3, 2)),
            layers.SimpleRNN(3, activity_regularizer="l2"),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
            layers.Dense(1),
        ]
    )
    model.compile(keras.optimizers.SGD(0.1, momentum=0.5), "mse")
    model.optimizer.build(model.trainable_variables)
    before, state = values(model.variables), values(model.non_trainable_variables)
    weights = [ops.array(x) for x in values(model.trainable_variables)]
    with keras.GradientTape() as tape:
        tape.watch(weights)
        y, state, losses = model.stateless_call(
            weights, state, X, training=True, return_losses=True
        )
        loss = ops.mean((y - 1.0) ** 2) + sum(losses)
    weights, slots = model.optimizer.stateless_apply(
        values(model.optimizer.variables), tape.gradient(loss, weights), weights
    )
    assert_all_close(values(model.variables), before, tolerance=0)
    assert model.train_on_batch(X, np.ones(4)) == pytest.approx(float(loss), 1e-5)
    assert_all_close(weights, values(model.trainable_variables))
    assert_all_close(state, values(model.non_trainable_variables))
    assert_all_close(slots, values(model.optimizer.variables))


def test_a_stateless_metric_keeps_its_state():
    mean = keras.metrics.Mean()
    mean.update_state([10.0])
    state = mean.stateless_update_state(mean.stateless_reset_state(), [1.0, 2.0])
    assert (float(mean.stateless_result(state)), float(mean.result())) == (1.5, 10.0)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (dict(ndim=2), "2 axes"),
        (dict(min_ndim=4), "at least 4"),
        (dict(max_ndim=2), "at most 2"),
        (dict(shape=(None, 3, 5)), r"shape \(None, 3, 5\)"),
        (dict(dtype="int32"), "dtype int32"),
        (dict(shape=(None, 3, 2, 1), allow_last_axis_squeeze=True, axes={1: 3}), None),
    ],
)
def test_input_specs_are_checked(spec, message):
    layer = layers.Identity()
    layer.input_spec = keras.InputSpec.from_config(keras.InputSpec(**spec).get_config())
    for x in (X, keras.Input((3, 2))):
        if message is None:
            assert layer(x).shape[1:] == (3, 2)
        else:
            with pytest.raises(ValueError, match=message):
                layer(x)


class Shift(keras.Layer):
    def call(self, x, by=None):
        return x if by is None else x + by


def test_an_optional_input_may_be_none(tmp_path):
    a, b = keras.Input((3, 2)), keras.Input((3, 2), optional=True)
    keras.Model([a, b], Shift()(a, b)).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras", {"Shift": Shift})
    assert_all_close([model([X, None]), model([X, X])], [X, 2 * X])
    with pytest.raises(ValueError, match="not optional"):
        model([None, X])


def test_a_model_cut_from_another_starts_with_an_input_layer():
    middle = layers.Dense(3)(keras.Input((2,)))
    head = keras.Model(middle, layers.Dense(1)(middle))
    assert [type(x) for x in head.layers] == [layers.InputLayer, layers.Dense]
    assert head.layers[0].output is middle


def test_a_clone_may_share_layers_and_add_others():
    x, shared = keras.Input((2,)), layers.Dense(2)
    inner = keras.Model(x, shared(shared(x)) * 2.0)
    model = keras.Model(start := keras.Input((2,)), inner(start))
    model.compile(keras.optimizers.Adam(0.5), "mse", metrics=["mae"])

    def negated(layer, *args):
        return -layer(*args) if layer is shared else layer(*args)

    clone = keras.models.clone_model(model, None, lambda layer: layer, negated, recursive=True)
    assert clone.weights[0] is shared.kernel and len(clone.weights) == 2
    assert_all_close(clone(X[0]), -2 * shared(-shared(X[0])))
    fresh = keras.models.clone_model(model)
    assert len(fresh.train_on_batch(X[0], X[0])) == 2
    assert (int(fresh.optimizer.iterations), int(model.optimizer.iterations)) == (1, 0)


class Counted(layers.Dense):
    seen = 0

    def save_own_variables(self, store):
        super().save_own_variables(store)
        store["seen"] = self.seen

    def load_own_variables(self, store):
        super().load_own_variables(store)
        self.seen = int(store["seen"])


@pytest.mark.parametrize("name", ["model.keras", "model.safetensors"])
def test_a_layer_may_save_arrays_of_its_own(name, tmp_path):
    model = keras.Sequential([keras.Input((2,)), Counted(1)])
    model.layers[0].seen = 7
    model.save(tmp_path / name)
    loaded = keras.models.load_model(tmp_path / name, {"Counted": Counted})
    assert loaded.layers[0].seen == 7
    assert_all_close(loaded.get_weights(), model.get_weights(), tolerance=0)


def test_a_layer_is_built_from_another_layers_shapes():
    first, second = layers.Dense(5), layers.Dense(5)
    assert first.get_build_config() is None
    assert first.compute_output_spec(keras.KerasTensor((None, 7))).shape == (None, 5)
    second.build_from_config(first.get_build_config())
    assert second.kernel.shape == (7, 5)


def test_losses_outside_a_step_all_have_values():
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1, activity_regularizer="l2")])
    assert model.losses == []
    y = model(X[0]).numpy()
    assert [float(x) for x in model.losses] == pytest.approx([0.01 * np.mean(y**2)])


def test_the_summary_of_a_subclass_has_shapes():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(7)

        def call(self, x, training):
            return self.dense(x)

    model, lines = Net(), []
    model(X)
    model.summary(print_fn=lines.append)
    assert "(4, 3, 7)" in "".join(lines)


@pytest.mark.parametrize("swap_on_epoch", [False, True])
def test_swapping_averages_in_changes_only_the_evaluation(swap_on_epoch):
    def run(*callbacks):
        model = keras.Sequential([layers.Dense(2, kernel_initializer="ones")])
        model.compile(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.7), "mse")
        fit = model.fit(X, X, 2, 3, 0, callbacks, validation_data=(X, X), shuffle=False)
        return model, fit.history

    (plain, _), (model, history) = run(), run(keras.callbacks.SwapEMAWeights(swap_on_epoch))
    assert_all_close(model.get_weights(), plain.get_weights(), tolerance=0)
    assert history["val_loss"][-1] == model.evaluate(X, X, 2, verbose=0)


def test_a_config_with_a_users_function_is_json_and_still_rebuilds():
    layer = layers.Dense(2, lambda x: x * 0 + 3)
    assert "<lambda>" in json.dumps(layer.get_config())
    assert layers.Dense.from_config(layer.get_config())(X).numpy().min() == 3


def test_a_symbolic_mask_can_be_an_output():
    words = keras.Input((3,), dtype="int32")
    mask = layers.Embedding(5, 2, mask_zero=True)(words)._keras_mask
    assert keras.Model(words, mask)(np.array([[4, 1, 0]])).tolist() == [[True, True, False]]


def test_further_columns_are_left_out_with_a_warning():
    model = keras.Model({"b": (x := keras.Input((3, 2), dtype="int32"))}, x + 1)
    with pytest.warns(UserWarning, match=r"no inputs \['a'\]"):
        y = model.predict({"a": X, "b": np.ones((4, 3, 2), "uint8")}, verbose=0)
    assert y.dtype == np.int32 and (y == 2).all()
