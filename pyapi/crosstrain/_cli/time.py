"""Time a Caffe net's forward and backward passes, layer by layer."""

import argparse

from crosstrain._cli._caffe_flags import add_flag, add_model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    phases = ["TRAIN", "TEST"]
    add_flag(parser, "phase", "the net's phase (default: TRAIN)", choices=phases, type=str.upper)
    add_flag(parser, "trace", "a file for each kernel's time, to open in Perfetto")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.model:
        raise ValueError("Give the net with --model.")
    from crosstrain._caffe.commands import time

    return time(arguments)
