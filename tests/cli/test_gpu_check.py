"""ci/gpu-check never reports a step that did not run as passed."""

import importlib.machinery
import json
import sys
import types
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "ci/gpu-check"


@pytest.fixture
def script(monkeypatch):
    module = types.ModuleType("gpu_check")
    module.__file__ = str(SCRIPT)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    importlib.machinery.SourceFileLoader(module.__name__, str(SCRIPT)).exec_module(module)
    monkeypatch.setattr(module.signal, "signal", lambda *arguments: None)
    return module


@pytest.fixture
def check(script, monkeypatch, tmp_path):
    """Runs the script where `crosstrain WORD` is the shell command `replies[WORD]`."""

    def check(*options, backend="cuda", name="GeForce", **replies):
        doctor = json.dumps(dict(backend=backend, devices=[dict(name=name)]))
        replies = {"doctor": f"echo '{doctor}'", "demo": "echo accuracy: 97.5%", **replies}
        monkeypatch.setattr(
            script.Machine, "crosstrain", lambda _, word, *rest: ["sh", "-c", replies.get(word, "")]
        )
        report = tmp_path / "report.md"
        real = ["build", "tests", "cupy", "benchmarks", "memcheck", "racecheck", "synccheck"]
        words = [f"--report={report}", *(options or ["--skip", *real])]
        monkeypatch.setattr(sys, "argv", ["gpu-check", *words])
        return script.main(), report.read_text()

    return check


def test_a_sound_card(check):
    status, report = check(selftest="echo $CROSSTRAIN_BACKEND is fine")
    assert status == 0 and "On cuda: 3 passed, 0 failed, 7 skipped." in report
    assert "| cuda is fine |" in report


def test_without_a_gpu_nothing_passes(check):
    status, report = check("--skip", "build", backend="cpu")
    assert status == 1 and "No GPU was used: 0 passed, 1 failed, 9 skipped." in report


def test_a_rehearsal_says_so_and_skips_what_needs_a_card(check):
    status, report = check("--skip", "build", "tests", name="Stand-in GeForce")
    assert status == 0 and "not a run on a GPU: 3 passed, 0 failed, 7 skipped." in report
    assert report.count("a stand-in driver cannot run it") == 5


@pytest.mark.parametrize(
    ("replies", "note"),
    [
        (dict(selftest="echo 'a|b'; exit 3"), r"exit status 3: a\|b"),
        (dict(demo="echo accuracy: 11.0%"), "it should reach 95%"),
    ],
)
def test_a_failure_is_reported_and_the_other_steps_run(check, replies, note):
    status, report = check(**replies)
    assert status == 1 and "2 passed, 1 failed" in report and note in report


def test_a_hung_step_is_ended(script, check):
    script.STEPS["selftest"] = (script.self_test, 0.1)
    status, report = check(selftest="sleep 60")
    assert status == 1 and "2 passed, 1 failed" in report and "it ran out of time" in report
