"""The pages on ops, training and graphs say what the code does."""

import re
from pathlib import Path

import pytest

import crosstrain

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "code",
    re.findall(r"```python\n(.*?)```", (DOCS / "graph.md").read_text("utf-8"), re.S),
    ids=lambda _: "example",
)
def test_examples_print_what_they_say(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_every_op_is_listed():
    listed = set(re.findall(r"`(\w+)`", (DOCS / "ops.md").read_text("utf-8")))
    public = {*crosstrain.ops.__all__, *crosstrain.ops.image.__all__, *crosstrain.random.__all__}
    assert public - listed <= {"image", "linalg", "nn", "numpy"}


@pytest.mark.parametrize("module", ["losses", "metrics", "optimizers", "constraints"])
def test_every_class_is_listed(module):
    listed = set(re.findall(r"`(\w+)`", (DOCS / "training.md").read_text("utf-8")))
    classes = {name for name in getattr(crosstrain, module).__all__ if name[0].isupper()}
    short_names = {"KLD", "MAE", "MAPE", "MSE", "MSLE"}
    assert classes - listed - short_names <= {"Constraint"}
