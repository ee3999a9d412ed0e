import pytest

from crosstrain._cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CROSSTRAIN_BACKEND", "cpu")


@pytest.fixture
def train(capsys):
    """Runs or resumes the job that `write_job` left, and returns all that it printed."""

    def run(*words, status=0):
        flags = "--layer-def=layers.cfg --layer-params=params.cfg --data-path=data --save-file=out"
        flags += " --train-range=1-2 --test-range=3 --epochs=1 --seed=1"
        found = main(["train", *flags.split(), *words])
        output = "".join(capsys.readouterr())
        assert found == status, output
        return output

    return run
