"""What depends on the operating system, as users meet it. ci/try-windows also runs this there."""

import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import _system
from crosstrain._cli import main
from crosstrain._files import replacing

on_windows = pytest.mark.skipif(not _system.WINDOWS, reason="about Windows")
X = np.random.default_rng(0).normal(size=(32, 5)).astype(np.float32)

NET = """
layer { name: "données" type: "DummyData" top: "x" top: "y"
        dummy_data_param { shape { dim: 4 dim: 3 } shape { dim: 4 dim: 2 }
                           data_filler { type: "gaussian" } } }
layer { name: "层" type: "InnerProduct" bottom: "x" top: "z" inner_product_param { num_output: 2 } }
layer { name: "loss" type: "EuclideanLoss" bottom: "z" bottom: "y" top: "损失" }
"""


@pytest.fixture
def folder(tmp_path):
    """With letters that no single code page holds."""
    (made := tmp_path / "José 模型 Ж").mkdir()
    return made


def fitted(epochs, *callbacks, verbose=0):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(X, X.sum(1), 8, epochs, verbose=verbose, callbacks=list(callbacks))
    return model


def assert_same(model, other):
    for ours, theirs in zip(model.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["модель.crosstrain", "модель.keras"])
def test_a_model_is_saved_over_the_file_that_it_was_loaded_from(folder, name):
    if name.endswith("keras"):
        pytest.importorskip("h5py")
    fitted(1).save(folder / name)
    loaded = keras.models.load_model(folder / name)
    loaded.fit(X, X.sum(1), verbose=0)
    loaded.save(folder / name)
    assert_same(keras.models.load_model(folder / name), loaded)
    assert os.listdir(folder) == [name]


def test_ctrl_c_stops_fit_and_the_next_run_resumes(folder):
    def callbacks(*more):
        log = keras.callbacks.CSVLogger(folder / "журнал.csv", append=True)
        return keras.callbacks.BackupAndRestore(folder / "备份"), log, *more

    def interrupt(epoch, logs):
        if epoch == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fitted(4, *callbacks(keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)))
    assert_same(fitted(4, *callbacks()), fitted(4))
    rows = (folder / "журнал.csv").read_text("utf-8").splitlines()
    assert [row.split(",")[0] for row in rows] == ["epoch", "0", "1", "2", "3"]


def solver_in(folder, steps):
    pytest.importorskip("google.protobuf")
    (folder / "网络.prototxt").write_bytes(NET.replace("\n", "\r\n").encode("utf-8-sig"))
    place = folder.as_posix()
    settings = f'net: "{place}/网络.prototxt" snapshot_prefix: "{place}/快照" max_iter: {steps}'
    settings += ' base_lr: 0.01 lr_policy: "fixed" display: 1 solver_mode: CPU'
    (folder / "solver.prototxt").write_text(settings, "utf-8")
    return str(folder / "solver.prototxt")


def test_a_job_snapshots_on_hangup_stops_on_ctrl_c_and_resumes(folder, monkeypatch):
    class Log(io.StringIO):
        def write(self, text):
            for words, number in ("Iteration 2 (", _system.HANGUP), ("Snapshotting", signal.SIGINT):
                if words in text:
                    signal.raise_signal(number)
            return super().write(text)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", Log())
        assert main(["train", "--solver", solver_in(folder, 1000)]) == 0
    states = sorted(folder.glob("快照*.solverstate"), key=lambda path: (len(path.name), path.name))
    assert states and not any("1000" in path.name for path in states)
    words = ["train", "--solver", solver_in(folder, 1000), "--snapshot", states[-1]]
    done = subprocess.run([sys.executable, "-m", "crosstrain", *words], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert (folder / "快照_iter_1000.caffemodel").exists()


@pytest.mark.parametrize("encoding", ["cp437", "cp1252", "utf-8"])
def test_the_progress_bar_and_summary_suit_any_console(monkeypatch, encoding):
    class Console(io.TextIOWrapper):
        def isatty(self):
            return True

    console = Console(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", console)
    fitted(1, verbose=1).summary()
    shown = console.buffer.getvalue().decode(encoding)
    assert "4/4" in shown and "loss" in shown and "Total params" in shown


def test_a_file_lock_keeps_a_second_writer_waiting(folder):
    order = []

    def second():
        with open(folder / "log", "r+b") as file:
            _system.lock_file(file.fileno())
            order.append("second")

    with open(folder / "log", "w+b") as file:
        _system.lock_file(file.fileno())
        (thread := threading.Thread(target=second)).start()
        thread.join(0.2)
        with open(folder / "log", "ab") as end:  # which the lock must not hinder
            end.write(b"row")
        order.append("first")
    thread.join()
    assert (order, (folder / "log").read_bytes()) == (["first", "second"], b"row")


@on_windows
def test_a_save_waits_for_a_reader_and_loses_nothing_to_one_that_stays(folder):
    (path := folder / "model").write_bytes(b"old")
    with path.open("rb") as reader:
        with pytest.raises(PermissionError), replacing(path) as file:
            file.write(b"new")
        assert (path.read_bytes(), os.listdir(folder)) == (b"old", ["model"])
        with replacing(path) as file:
            file.write(b"new")
            threading.Timer(0.1, reader.close).start()
    assert path.read_bytes() == b"new"


@on_windows
def test_doctor_speaks_of_windows(capsys):
    assert main(["doctor"]) == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("2 s (TdrDelay", "spills to the host", "NCCL"))
    assert keras.devices()[-1].memory >= 2**30


@on_windows
def test_kernels_of_ones_own_are_refused_by_name():
    from crosstrain._custom.kernels import _Folder

    with pytest.raises(NotImplementedError, match="need Linux or WSL"):
        _Folder(Path("kernels"))
