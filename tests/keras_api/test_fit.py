"""Training, on every backend."""

import copy
import os
import signal
import threading

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from crosstrain._runtime.dispatch import open_device
from crosstrain.datasets import _digits
from graph.checking import assert_close
from keras_api.small_models import assert_same_bits, classifier, labels, noisy_convnet, numbers
from keras_api.twins import assert_all_close, running_on

X, Y = numbers(22, 4), labels(22)


def digit_classifier():
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            layers.Flatten(input_shape=(28, 28)),
            layers.Dense(128, activation="relu"),
            layers.Dropout(0.2),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def trained_convnet(device):
    with running_on(device):
        model = noisy_convnet()
        history = model.fit(numbers(11, 8, 8, 2), labels(11), batch_size=4, epochs=2, verbose=0)
    return [*model.get_weights(), np.array(history.history["loss"])]


def test_real_digits_are_learnt():
    (x, y), (x_test, y_test) = _digits.load_data()
    model = digit_classifier()
    model.fit(x / 255, y, epochs=5, verbose=0)
    _, accuracy = model.evaluate(x_test / 255, y_test, verbose=0)
    assert accuracy > 0.91
    assert accuracy == pytest.approx(
        np.mean(model.predict(x_test / 255, verbose=0).argmax(1) == y_test)
    )


def test_the_loss_on_real_digits_falls(device):
    (x, y), _ = _digits.load_data()
    with running_on(device):
        first, _, last = (
            digit_classifier().fit(x[:32] / 255, y[:32], epochs=3, verbose=0).history["loss"]
        )
    assert last < 0.9 * first


def test_a_small_networks_step_is_ten_calls():
    profile = digit_classifier().profile(numbers(32, 28, 28), labels(32))
    assert [each.kernel for each in profile.kernels] == [
        *("load_batch", "gemm", "elementwise", "gemm", "cross_entropy"),
        *("gemm", "gemm", "elementwise", "gemm", "update_metrics"),
    ]


def test_backends_agree_and_runs_repeat(device):
    first, again = trained_convnet(device), trained_convnet(device)
    assert_same_bits(first, again)
    assert_all_close(first, trained_convnet(open_device("cpu")))


@pytest.mark.parametrize(
    ("activation", "formula"),
    [("sigmoid", lambda z: 1 / (1 + np.exp(-z))), ("tanh", np.tanh), ("relu", lambda z: z.clip(0))],
)
def test_one_sample_converges_through_its_own_activation(activation, formula, device):
    x, y = np.array([[[0.5, 0.25], [1, 0.75]]]), np.array([[0.2, 0.7]])
    with running_on(device):
        dense = layers.Dense(2, kernel_initializer=keras.initializers.Constant(0.1))
        model = keras.Sequential([layers.Flatten(), dense, layers.Activation(activation)])
        model.compile(keras.optimizers.SGD(2.0 if activation == "sigmoid" else 0.3), "mse")
        losses = model.fit(x, y, epochs=25, verbose=0).history["loss"]
        kernel, bias = dense.get_weights()
        assert_close(model.predict(x, verbose=0), formula(x.reshape(1, 4) @ kernel + bias))
    assert losses[-1] < 1e-5 < losses[0]


def test_each_epoch_sees_each_sample_once_in_a_new_order():
    class Recorder(keras.Layer):
        def build(self, shape):
            self.seen = self.add_weight((10,), "zeros", trainable=False)
            self.scale = self.add_weight((), "ones")

        def call(self, x):
            self.seen.assign(keras.ops.concatenate([self.seen[len(x) :], x[:, 0]]))
            return x * self.scale

    model, orders = keras.Sequential([Recorder()]), []
    model.compile("sgd", "mse")
    note = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: orders.append(model.get_weights()[1])
    )
    x = np.arange(10.0)[:, None]
    model.fit(x, x, batch_size=4, epochs=3, verbose=0, callbacks=[note])
    assert [sorted(order) for order in orders] == [list(range(10))] * 3
    assert len({order.tobytes() for order in orders}) == 3


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f4"),
        np.asfortranarray,
        lambda x: x.repeat(2, 0)[::2],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: x.tolist(),
        list,
    ],
)
def test_arrays_of_any_type_and_layout_work(form):
    x, y = np.abs(X * 3).round(), Y.astype(np.float32)[:, None]
    plain = classifier()
    other = copy.deepcopy(plain)
    plain.fit(x, Y, batch_size=8, verbose=0)
    other.fit(form(x), form(y), batch_size=8, verbose=0)
    assert_same_bits(other.get_weights(), plain.get_weights())


