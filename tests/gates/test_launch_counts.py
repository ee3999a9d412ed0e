"""A training step is few launches, with no copy or wait between steps."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from crosstrain._runtime.device import Program
from crosstrain._runtime.dispatch import open_device
from keras_api.twins import running_on


def mnist_mlp():
    hidden = [layers.Flatten(), layers.Dense(128), layers.ReLU(), layers.Dropout(0.2)]
    return (28, 28), 32, keras.optimizers.Adam(), hidden


def cifar10_quick():
    hidden = [
        *(layers.Conv2D(32, 5, padding="same"), layers.MaxPooling2D(3, 2, "same"), layers.ReLU()),
        *(
            layers.Conv2D(32, 5, padding="same"),
            layers.ReLU(),
            layers.AveragePooling2D(3, 2, "same"),
        ),
        *(
            layers.Conv2D(64, 5, padding="same"),
            layers.ReLU(),
            layers.AveragePooling2D(3, 2, "same"),
        ),
        *(layers.Flatten(), layers.Dense(64)),
    ]
    return (32, 32, 3), 100, keras.optimizers.SGD(momentum=0.9), hidden


def recurrent(kind):
    return lambda: (
        (100, 32),
        16,
        keras.optimizers.Adam(),
        [kind(64, return_sequences=True), kind(64)],
    )


def fit(device, network, steps):
    shape, batch, optimizer, hidden = network()
    with running_on(device):
        model = keras.Sequential([keras.Input(shape), *hidden, layers.Dense(10)])
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        x, y = np.ones((steps * batch, *shape), np.float32), np.zeros(steps * batch, np.int32)
        model.fit(x, y, batch_size=batch, verbose=0)


@pytest.mark.parametrize(
    ("waves", "units"), [("sim32", "4"), ("sim32", "28"), ("sim64", "60"), ("sim32", "132")]
)
@pytest.mark.parametrize(
    ("network", "most"),
    [
        (mnist_mlp, 10),
        (cifar10_quick, 40),
        (recurrent(layers.LSTM), 400 + 30),
        (recurrent(layers.GRU), 400 + 50),
    ],
)
def test_launches_in_a_step(network, most, waves, units, monkeypatch):
    steps = []
    run = Program.run

    # The step itself is only counted: at this size, simulating it would take a long time.
    def count_or_run(program, times=1):
        facts = program.describe()
        if any("cross_entropy" in value for value in facts.values()):
            steps.append(int(facts["launches"]))
        else:
            run(program, times)

    monkeypatch.setattr(Program, "run", count_or_run)
    fit(open_device(waves, compute_units=units), network, steps=1)
    assert len(steps) == 1
    assert steps[0] <= most


def test_more_steps_add_launches_and_nothing_else(monkeypatch):
    # Otherwise Python looks in ten times a second, however slow the simulator is.
    monkeypatch.setattr("crosstrain._training.runner.SLICE_SECONDS", 1e6)

    def counts(steps):
        device = open_device("sim32")
        fit(device, mnist_mlp, steps)
        facts = device.native.describe()
        names = "launches", "uploads", "downloads", "synchronizations"
        return np.array([int(facts[f"count.{name}"]) for name in names])

    assert list(counts(12) - counts(4)) == [8 * 10, 0, 0, 0]
