"""Cached plans follow the model as it changes, and are kept while it does not."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from keras_api.small_models import assert_same_bits, classifier, labels, numbers


class Scale(keras.Layer):
    factor = 1.0

    def __init__(self, traces):
        super().__init__()
        self.note = traces.append

    def call(self, x):
        self.note(x.shape)
        return x * self.factor


@pytest.mark.parametrize("hook", ["on_train_begin", "on_epoch_begin"])
def test_a_layer_that_a_callback_freezes_stays_as_it_is(hook):
    model = classifier()
    hidden = model.get_layer("hidden")
    before = hidden.get_weights()
    freeze = keras.callbacks.LambdaCallback(
        **{hook: lambda *_: setattr(hidden, "trainable", False)}
    )
    model.fit(numbers(10, 4), labels(10), batch_size=4, callbacks=[freeze], verbose=0)
    assert_same_bits(hidden.get_weights(), before)


def test_an_attribute_that_a_callback_sets_reaches_training_and_validation():
    scale = Scale([])
    model = keras.Sequential([layers.Dense(1, kernel_initializer="ones"), scale])
    model.compile(keras.optimizers.SGD(0.0), "mae")
    data = np.ones((3, 1)), np.zeros(3)
    grow = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, _: setattr(scale, "factor", epoch + 2.0)
    )
    logs = model.fit(*data, 2, epochs=3, validation_data=data, callbacks=[grow], verbose=0).history
    assert logs["loss"] == logs["val_loss"] == [2, 3, 4]


def test_freezing_and_thawing_on_each_step_traces_nothing_again():
    traces = []
    critic = keras.Sequential([keras.Input((2,)), Scale(traces), layers.Dense(1)])
    both = keras.Sequential([keras.Input((3,)), layers.Dense(2), critic])
    critic.compile("adam", "mse")
    both.compile("adam", "mse")
    counts = []
    for _ in range(3):
        critic.trainable = True
        first = critic.get_weights()
        critic.train_on_batch(numbers(4, 2), numbers(4))
        critic.trainable = False
        second = critic.get_weights()
        both.train_on_batch(numbers(4, 3), numbers(4))
        assert not np.array_equal(first[0], second[0])
        assert_same_bits(critic.get_weights(), second)
        counts.append(len(traces))
    assert len(set(counts)) == 1


def test_a_regularizer_given_to_a_weight_later_counts():
    model, x, y = classifier(metrics=None), numbers(4, 4), labels(4)
    plain, kernel = model.evaluate(x, y, verbose=0), model.weights[0]
    kernel.regularizer = keras.regularizers.L1(1.0)
    penalty = np.abs(kernel.numpy()).sum()
    assert model.evaluate(x, y, verbose=0) == pytest.approx(plain + penalty)


def test_threads_predict_with_one_model():
    model, x = classifier(), numbers(20, 4)
    expected = keras.Sequential(model.layers).predict(x, verbose=0)

    def check(rows):
        for result in (model.predict(x[:rows], verbose=0), model(x[:rows])):
            np.testing.assert_allclose(result, expected[:rows], atol=1e-6)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(check, np.repeat(np.arange(1, 21), 2)))
    finally:
        sys.setswitchinterval(interval)


def test_a_layer_frozen_for_part_of_an_epoch_trains_on_every_batch_afterwards():
    model, x, y = classifier(optimizer="sgd"), numbers(6, 4), labels(6)
    hidden = model.get_layer("hidden")
    freeze = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_: setattr(hidden, "trainable", False)
    )
    model.fit(x, y, batch_size=4, callbacks=[freeze], verbose=0)
    hidden.trainable = True
    before = hidden.kernel.value
    model.train_on_batch(x[:2], y[:2])
    assert not np.array_equal(before, hidden.kernel)