def test_data_that_does_not_fit_the_device_is_streamed():
    x, y = numbers(3000, 400), labels(3000)
    weights = []
    for memory in (2**22, 2**30):
        device = open_device("sim32", memory=str(memory))
        with running_on(device):
            keras.utils.set_random_seed(0)
            model = keras.Sequential(
                [layers.Lambda(lambda x: x[:, :2]), layers.Dense(3, "softmax")]
            )
            model.compile("sgd", "sparse_categorical_crossentropy")
            model.fit(x, y, batch_size=256, epochs=2, steps_per_epoch=6, verbose=0)
            weights.append(model.get_weights())
    assert x.nbytes > 2**22
    assert_same_bits(*weights)


def test_changes_to_a_layer_reach_the_next_run():
    model = classifier()
    model.fit(X, Y, verbose=0)
    hidden = model.get_layer("hidden")
    before, hidden.trainable = model.get_weights(), False
    model.fit(X, Y, verbose=0)
    assert_same_bits(hidden.get_weights(), before[:2])
    assert not np.array_equal(model.get_weights()[2], before[2])
    probabilities = model.predict(X, verbose=0), model(X)
    model.layers[-1].activation = keras.activations.linear
    for logits, expected in zip(
        (model.predict(X, verbose=0), model(X)), probabilities, strict=True
    ):
        assert not np.allclose(logits, expected)
        assert_close(keras.ops.softmax(logits).numpy(), np.asarray(expected))


def test_a_non_finite_loss_stops_fit(capsys):
    x = X.copy()
    x[7, 1] = np.nan
    with pytest.raises(FloatingPointError, match=r"the loss became nan in epoch 1.*learning rate"):
        classifier().fit(x, Y, epochs=3, verbose=0)
    quiet = keras.callbacks.TerminateOnNaN()
    assert classifier().fit(x, Y, epochs=3, verbose=0, callbacks=[quiet]).epoch == [0]
    assert "became nan" in capsys.readouterr().out


def test_ctrl_c_leaves_a_model_that_works():
    model, timer = classifier(), threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    start = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epoch or timer.start())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, batch_size=1, epochs=10**9, verbose=0, callbacks=[start])
    assert model.history.epoch
    steps = int(model.optimizer.iterations)
    model.fit(X, Y, verbose=0)
    assert int(model.optimizer.iterations) == steps + 1


def test_threads_may_share_a_model():
    model = classifier()
    inputs = [numbers(40 + 7 * seed, 4, seed=seed) for seed in range(4)]
    expected, found = [model.predict(x, verbose=0) for x in inputs], {}

    def work(index):
        found[index] = [model.predict(inputs[index], verbose=0) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index, wanted in enumerate(expected):
        assert_same_bits(found[index], [wanted] * 20)


def test_the_log_names_the_device_and_has_no_control_codes(capsys):
    classifier().fit(X, Y, batch_size=8, epochs=2, validation_split=0.25)
    lines = capsys.readouterr().out.split("\n")
    assert lines[0].startswith(f"Training on {keras.backend.backend()}: ")
    assert [lines[1], lines[3], lines[5:]] == ["Epoch 1/2", "Epoch 2/2", [""]]
    assert lines[2].startswith("2/2 - ") and lines[2].isprintable()
    assert [part.split(":")[0] for part in lines[2].split(" - ")[3:]] == [
        *("accuracy", "loss", "val_accuracy", "val_loss")
    ]
    classifier().fit(X, Y, verbose=0)
    assert capsys.readouterr() == ("", "")
