"""Compute the mean image of an LMDB database, for Caffe's mean_file."""

import argparse

from crosstrain._cli._caffe_flags import add_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("database")
    parser.add_argument("output", nargs="?", help="the .binaryproto file to write")
    add_flag(parser, "backend", argparse.SUPPRESS, choices=["lmdb"])


def run(arguments: argparse.Namespace) -> int:
    from crosstrain._caffe.data.tools import compute_mean

    compute_mean(arguments.database, arguments.output)
    return 0
