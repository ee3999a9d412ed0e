"""Draw the curves in a log of `crosstrain train` or of Caffe."""

import argparse

from crosstrain._keras.plots import plot_history


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", help="the log's file")
    parser.add_argument("output", help="the .png, .svg or .pdf file to write")
    parser.add_argument("--metrics", nargs="+", help="the figures to draw (default: all)")


def run(arguments: argparse.Namespace) -> int:
    plot_history(arguments.log, arguments.output, arguments.metrics)
    print(f"Wrote {arguments.output}")
    return 0
