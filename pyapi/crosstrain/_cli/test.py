"""Score a trained Caffe model on its net's TEST data."""

import argparse

from crosstrain._cli._caffe_flags import add_model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.model or not arguments.weights:
        raise ValueError("Give the net with --model, and its weights with --weights.")
    from crosstrain._caffe.commands import test

    return test(arguments)
