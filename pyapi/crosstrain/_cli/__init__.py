"""The `crosstrain` command.

A subcommand is a line in COMMANDS and a module of the same name here, imported only when chosen.
The module has `add_arguments(parser)` and `run(arguments) -> int`, and its docstring is its help.
It reports a user's mistake by raising one of EXPECTED_ERRORS.
"""

import argparse
import difflib
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from crosstrain import _system
from crosstrain._lib import _native
from crosstrain._version import __version__

COMMANDS = {
    "demo": "train on handwritten digits; needs no network",
    "doctor": "show each device, what this build holds, and what is chosen",
    "selftest": "check every kernel of a device against the CPU",
    "train": "train a Caffe or cuda-convnet job",
    "test": "score a trained Caffe model",
    "time": "time a saved model or a Caffe net, layer by layer",
    "memory": "show the memory that a model's step needs, and what would fit",
    "export": "write a saved model or a Caffe net as ONNX",
    "plot": "draw the curves in a Caffe log",
    "convert": "write images to an LMDB database for Caffe jobs",
    "image-mean": "compute the mean image of an LMDB database",
}

# Any other exception is a fault in crosstrain, and keeps its traceback.
EXPECTED_ERRORS = (
    ValueError,
    OSError,
    MemoryError,
    FloatingPointError,
    ImportError,
    _native.DeviceUnavailableError,
    _native.DeviceFaultError,
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Windows gives a pipe the local code page, which need not hold a layer's or a file's name.
    if _system.WINDOWS and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = main_parser()
    if not words:
        parser.print_help()
        return 2
    # Only the first word, so that `crosstrain demo --help` reaches the subcommand.
    choice = parser.parse_args(words[:1])
    if choice.command not in COMMANDS:
        close = difflib.get_close_matches(words[0].lower(), COMMANDS, n=1)
        advice = f"Did you mean '{close[0]}'?" if close else f"Choose from {', '.join(COMMANDS)}."
        parser.error(f"unknown command {words[0]!r}. {advice}")
    return _run(choice.command, words[1:])


def main_parser() -> argparse.ArgumentParser:
    width = max(map(len, COMMANDS))
    listing = "\n".join(f"  {name:{width}}  {summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="crosstrain",
        usage="crosstrain [-h] [--version] COMMAND ...",
        description="Train neural networks on NVIDIA and AMD GPUs, and on any CPU.\n\n"
        f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", nargs="?", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"crosstrain {__version__}")
    return parser


def command_parser(command: str) -> argparse.ArgumentParser:
    """What it parses has the command's function as `run`."""
    module = importlib.import_module(f"{__name__}.{command.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        prog=f"crosstrain {command}", description=module.__doc__, allow_abbrev=False
    )
    module.add_arguments(parser)
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    parser.set_defaults(run=module.run)
    return parser


def _run(command: str, words: list[str]) -> int:
    name = f"crosstrain {command}"
    try:
        # Taken out here, since the parsers under `convert` would not know it.
        others = [word for word in words if word != "--traceback"]
        arguments = command_parser(command).parse_args(others)
        arguments.words = [command, *words]
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"\n{name}: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _system.BROKEN_PIPE_STATUS
    except EXPECTED_ERRORS as error:
        if "--traceback" in words:
            raise
        print(f"{name}: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    return status
