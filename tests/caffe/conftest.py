import shutil

import pytest

from caffe.running import GOLDENS
from crosstrain._caffe import net
from crosstrain._cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CROSSTRAIN_BACKEND", raising=False)


@pytest.fixture
def on_device(device, monkeypatch):
    """New nets run on each backend in turn."""
    monkeypatch.setattr(net, "chosen_device", lambda: device)


@pytest.fixture
def job(tmp_path):
    """Copies a reference case into the working directory."""
    return lambda name: shutil.copytree(GOLDENS / name, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def command(capsys):
    """Runs `crosstrain WORDS`, checks its exit status, and returns all that it printed."""

    def run(*words, status=0):
        found = main(words)
        output = "".join(capsys.readouterr())
        assert found == status, output
        return output

    return run
