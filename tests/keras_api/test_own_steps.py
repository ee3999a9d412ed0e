"""Models that override `train_step`, `test_step` or `predict_step`."""

import copy

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, ops
from keras_api import wgan_reference
from keras_api.small_models import assert_same_bits, classifier, labels, numbers
from keras_api.twins import assert_all_close

X, Y = numbers(10, 4), labels(10)
QUIET = dict(batch_size=4, shuffle=False, verbose=0)


def with_step(model, **methods):
    model.__class__ = type("Own", (type(model),), methods)
    return model


def test_a_wgan_with_a_gradient_penalty_matches_keras_on_tensorflow():
    expected = list(np.load(wgan_reference.FIXTURE).values())
    assert_all_close(wgan_reference.trained(keras, keras.GradientTape), expected, 1e-4)


def looping_over_metrics(self, data):
    x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
    with keras.GradientTape() as tape:
        y_pred = self(x, training=True)
        loss = self.compute_loss(y=y, y_pred=y_pred, sample_weight=weights)
    gradients = tape.gradient(loss, self.trainable_variables)
    self.optimizer.apply_gradients(zip(gradients, self.trainable_variables, strict=True))
    for metric in self.metrics:
        if metric.name == "loss":
            metric.update_state(loss, sample_weight=len(x))
        else:
            metric.update_state(y, y_pred, sample_weight=weights)
    return {metric.name: metric.result() for metric in self.metrics}


@pytest.mark.parametrize("is_eager", [False, True])
def test_a_step_that_loops_over_the_metrics_does_what_the_stock_one_does(is_eager):
    arguments = dict(metrics=["accuracy"], weighted_metrics=["accuracy"])
    stock = classifier(**arguments)
    own = with_step(classifier(run_eagerly=is_eager, **arguments), train_step=looping_over_metrics)
    own.set_weights(stock.get_weights())
    found = [
        [
            model.fit(X, Y, sample_weight=X[:, 0] ** 2, epochs=2, **QUIET).history,
            model.get_weights(),
        ]
        for model in (own, stock)
    ]
    assert sorted(found[0][0]) == ["accuracy", "loss", "weighted_accuracy"]
    assert_all_close(*found)


def test_the_stock_step_can_be_called_on_arrays():
    fitted = classifier()
    called = copy.deepcopy(fitted)
    logs = called.train_step((X, Y))
    assert logs == pytest.approx(fitted.train_on_batch(X, Y, return_dict=True))
    assert_all_close(called.get_weights(), fitted.get_weights())


def test_an_eager_step_sees_values():
    seen = []

    def predict_step(self, x):
        seen.append(float(ops.sum(x)))
        return x if seen[-1] > 0 else -x

    model = with_step(classifier(run_eagerly=True), predict_step=predict_step)
    assert model.predict(np.full((6, 4), -1.0), batch_size=4, verbose=0).min() == 1
    assert seen == [-16, -8]


def test_what_is_logged():
    first, second = keras.metrics.Mean(name="first"), keras.metrics.Sum(name="second")

    def test_step(self, x):
        first.update_state(x[:, 0])
        second.update_state(x[:, 1])
        both = first.result() + 2 * second.result()
        return {"rows": len(x), "last": x[-1, :2], "both": both, "second": second.result()}

    model = with_step(classifier(), test_step=test_step, metrics=[first, second])
    both = X[:, 0].mean() + 2 * X[:, 1].sum()
    for _ in range(2):
        found = model.evaluate(X, batch_size=4, verbose=0)
        assert_all_close(found, [both, X[-1, :2], 2.0, X[:, 1].sum()])


def test_a_long_tuple_reaches_the_step_whole():
    model = with_step(classifier(), predict_step=lambda _, data: {"sum": sum(data)})
    assert_all_close(model.predict(iter([(X, X, X, X)]), verbose=0), {"sum": 4 * X})


def test_compute_metrics_can_be_overridden():
    def compute_metrics(self, x, y, y_pred, sample_weight=None):
        self.size.update_state(ops.abs(x))
        return keras.Sequential.compute_metrics(self, x, y, y_pred, sample_weight)

    model = with_step(classifier(), compute_metrics=compute_metrics)
    model.size = keras.metrics.Mean(name="size")
    assert model.fit(X, Y, **QUIET).history["size"] == [pytest.approx(np.abs(X).mean())]


