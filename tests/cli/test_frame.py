import os
import subprocess
import sys
import types

import pytest

from crosstrain import _cli
from crosstrain._lib import _native
from crosstrain._version import __version__


@pytest.fixture
def raising(monkeypatch):
    """Adds the command `try`, which raises the given error."""

    def add(error):
        def run(arguments):
            raise error

        module = types.ModuleType("try")
        module.add_arguments, module.run = lambda parser: None, run
        monkeypatch.setitem(sys.modules, "crosstrain._cli.try", module)
        monkeypatch.setitem(_cli.COMMANDS, "try", "")

    return add


@pytest.mark.parametrize("command", _cli.COMMANDS)
def test_every_command_is_listed_and_has_help(command, capsys):
    assert _cli.main([]) == 2
    assert f"\n  {command} " in capsys.readouterr().out
    with pytest.raises(SystemExit, match="0"):
        _cli.main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: crosstrain {command} ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Self-Test"], "Did you mean 'selftest'?"),
        (["xyzzy"], "Choose from "),
        (["selftest", "--quack"], "unrecognized arguments: --quack"),
        (["selftest", "--backend", "metal"], "invalid choice: 'metal'"),
    ],
)
def test_a_mistyped_command_is_explained(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        _cli.main(words)
    assert message in capsys.readouterr().err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        _cli.main(["--version"])
    assert capsys.readouterr().out == f"crosstrain {__version__}\n"


@pytest.mark.parametrize("kind", [ValueError, FileNotFoundError, _native.DeviceUnavailableError])
def test_a_users_error_is_one_line(raising, capsys, kind):
    raising(kind("no [bold]such[/bold] thing"))
    assert _cli.main(["try"]) == 1
    assert capsys.readouterr() == ("", "crosstrain try: no [bold]such[/bold] thing\n")
    with pytest.raises(kind):
        _cli.main(["try", "--traceback"])


def test_a_traceback_can_be_asked_for_after_a_kind_of_conversion():
    with pytest.raises(ValueError, match="cannot read"):
        _cli.main(["convert", "idx", "no images", "no labels", "database", "--traceback"])


def test_a_fault_in_crosstrain_keeps_its_traceback(raising):
    raising(KeyError("oops"))
    with pytest.raises(KeyError):
        _cli.main(["try"])


def test_ctrl_c(raising, capsys):
    raising(KeyboardInterrupt())
    assert _cli.main(["try"]) == 130
    assert capsys.readouterr().err.strip() == "crosstrain try: interrupted"


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "crosstrain", "selftest", "--quick", "--backend=cpu"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
