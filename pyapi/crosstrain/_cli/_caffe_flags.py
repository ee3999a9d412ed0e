"""Caffe's flags, each of which takes one dash or two."""

import argparse
from typing import Any


def add_flag(parser: Any, name: str, help: str, **options: Any) -> None:
    parser.add_argument(f"--{name}", help=help, **options)
    hidden = {**options, "default": argparse.SUPPRESS}
    parser.add_argument(f"-{name}", dest=name, help=argparse.SUPPRESS, **hidden)


def add_switch(parser: Any, name: str, help: str) -> None:
    """gflags also spells it --name=true and --name=false."""
    add_flag(parser, name, help, action="store_true")
    for value, words in ((True, ("true", "1")), (False, ("false", "0"))):
        spellings = [f"{dashes}{name}={word}" for dashes in ("--", "-") for word in words]
        parser.add_argument(
            *spellings, dest=name, action="store_const", const=value, help=argparse.SUPPRESS
        )


def add_shared_flags(parser: Any) -> None:
    add_flag(parser, "weights", "the .caffemodel files to load, separated by commas")
    add_flag(parser, "stage", "the net's stages, separated by commas")
    add_flag(parser, "level", "the net's level", type=_whole)
    policies = ["float32", "mixed_bfloat16", "mixed_float16"]
    add_flag(parser, "policy", "the width of the arithmetic (default: float32)", choices=policies)
    add_flag(parser, "log_dir", "a folder for a copy of the log")
    for name in ("logtostderr", "alsologtostderr"):  # the log always goes there
        add_switch(parser, name, argparse.SUPPRESS)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "model", "the net's .prototxt file")
    add_flag(parser, "iterations", "how many batches to run (default: 50)", type=count, default=50)
    add_flag(parser, "gpu", "the index of the GPU to use (default: the CPU)")
    add_shared_flags(parser)


def count(text: str) -> int:
    if _whole(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {text}")
    return int(text)


def _whole(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"expected a whole number of up to 9 digits, got {text!r}")
    return int(text)
