"""Whole models, trained from the same weights in crosstrain and in real Keras."""

import numpy as np
import pytest

from keras_api.small_models import classifier, labels, numbers
from keras_api.twins import assert_all_close, assert_trains_alike, twins

X, Y = numbers(10, 4), labels(10)
WEIGHTS = np.abs(numbers(10, seed=5))


def test_validation_split_class_weights_and_a_partial_batch():
    ours, theirs = assert_trains_alike(
        lambda keras: classifier(keras, weighted_metrics=["accuracy"]),
        X,
        Y,
        validation_split=0.25,
        class_weight={0: 2.0, 2: 0.5},
    )
    arguments = dict(sample_weight=WEIGHTS[:3], verbose=0, return_dict=True)
    assert_all_close(*(model.evaluate(X[:3], Y[:3], **arguments) for model in (ours, theirs)))


def test_steps_per_epoch_go_on_through_the_data():
    assert_trains_alike(
        classifier, numbers(16, 4), labels(16), predicts=False, epochs=3, steps_per_epoch=2
    )


def test_batches_one_at_a_time():
    ours, theirs = twins(classifier)
    for rows in (slice(5), slice(5, 10)):
        assert_all_close(
            *(m.train_on_batch(X[rows], Y[rows], WEIGHTS[rows]) for m in (ours, theirs))
        )
    assert_all_close(ours.get_weights(), theirs.get_weights())


def branching(keras):
    """Shared, nested and frozen layers, bare ops, and two inputs and outputs."""
    layers = keras.layers
    a, b = keras.Input((4,), name="a"), keras.Input((2,), name="b")
    late = layers.Dense(3, name="made_first")
    shared = layers.Dense(4, "tanh", kernel_regularizer="l2", activity_regularizer="l1")
    frozen = layers.Dense(4, kernel_regularizer="l2", trainable=False)
    nested = keras.Sequential(
        [layers.Dense(5, "relu"), layers.BatchNormalization(), layers.Dense(4)]
    )
    left, right = shared(nested(a)), shared(frozen(layers.Dense(6)(b)))
    mixed = left * 2 - keras.ops.exp(right[:, ::-1])
    kind = layers.Softmax(name="kind")(late(mixed))
    model = keras.Model([a, b], [kind, layers.Dense(1, name="size")(right)])
    model.compile(
        keras.optimizers.SGD(0.05, momentum=0.9),
        loss={"kind": "sparse_categorical_crossentropy", "size": "mse"},
        loss_weights={"kind": 0.5, "size": 2.0},
        metrics={"kind": ["accuracy"], "size": ["mae", "mse"]},
    )
    return model


def test_a_branching_model():
    x, y = {"a": X[:8], "b": numbers(8, 2)}, {"kind": Y[:8], "size": numbers(8, seed=2)}
    ours, theirs = assert_trains_alike(branching, x, y)
    assert [layer.name for layer in ours.layers] == [layer.name for layer in theirs.layers]
    assert_all_close(*(m.evaluate(x, y, batch_size=4, verbose=0) for m in (ours, theirs)))


def subclassed(keras):
    ops = keras.ops

    class Gate(keras.layers.Layer):
        def build(self, shape):
            self.calls = self.add_weight(shape=(), initializer="zeros", trainable=False)
            self.scale = self.add_weight(shape=shape[-1:], constraint="non_neg")

        def call(self, x, training=False):
            if training:
                self.calls.assign(self.calls + 1)
            self.add_loss(0.1 * ops.mean(ops.square(x)))
            return x * ops.sigmoid(self.scale + self.calls)

    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.head, self.blocks, self.gates = None, [], []
            for width in (5, 6):
                self.blocks.append(keras.layers.Dense(width, "relu"))
                self.gates.append(Gate())
            self.head = keras.layers.Dense(2)

        def call(self, inputs, training=None):
            x = ops.concatenate([inputs["second"], inputs["first"]], axis=1)
            for block, gate in zip(self.blocks, self.gates, strict=True):
                x = gate(block(x))
            return {"value": self.head(x), "spread": ops.std(x, axis=1)}

    model = Network()
    model({"first": X[:4], "second": X[:4, :2]})
    model.compile("sgd", loss={"value": "mse", "spread": lambda y, p: ops.abs(y - p)})
    return model


@pytest.mark.filterwarnings("ignore:.*build")
def test_a_subclassed_model_with_custom_layers():
    x = {"first": X[:8], "second": numbers(8, 2)}
    assert_trains_alike(subclassed, x, {"value": numbers(8, 2, seed=3), "spread": WEIGHTS[:8]})


def test_callbacks_act_at_the_same_epochs():
    histories, models = [], twins(lambda keras: classifier(keras, keras.optimizers.SGD(0.5)))
    for model in models:
        callbacks = __import__(type(model).__module__.partition(".")[0]).callbacks
        hooks = [
            callbacks.LearningRateScheduler(lambda epoch, rate: rate * 1.1),
            callbacks.ReduceLROnPlateau(factor=0.5, patience=2, cooldown=1),
            callbacks.EarlyStopping(patience=6, restore_best_weights=True),
        ]
        held_out = X[:8], (Y[:8] + 1) % 3
        arguments = dict(epochs=20, shuffle=False, verbose=0, validation_data=held_out)
        history = model.fit(X[:8], Y[:8], callbacks=hooks, **arguments).history
        histories.append({name: np.array(values) for name, values in history.items()})
    assert 6 < len(histories[0]["loss"]) < 20
    assert_all_close(*histories)
    assert_all_close(*(model.get_weights() for model in models))


@pytest.mark.parametrize(
    ("nest", "loss", "metrics"),
    [
        (lambda heads: list(heads.values()), dict(a="mae", z="mse"), [["mse", "mae"], ["mae"]]),
        (dict, "mse", dict(z="mae", a="mae")),
        (dict, dict(a="mae", z="mse"), None),
        (dict, dict(z="mae", a="mse"), None),
        (lambda heads: list(heads.values()), [None, "mse"], None),
    ],
)
def test_evaluate_lists_its_figures_in_the_same_order(nest, loss, metrics):
    def build(keras):
        inputs = keras.Input((4,))
        heads = {name: keras.layers.Dense(1, name=name)(inputs) for name in "za"}
        model = keras.Model(inputs, nest(heads))
        model.compile("sgd", loss, metrics=metrics)
        return model

    x, y = numbers(5, 4), nest(dict(z=numbers(5, 1, seed=1), a=numbers(5, 1, seed=2)))
    ours, theirs = twins(build)
    figures = ours.evaluate(x, y, verbose=0)
    assert_all_close(figures, theirs.evaluate(x, y, verbose=0))
    assert ours.metrics_names == list(ours.evaluate(x, y, verbose=0, return_dict=True))
