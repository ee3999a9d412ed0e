"""A run that diverges keeps its last good state, and saving respects what stands at the path."""

import contextlib
import csv
import os
import stat
import threading
from pathlib import Path

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import callbacks
from keras_api.small_models import assert_same_bits, classifier, labels, numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*no file is written")
X = numbers(64, 3)
Y = X @ [[1], [2], [3]]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(*before):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), *before, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def diverge(model, *hooks, rate=1e3, batch_size=2):
    """Four good epochs, and then a ruinous learning rate."""
    schedule = callbacks.LearningRateScheduler(lambda epoch: 0.05 if epoch < 4 else rate)
    with contextlib.suppress(FloatingPointError):
        model.fit(X, Y, batch_size, epochs=30, verbose=0, callbacks=[*hooks, schedule])


def loss_of(weights):
    return np.mean((X @ weights[0].astype(float) + weights[1] - Y) ** 2)


@pytest.mark.parametrize("quiet", [[], [callbacks.TerminateOnNaN()]])
def test_early_stopping_restores_the_best_weights_after_divergence(quiet):
    model = line()
    diverge(model, callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True), *quiet)
    np.testing.assert_allclose(model.get_weights()[0].ravel(), [1, 2, 3], atol=0.01)


def test_the_best_weights_are_not_those_that_an_epochs_last_step_ruined():
    model = line()
    stopping = callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
    diverge(model, stopping, rate=1e30, batch_size=64)
    assert loss_of(model.get_weights()) < 100


@pytest.mark.parametrize("quiet", [[], [callbacks.TerminateOnNaN()]])
def test_the_backup_of_a_diverged_run_stays(quiet):
    diverge(line(), callbacks.BackupAndRestore("backup"), *quiet)
    model = line()
    model.load_weights("backup/backup.safetensors")
    assert loss_of(model.get_weights()) < 1e-3


@pytest.mark.parametrize("save_freq", ["epoch", 1])
@pytest.mark.parametrize(("rate", "batch_size"), [(1e3, 2), (1e30, 64)])
def test_a_checkpoint_has_a_finite_loss(save_freq, rate, batch_size):
    checkpoint = callbacks.ModelCheckpoint("m.safetensors", save_freq=save_freq)
    diverge(line(), checkpoint, rate=rate, batch_size=batch_size)
    assert np.isfinite(keras.models.load_model("m.safetensors").evaluate(X, Y, verbose=0))


def test_infinite_statistics_do_not_replace_a_checkpoint():
    model, x = line(keras.layers.BatchNormalization()), X.copy()
    model.fit(x, Y, verbose=0, callbacks=[callbacks.ModelCheckpoint("m.safetensors")])
    good, x[0, 0] = Path("m.safetensors").read_bytes(), 1e30
    with contextlib.suppress(FloatingPointError):
        model.fit(x, Y, verbose=0, callbacks=[callbacks.ModelCheckpoint("m.safetensors")])
    assert not np.isfinite(model.layers[0].moving_variance.numpy()).all()
    assert Path("m.safetensors").read_bytes() == good


def test_keeping_checkpoints_does_not_change_the_run():
    models = []
    for hooks in ([], [callbacks.ModelCheckpoint("m.safetensors", save_freq=3)]):
        models.append(line(keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)))
        models[-1].fit(X, Y, 8, epochs=2, verbose=0, callbacks=hooks)
    assert_same_bits(*(model.variables for model in models))


@pytest.mark.parametrize("name", ["m.safetensors", "m.keras", "m.weights.h5", "m.onnx"])
def test_saving_writes_through_a_link_and_keeps_the_mode(name):
    model, stored = line(), Path("stored")
    stored.write_text("old")
    stored.chmod(0o640)
    os.symlink(stored, name)
    save = {"m.weights.h5": model.save_weights, "m.onnx": model.export}.get(name, model.save)
    save(name)
    assert Path(name).is_symlink()
    assert stat.S_IMODE(stored.stat().st_mode) == 0o640
    assert stored.stat().st_size > 100
    assert sorted(os.listdir()) == [name, "stored"]


def test_saving_to_a_pipe_leaves_it_a_pipe():
    model = line()
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    model.save("pipe")
    Path("copy").write_bytes(os.read(reader, 1 << 16))
    os.close(reader)
    assert Path("pipe").is_fifo()
    assert_same_bits(keras.models.load_model("copy").weights, model.weights)


def test_a_reader_follows_the_log_as_tail_does():
    seen = []
    Path("log.csv").write_text("an earlier run\n")
    with open("log.csv") as tail:
        follow = callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(tail.read()))
        line().fit(X, Y, epochs=3, verbose=0, callbacks=[callbacks.CSVLogger("log.csv"), follow])
    assert [text.splitlines()[-1][0] for text in seen] == ["0", "1", "2"]


def test_two_runs_append_to_one_log():
    def fit(epochs, *hooks):
        logger = callbacks.CSVLogger("log.csv", append=True)
        line().fit(X, Y, epochs=epochs, verbose=0, callbacks=[logger, *hooks])

    fit(2, callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epoch or fit(3)))
    with open("log.csv", newline="") as file:
        assert [row["epoch"] for row in csv.DictReader(file)] == list("00121")


def test_a_log_goes_down_a_pipe():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    line().fit(X, Y, epochs=2, verbose=0, callbacks=[callbacks.CSVLogger("pipe")])
    lines = os.read(reader, 1 << 16).decode().splitlines()
    os.close(reader)
    assert [each.split(",")[0] for each in lines] == ["epoch", "0", "1"]


def test_overlapping_evaluations_each_have_their_own_figures():
    model, x = classifier(), numbers(40, 4)
    targets = labels(40), np.zeros(40, int)
    expected = [model.evaluate(x, y, 8, verbose=0) for y in targets]
    barrier, found = threading.Barrier(2, timeout=60), {}

    def work(index):
        in_step = callbacks.LambdaCallback(on_test_batch_end=lambda *_: barrier.wait())
        found[index] = model.evaluate(x, targets[index], 8, verbose=0, callbacks=[in_step])

    threads = [threading.Thread(target=work, args=[index]) for index in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [found[0], found[1]] == expected


def test_callbacks_take_the_f1_score_of_one_unit():
    model, y = line(), (X[:, :1] > 0).astype(float)
    model.compile("sgd", "mse", metrics=[keras.metrics.F1Score(threshold=0.5)])
    stopping = callbacks.EarlyStopping("f1_score", patience=5)
    checkpoint = callbacks.ModelCheckpoint("{f1_score:.2f}", "f1_score", save_best_only=True)
    history = model.fit(X, y, epochs=2, verbose=0, callbacks=[stopping, checkpoint]).history
    assert stopping.best == max(np.ravel(history["f1_score"]))
    assert Path(f"{stopping.best:.2f}").exists()
