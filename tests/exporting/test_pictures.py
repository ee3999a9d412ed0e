"""Curves, diagrams and TensorBoard's events hold the numbers and names that they should."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import crosstrain
from caffe.running import GOLDENS, curves
from crosstrain import layers
from crosstrain._cli import main
from crosstrain._pictures.layout import arrange
from crosstrain._training import process_group
from crosstrain.utils import plot_history, plot_model
from keras_api.small_models import classifier, labels, numbers

DATA = dict(x=numbers(12, 4), y=labels(12), batch_size=4, verbose=0, validation_split=0.25)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines_of(picture):
    return {
        (panel.get_title(), line.get_label()): line.get_xydata().T.tolist()
        for panel in picture.figure.axes
        for line in panel.lines
    }


def test_a_history_is_drawn_at_its_own_epochs():
    history = classifier().fit(**DATA, initial_epoch=1, epochs=5, validation_freq=2)
    lines = lines_of(plot_history(history, "curves.png"))
    assert len(lines) == 4
    assert lines["loss", "training"] == [[2, 3, 4, 5], history.history["loss"]]
    assert lines["accuracy", "validation"] == [[2, 4], history.history["val_accuracy"]]
    assert Image.open("curves.png").size == (1260, 480)
    with pytest.raises(ValueError, match="Pass the History itself"):
        plot_history(history.history)
    with pytest.raises(ValueError, match="Did you mean 'accuracy'"):
        plot_history(history, metrics=["acuracy"])


def test_the_log_of_a_job_is_drawn(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(GOLDENS / "solver_sgd")
    solver = Path("solver.prototxt").read_text()
    solver = "\n".join(x for x in solver.splitlines() if not x.startswith("snapshot")) + "\n"
    (tmp_path / "solver.prototxt").write_text(solver + "snapshot_after_train: false")
    assert main(["train", f"--solver={tmp_path}/solver.prototxt"]) == 0
    log = capsys.readouterr().err
    monkeypatch.chdir(tmp_path)
    Path("train.log").write_text(log)
    lines, expected = lines_of(plot_history("train.log")), curves(log)
    assert lines["loss", "training"][1] == expected["loss"].tolist()
    assert lines["learning rate", "training"][1] == expected["lr"].tolist()
    assert main(["plot", "train.log", "curves.svg", "--metrics", "loss"]) == 0
    assert "<svg" in Path("curves.svg").read_text()


RESUMED = """I0101 10:00:00.0 1 solver.cpp:218] Iteration 0 (-nan iter/s, 0.1s/10 iters), loss = 2.5
I0101 10:00:00.0 1 solver.cpp:218] Iteration 20 (9 iter/s, 1s/10 iters), loss = 9
I0101 10:00:00.0 1 solver.cpp:330] Iteration 10, Testing net (#1)
I0101 10:00:00.0 1 solver.cpp:397]     Test net output #0: $top^$ = 0.75 (* 1 = 0.75 loss)
I0101 10:00:00.0 1 solver.cpp:218] Iteration 10, loss = 1e-05
I0101 10:00:00.0 1 solver.cpp:218] Iteration 30, loss = 1e-"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_resumed_and_unfinished_log_from_windows(encoding):
    Path("train.log").write_bytes(
        f"Opened données\n{RESUMED}".replace("\n", "\r\n").encode(encoding)
    )
    assert lines_of(plot_history("train.log", "curves.png")) == {
        ("loss", "training"): [[0, 10], [2.5, 1e-5]],
        ("$top^$", "test #1"): [[10], [0.75]],
    }


def test_bad_input(monkeypatch):
    Path("notes.txt").write_text("nothing")
    with pytest.raises(ValueError, match=r"notes\.txt: expected a Caffe log"):
        plot_history("notes.txt")
    with pytest.raises(ValueError, match=r"ends in \.png"):
        plot_history({"loss": [1]}, "curves.doc")
    with pytest.raises(ValueError, match="write_images"):
        crosstrain.callbacks.TensorBoard(write_images=True)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r"pip install matplotlib$"):
        plot_model(classifier())
    monkeypatch.setitem(sys.modules, "tensorboard.summary.writer.event_file_writer", None)
    with pytest.raises(ImportError, match=r"pip install tensorboard$"):
        crosstrain.callbacks.TensorBoard()