class Pair(keras.Model):
    """Two optimizers with state, random draws, and no `call`."""

    def __init__(self):
        keras.utils.set_random_seed(0)
        super().__init__()
        self.parts = [keras.Sequential([keras.Input((4,)), layers.Dense(4)]) for _ in range(2)]
        self.both = [keras.optimizers.Adam(0.1), keras.optimizers.SGD(0.1, momentum=0.9)]
        self.seeds, self.tracker = keras.random.SeedGenerator(1), keras.metrics.Mean(name="loss")
        self.compile(optimizer=None)

    def train_step(self, x):
        for part, optimizer in zip(self.parts, self.both, strict=True):
            with keras.GradientTape() as tape:
                loss = ops.mean((part(x) - keras.random.normal(x.shape, seed=self.seeds)) ** 2)
            optimizer.apply(tape.gradient(loss, part.weights), part.weights)
            self.tracker.update_state(loss)
        return {"loss": self.tracker.result(), "last": loss}


@pytest.mark.parametrize("fatal", [5, 6])
def test_several_optimizers_resume_exactly(fatal, tmp_path):
    def fit(*hooks):
        model, data = Pair(), keras.data.Dataset.from_tensor_slices(X).shuffle(5).batch(4)
        backup = keras.callbacks.BackupAndRestore(tmp_path, save_freq=1)
        history = model.fit(data, epochs=3, verbose=0, callbacks=[*hooks, backup]).history
        return [history["loss"][-2:], history["last"][-2:], *model.get_weights()]

    def interrupt(*_):
        if next(steps) == fatal:
            raise KeyboardInterrupt

    expected, steps = fit(), iter(range(99))
    with pytest.raises(KeyboardInterrupt):
        fit(keras.callbacks.LambdaCallback(on_batch_end=interrupt))
    assert_same_bits(fit(), expected)


def test_a_model_without_call_takes_saved_weights_before_it_trains(tmp_path):
    first, second = Pair(), Pair()
    first.fit(X, **QUIET)
    first.save_weights(tmp_path / "pair.safetensors")
    second.load_weights(tmp_path / "pair.safetensors")
    assert first.fit(X, **QUIET).history == second.fit(X, **QUIET).history


def test_steps_per_execution_spaces_the_hooks():
    heard = []
    hook = keras.callbacks.LambdaCallback(on_batch_end=lambda batch, _: heard.append(batch))
    classifier(steps_per_execution=2).fit(X, Y, batch_size=2, verbose=0, callbacks=[hook])
    assert heard == [1, 3, 4]


def scaling_by_a_result(self, data):
    return {"scaled": ops.sum(data[0]) * self.metrics[0].result()}


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (scaling_by_a_result, TypeError, "'loss' is computed on the host"),
        (lambda self, _: {"loss": self.metrics[0]}, TypeError, r"Call its result\(\)"),
        (lambda _, data: {"x": data[0]}, ValueError, "keep its shape"),
        (lambda _, data: {"d_loss": ops.sum(data[0]) / 0}, FloatingPointError, "loss became"),
    ],
)
def test_mistakes_are_explained(step, error, message):
    with pytest.raises(error, match=message):
        with_step(classifier(), train_step=step).fit(X, Y, **QUIET)


def test_a_state_tree_carries_training_over():
    def attending():
        keras.utils.clear_session(free_memory=False)
        inputs = x = keras.Input((2, 2))
        for _ in range(2):
            x = layers.MultiHeadAttention(1, 2, dropout=0.5)(x, x)
        model = keras.Model(inputs, layers.BatchNormalization()(x))
        model.compile("adam", "mse")
        return model

    first, second, x = attending(), attending(), X.reshape(-1, 2, 2)
    first.train_on_batch(x, x)
    state = first.get_state_tree("numpy_array")
    with pytest.raises(ValueError, match="Did you mean 'adam/iteration'"):
        second.set_state_tree({**state, "optimizer_variables": {"adam": {"iterations": 1}}})
    second.set_state_tree(state)
    assert first.train_on_batch(x, x) == second.train_on_batch(x, x)
    assert_same_bits(first.get_weights(), second.get_weights())


def test_a_stateless_loss_takes_the_given_weights():
    model = keras.Sequential(
        [keras.Input((4,)), layers.Dense(1, use_bias=False, kernel_regularizer="l2")]
    )
    model.compile(loss="mse")
    others = model.non_trainable_variables, model.metrics_variables
    loss, _ = model.stateless_compute_loss([np.full((4, 1), 5.0)], *others, y=X, y_pred=X + 2)
    assert float(loss) == pytest.approx(4 + 0.01 * 100)
