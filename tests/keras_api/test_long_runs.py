"""The CPU lays out a first dense layer in its own way for a long run, and no result shows it."""

import pytest

import crosstrain as keras
from crosstrain._runtime.cpu import open_cpu
from crosstrain._runtime.device import Program
from crosstrain._training import runner
from keras_api.small_models import assert_same_bits, labels, numbers
from keras_api.twins import running_on

ROWS = 40 * 32 + 5


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_a_callback_on_every_batch_changes_no_bit(optimizer, monkeypatch):
    monkeypatch.setattr(runner, "SLICE_SECONDS", 1000)  # so that a slow machine cuts no run short
    programs, run = set(), Program.run
    monkeypatch.setattr(Program, "run", lambda p, times=1: programs.add(p) or run(p, times))

    def train(callbacks):
        programs.clear()
        keras.utils.set_random_seed(3)
        layers = keras.layers
        model = keras.Sequential(
            [layers.Dense(128, "relu"), layers.Dropout(0.5), layers.Dense(10, "softmax")]
        )
        model.compile(optimizer, "sparse_categorical_crossentropy")
        model.fit(numbers(ROWS, 784), labels(ROWS), epochs=2, verbose=0, callbacks=callbacks)
        state = [variable.numpy() for variable in (*model.weights, *model.optimizer.variables)]
        return state, sum(int(program.describe()["steps_on_copies"]) for program in programs)

    with running_on(open_cpu(threads="2")):
        expected, none = train([keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_: None)])
        state, most = train([])
    assert none == 0 and most >= 75
    assert_same_bits(state, expected)
