"""Scripts that the tests run alone and under mpiexec: jobs.py NAME FOLDER [ARGUMENT ...]"""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import crosstrain as keras
from crosstrain import layers
from crosstrain._graph.ops import collectives

RANDOM = np.random.default_rng(0)
# The last batch has 2 samples, so with 3 or 4 ranks some have none.
IMAGES = RANDOM.standard_normal((23, 6, 6, 2)).astype(np.float32)
LABELS = RANDOM.integers(0, 3, 23)
TOKENS = RANDOM.integers(1, 9, (23, 5)) * (np.arange(5) < RANDOM.integers(1, 6, (23, 1)))
collectives._BUCKET_SIZE = 30


class Count(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="count")
        self.rows = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.rows.assign_add(len(y_true))

    def result(self):
        return self.rows


def convnet(synchronized=True, width=4):
    model = keras.Sequential(
        [
            keras.Input((6, 6, 2)),
            layers.RandomFlip(),
            layers.Conv2D(width, 3, use_bias=False, kernel_regularizer="l2"),
            layers.BatchNormalization(synchronized=synchronized),
            layers.ReLU(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(3, "softmax"),
        ]
    )
    optimizer = keras.optimizers.SGD(0.05, momentum=0.9)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy", Count()])
    return model


def tagger():
    """A masked loss, a summed one, and draws whose batch axis is not the first, or is missing."""
    tokens = keras.Input((5,), dtype="int32")
    words = layers.Dropout(0.2, noise_shape=(1, 1, 4))(
        layers.Embedding(9, 4, mask_zero=True)(tokens)
    )
    steps = layers.GRU(3, return_sequences=True, recurrent_dropout=0.2)(words)
    across = layers.Dropout(0.5)(keras.ops.transpose(steps, (1, 0, 2)))
    model = keras.Model(tokens, [layers.Dense(9, "softmax")(steps), keras.ops.mean(across, 0)])
    summed = keras.losses.MeanSquaredError(reduction="sum")
    model.compile(
        keras.optimizers.Adam(0.01, clipnorm=1), ["sparse_categorical_crossentropy", summed]
    )
    return model


class Adversaries(keras.Model):
    """Two optimizers, a gradient penalty, draws, and figures that are no metrics."""

    def __init__(self):
        super().__init__()
        self.maker = keras.Sequential(
            [keras.Input((3,)), layers.Dense(72), layers.Reshape((6, 6, 2))]
        )
        parts = layers.Conv2D(2, 3, activation="tanh"), layers.Flatten(), layers.Dense(1)
        self.critic = keras.Sequential([keras.Input((6, 6, 2)), *parts])
        self.second = keras.optimizers.SGD(0.05, momentum=0.5)
        self.gap = keras.metrics.Mean(name="gap")
        self.compile(keras.optimizers.SGD(0.02))

    def train_step(self, real):
        ops, noise = keras.ops, keras.random.normal((len(real), 3))
        with keras.GradientTape(persistent=True) as tape:
            with keras.GradientTape() as inner:
                inner.watch(real)
                scores = self.critic(real)
            gaps = self.critic(self.maker(noise)) - scores
            loss = ops.mean(gaps) + ops.mean(inner.gradient(scores, real) ** 2)
            opposite = -loss
        critic, maker = self.critic.trainable_weights, self.maker.trainable_weights
        self.optimizer.apply(tape.gradient(loss, critic), critic)
        self.second.apply(tape.gradient(opposite, maker), maker)
        self.gap.update_state(gaps)
        return {"loss": loss, "gap": self.gap.result()}


def record(name, model, history=None):
    figures = [np.array(values) for _, values in sorted((history or {}).items())]
    np.savez(FOLDER / f"{name}.{JOB.rank}.npz", *model.get_weights(), *figures)


def fit(model, x=IMAGES, y=LABELS, **arguments):
    return model.fit(x, y, **dict(batch_size=7, epochs=2, verbose=2) | arguments).history


def train():
    model = convnet()
    record("convnet", model, fit(model, validation_data=(IMAGES[:8], LABELS[:8])))


def train_all():
    train()
    keras.utils.set_random_seed(JOB.rank)
    model = tagger()
    record("tagger", model, fit(model, TOKENS, [TOKENS, np.eye(3)[LABELS]]))
    model = Adversaries()
    record("adversaries", model, fit(model, y=None, verbose=0))
    model = convnet(synchronized=False)
    stop = keras.callbacks.LambdaCallback(
        on_batch_end=lambda *_: setattr(model, "stop_training", True)
    )
    record("unsynchronized", model, fit(model, callbacks=[stop] * (JOB.rank == JOB.size - 1)))
    model.save(FOLDER / f"saved by {JOB.rank}")


def train_in_16_bits():
    for policy in ("mixed_bfloat16", "mixed_float16"):
        keras.mixed_precision.set_global_policy(policy)
        keras.utils.set_random_seed(0)
        model = convnet()
        fit(model, verbose=0)
        record(policy, model)


def resumable(fatal_epoch):
    def die(epoch, logs):
        if epoch == int(fatal_epoch) and JOB.rank == JOB.size - 1:
            os.kill(os.getpid(), signal.SIGKILL)

    model = convnet()
    hooks = [
        keras.callbacks.LambdaCallback(on_epoch_end=die),
        keras.callbacks.BackupAndRestore(FOLDER / "backup"),
    ]
    fit(model, epochs=4, callbacks=hooks)
    record("resumable", model)


def faulty(fault):
    is_odd = JOB.rank == 1
    model = convnet(width=5 if fault == "model" and is_odd else 4)
    rows = 20 if fault == "data" and is_odd else 23

    def misbehave(batch, logs):
        if is_odd and fault == "exception":
            raise KeyError("a callback's own mistake")
        if is_odd and fault == "exit":
            sys.exit(0)

    hook = keras.callbacks.LambdaCallback(on_batch_end=misbehave)
    fit(model, IMAGES[:rows], LABELS[:rows], callbacks=[hook])


def meddle():
    model = convnet()
    nudge = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: JOB.rank and model.weights[0].assign_add(1e-3)
    )
    record("meddled", model, fit(model, callbacks=[nudge]))


if __name__ == "__main__":
    FOLDER = Path(sys.argv[2])
    JOB = keras.distribution.DataParallel()
    keras.distribution.set_distribution(JOB)
    keras.utils.set_random_seed(JOB.rank)  # only rank 0's may count
    globals()[sys.argv[1]](*sys.argv[3:])
