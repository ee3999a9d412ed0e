"""Building models, and the errors that come before any kernel runs."""

import json

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, ops
from crosstrain._runtime.device import Program
from graph.checking import assert_close
from keras_api.small_models import classifier, labels, numbers

X, Y = numbers(6, 4), labels(6)


def test_unknown_extents_stay_unknown():
    images = keras.Input((None, None, 3))
    small = layers.MaxPooling2D()(layers.Conv2D(5, 3, padding="same")(images))
    assert (small.shape, ops.mean(small, axis=(1, 2)).shape) == ((None, None, None, 5), (None, 5))
    model = keras.Model(images, small)
    for size in (4, 10):
        assert model.predict(numbers(3, size, 6, 3), verbose=0).shape == (3, size // 2, 3, 5)


def test_a_layer_with_a_greatest_length_takes_an_unknown_one():
    class Positions(keras.Layer):
        def build(self, shape):
            self.table = self.add_weight((20, shape[-1]))

        def call(self, x):
            return x + self.table[: ops.shape(x)[1]]

    x = keras.Input((None, 3))
    assert layers.Add()([Positions()(x), x]).shape == (None, None, 3)


def test_part_of_a_model_shares_its_weights():
    model = classifier()
    hidden = model.get_layer("hidden")
    front, back = keras.Model(model.inputs, hidden.output), keras.Model(hidden.output, model.output)
    model.fit(X, Y, verbose=0)
    assert_close(back(front(X)).numpy(), model.predict(X, verbose=0))
    assert (front.count_params(), back.count_params()) == (25, 18)


def test_sequential_grows_and_shrinks():
    model = keras.models.Sequential()
    model.add(layers.Dense(3, input_shape=(4,)))
    model.add(layers.Dense(2))
    assert (model.input_shape, model.output_shape, len(model.layers)) == ((None, 4), (None, 2), 2)
    model.pop()
    assert (model.predict(X, verbose=0).shape, len(model.weights)) == ((6, 3), 2)
    late = keras.Sequential([layers.Dense(2)])
    assert not late.built
    late.build((None, 7))
    assert late.count_params() == 16


def test_a_clone_has_the_architecture_but_not_the_weights():
    model = classifier()
    clone = keras.models.clone_model(model)
    assert json.loads(keras.models.model_from_json(model.to_json()).to_json()) == json.loads(
        clone.to_json()
    )
    assert not np.allclose(clone(X), model(X))
    clone.set_weights(model.get_weights())
    assert np.array_equal(clone(X), model(X))


def test_the_summary_keeps_names_as_text():
    x = keras.Input((4,), name="[bold]x")
    model = keras.Model(x, layers.Add(name="sum")([x, layers.Dense(4, trainable=False)(x)]))
    lines = []
    model.summary(print_fn=lines.append)
    assert any("[bold]x (InputLayer)" in line and "(None, 4)" in line for line in lines)
    assert any("sum (Add)" in line and "[bold]x" in line for line in lines)
    assert lines[-2:] == ["Trainable params: 0 (0.00 B)", "Non-trainable params: 20 (80.00 B)"]


def test_layers_train_though_the_models_call_has_no_training_parameter():
    class Forgetful(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.dropout = layers.Dense(4), layers.Dropout(0.5)

        def call(self, x):
            return self.dropout(self.dense(x))

    model = compiled(Forgetful())
    expected = model.evaluate(X, X, verbose=0)
    assert model.evaluate(X, X, verbose=0) == expected
    assert model.train_on_batch(X, X) != expected
    assert int(model.dropout.variables[1]) == 1  # its count of draws


class Stepping(keras.Sequential):
    def train_step(self, data): ...


class Branching(keras.Layer):
    def call(self, x):
        return x if ops.sum(x) > 0 else -x


def compiled(model, loss="mse"):
    model.compile("sgd", loss)
    return model


def embedder():
    return compiled(keras.Sequential([layers.Embedding(5, 2, name="words"), layers.Flatten()]))


def disconnected():
    a, b = keras.Input((1,)), keras.Input((1,), name="b")
    return keras.Model(a, a + b)


MISTAKES = {
    r"shape \(batch, 4\), got \(6, 3\)": lambda m: m.fit(X[:, :3], Y),
    r"Add a batch axis": lambda m: m(X[0]),
    r"same number of samples.*6 in x; 5 in y": lambda m: m.fit(X, Y[:5]),
    r"at least one sample": lambda m: m.fit(X[:0], Y[:0]),
    r"labels from 0 to 2, got 3 in sample 4": lambda m: m.fit(X, [0, 1, 2, 0, 3, 1]),
    r"labels from 0 to 2, got -1": lambda m: m.evaluate(X, Y - 1),
    r"whole labels.*got 0.5": lambda m: m.fit(X, np.full(6, 0.5)),
    r"got 7 in sample 0": lambda m: m.fit(X, Y, validation_data=(X, Y * 0 + 7)),
    r"got 9 in sample 0": lambda m: m.fit(iter([(X, Y * 0 + 9)])),
    r"got 1099511627776": lambda m: m.fit(X, Y * 0 + 2**40),
    r"categorical_crossentropy": lambda m: m.fit(X, np.eye(3)[Y]),
    r"Expected targets y": lambda m: m.fit(X),
    r"y: expected an array of real numbers.*<U": lambda m: m.fit(X, Y.astype(str)),
    r"samples of one shape": lambda m: m.predict([[1, 2, 3, 4], [1]]),
    r"batch_size to be at least 1, got 0": lambda m: m.fit(X, Y, batch_size=0),
    r"whole number for epochs": lambda m: m.fit(X, Y, epochs="3"),
    r"unexpected keyword argument 'workers'": lambda m: m.fit(X, Y, workers=2),
    r"leaves one side empty": lambda m: m.fit(X, Y, validation_split=0.95),
    r"expected no y": lambda m: m.fit(iter([(X, Y)]), Y),
    r"instances of callbacks.Callback": lambda m: m.fit(X, Y, callbacks=[print]),
    r"'adamm'. Did you mean 'adam'": lambda m: m.compile("adamm", "mse"),
    r"'msee'. Did you mean 'mse'": lambda m: m.compile("sgd", "msee"),
    r"'acuracy'. Did you mean 'accuracy'": lambda m: m.compile("sgd", "mse", metrics=["acuracy"]),
    r"output, in loss: 'haed'. Did you mean 'head'": lambda m: compiled(m, {"haed": "mse"}).fit(
        X, X
    ),
    r"expected 4 arrays, got 1": lambda m: m.set_weights([X]),
    r"Unknown layer 'hiden'. Did you mean 'hidden'": lambda m: m.get_layer("hiden"),
    r"is not compiled": lambda _: keras.Sequential([layers.Dense(1)]).fit(X, Y),
    r"unsupported argument 'activaton'": lambda _: layers.Dense(1, activaton="relu"),
    r"words: .*indices from 0 to 4, got 5": lambda _: embedder().predict(Y[:, None] * 0 + 5),
    r"train_step: .* dict of figures": lambda _: compiled(Stepping([layers.Dense(1)])).fit(X, Y),
    r"Branching '.*not known while a function is traced": lambda _: Branching()(X),
    r"depend on 'b', which is not among the inputs": lambda _: disconnected(),
    r"is symbolic": lambda _: np.sum(keras.Input((2,))),
    r"Write \(784,\)": lambda _: keras.Input(784),
    r"Call it, as in Flatten\(\)": lambda _: keras.Sequential([layers.Flatten]),
    r"named 'same'": lambda _: keras.Sequential([layers.ReLU(name="same") for _ in range(2)]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained_before_any_kernel_runs(message, monkeypatch):
    model = classifier()
    monkeypatch.setattr(Program, "run", lambda *_: pytest.fail("A kernel ran."))
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        MISTAKES[message](model)
