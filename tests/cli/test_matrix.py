"""ci/matrix never reports a cell as passed that failed, or that did not run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MATRIX = """
common = []
cells.good = { about = "", run = "true", every_change = true }
cells.bad = { about = "", run = "false | cat\\ntrue" }
cells.lacking = { about = "", run = "true", needs = ["no-such-program"] }
cells.foreign = { about = "", run = "true", machine = "vax" }
"""


def matrix(*words):
    command = [sys.executable, ROOT / "ci/matrix", *words]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("words", "status", "outcomes"),
    [
        ("--part every-change", 0, "good passed"),
        ("good lacking foreign", 77, "good passed, lacking skipped, foreign skipped"),
        ("--part rest", 1, "bad FAILED, lacking skipped, foreign skipped"),
        ("gold", 2, ""),
        ("good --part rest", 2, ""),
    ],
)
def test_outcomes(words, status, outcomes, tmp_path):
    (tmp_path / "matrix.toml").write_text(MATRIX)
    done = matrix("--file", tmp_path / "matrix.toml", *words.split())
    summary = done.stdout.rpartition("\n\n")[2].splitlines()
    assert ", ".join(" ".join(line.split()[:2]) for line in summary) == outcomes
    assert done.returncode == status


def test_the_manual_names_every_cell():
    page = (ROOT / "docs/testing.md").read_text("utf-8")
    cells = json.loads(matrix("--list").stdout)
    assert cells and [cell for cell in cells if f"`{cell}`" not in page] == []
