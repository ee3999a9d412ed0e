"""How progress and the summary look in a notebook, a narrow terminal and a log."""

import sys

import rich.console

from crosstrain._keras.progress import Progress
from keras_api.small_models import classifier

LOGS = dict(accuracy=0.5, loss=1.25, val_accuracy=0.25, val_loss=2.5)


def one_pass():
    with Progress(1, 4) as progress:
        progress.advance_to(2)
        progress.draw(dict(loss=1.0))
        progress.advance_to(4)
        progress.finish(LOGS)


def test_a_log_gets_one_plain_line(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    one_pass()
    (line,) = capsys.readouterr().out.splitlines()
    assert line.isascii() and line.isprintable() and line.endswith("val_loss: 2.5000")


def test_a_notebooks_bar_is_overwritten_by_the_closing_line(capsys, monkeypatch):
    monkeypatch.setattr(rich.console, "_is_jupyter", lambda: True)
    one_pass()
    _, bar, blank, closing = capsys.readouterr().out.split("\r")
    assert bar.startswith(f"2/4 {'━' * 10}{'·' * 10} ")
    assert (blank, closing[:6]) == (" " * len(bar), "4/4 - ")


def test_a_notebook_gets_the_summary_as_one_output(monkeypatch):
    outputs = []
    monkeypatch.setattr(rich.console, "_is_jupyter", lambda: True)
    monkeypatch.setattr("rich.jupyter.display", lambda segments, text: outputs.append(text))
    classifier().summary()
    (text,) = outputs
    assert "┘\nTotal params: 43 (172.00 B)\nTrainable" in text


def test_a_narrow_terminal_breaks_the_line_between_figures(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    with Progress(2, 4) as progress:
        progress.finish(LOGS)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) < 40
    assert all(any(f"{name}: {x:.4f}" in line for line in lines) for name, x in LOGS.items())