def test_a_diagram_has_a_box_for_each_call_and_an_arrow_for_each_use():
    start, inner = crosstrain.Input((4,), name="$in^$"), classifier()
    model = crosstrain.Model(start, layers.Concatenate(name="join")([inner(start), start * 2]))
    picture = plot_model(model, show_shapes=True, show_layer_names=True, expand_nested=True)
    (sheet,) = picture.figure.axes
    assert [text.get_text() for text in sheet.texts] == [
        *("InputLayer", "$in^$", "(None, 4)"),
        *("Dense", f"{inner.name}/hidden", "(None, 5)", "Dense", f"{inner.name}/head", "(None, 3)"),
        *("multiply", "(None, 4)", "Concatenate", "join", "(None, 7)"),
    ]
    boxes = [x.get_window_extent() for x in sheet.patches if "Bbox" in type(x).__name__]
    assert (len(boxes), len(sheet.patches)) == (5, 10)
    for text in sheet.texts:
        assert any(
            all(box.contains(*x) for x in text.get_window_extent().corners()) for box in boxes
        )
    assert Image.open("model.png").format == "PNG"
    assert picture._repr_png_()[0].startswith(b"\x89PNG")


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=16))
def test_boxes_never_overlap_and_arrows_run_forward(pairs):
    arrows = [(start, end) for start, end in sorted(pairs) if start < end]
    places, routes = arrange([(20 + 9 * n, 30 - 2 * n) for n in range(8)], arrows)
    for a, b in itertools.combinations({*places, *itertools.chain(*routes)}, 2):
        is_beside = abs(a.across - b.across) > (a.breadth + b.breadth) / 2
        assert is_beside or abs(a.along - b.along) > (a.depth + b.depth) / 2
    assert all(a.along < b.along for route in routes for a, b in itertools.pairwise(route))


def test_tensorboards_own_reader_reads_the_events():
    model = classifier()
    board = crosstrain.callbacks.TensorBoard("logs", histogram_freq=2, update_freq=4)
    history = model.fit(**DATA, epochs=3, callbacks=[board]).history
    train, held_out = (EventAccumulator(f"logs/{run}").Reload() for run in ("train", "validation"))
    for reader, prefix in ((train, ""), (held_out, "val_")):
        for name in ("loss", "accuracy"):
            expected = list(enumerate(np.float32(history[prefix + name])))
            assert [(x.step, x.value) for x in reader.Scalars(f"epoch_{name}")] == expected
    assert train.Scalars("epoch_learning_rate")[0].value == np.float32(0.001)
    assert [x.step for x in train.Scalars("batch_loss")] == [4, 8]
    assert [x.step for x in held_out.Scalars("evaluation_loss_vs_iterations")] == [3, 6, 9]
    last = train.Histograms("head/kernel/histogram")[-1].histogram_value
    assert (sum(last.bucket), last.max) == (15, model.get_weights()[2].max())
    assert [(x.name, x.input) for x in train.Graph().node][2] == ("head", ["hidden"])


def test_tensorboard_draws_a_constant_weight_at_its_value():
    model = classifier()
    model.get_layer("head").trainable = False
    model.fit(**DATA, callbacks=[crosstrain.callbacks.TensorBoard("logs", histogram_freq=1)])
    (event,) = EventAccumulator("logs/train").Reload().Histograms("head/bias/histogram")
    assert (event.histogram_value.min, event.histogram_value.max) == (0, 0)


def test_only_the_first_rank_writes_events(monkeypatch):
    monkeypatch.setattr(process_group.ALONE, "rank", 1)
    board = crosstrain.callbacks.TensorBoard("logs")
    board.set_model(classifier())
    board.on_train_begin()
    board.on_epoch_end(0, {"loss": 1.0, "val_loss": 2.0})
    assert not Path("logs").exists()
