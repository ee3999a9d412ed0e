"""Time a saved model's step kernel by kernel, or a Caffe net's layer by layer."""

import argparse

from crosstrain._cli._caffe_flags import add_flag, add_model_flags, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    phases = ["TRAIN", "TEST"]
    add_flag(parser, "phase", "the net's phase (default: TRAIN)", choices=phases, type=str.upper)
    add_flag(parser, "trace", "a file for each kernel's time, to open in Perfetto")
    parser.add_argument("--batch-size", type=count, help="for a saved model (default: 32)")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.model:
        raise ValueError("Give the net with --model.")
    if _is_saved_model(arguments.model):
        return _time_saved_model(arguments)
    if arguments.batch_size:
        raise ValueError("--batch-size is for a saved model. A Caffe net has its own batch_size.")
    from crosstrain._caffe.commands import time

    return time(arguments)


def _is_saved_model(path: str) -> bool:
    """A zip archive or a safetensors file, where a Caffe net is text."""
    try:
        with open(path, "rb") as file:
            start = file.read(9)
    except OSError:
        return False  # the net's reader explains
    return start.startswith(b"PK\x03\x04") or start[4:] == b"\0\0\0\0{"


def _time_saved_model(arguments: argparse.Namespace) -> int:
    from crosstrain._keras.made_up_data import profile_on_made_up_data
    from crosstrain.models import load_model

    for flag in ("weights", "stage", "level", "log_dir", "phase", "gpu"):
        if getattr(arguments, flag):
            fix = "Set CROSSTRAIN_BACKEND and CROSSTRAIN_DEVICE." if flag == "gpu" else "Remove it."
            raise ValueError(f"--{flag} is for a Caffe net, not for a saved model. {fix}")
    if any(
        word.lstrip("-").startswith("iterations") for word in arguments.words if word[:1] == "-"
    ):
        raise ValueError(
            "--iterations is for a Caffe net. A saved model is timed for half a second."
        )
    profile = profile_on_made_up_data(load_model(arguments.model), arguments.batch_size or 32)
    print(profile)
    if arguments.trace:
        profile.save_chrome_trace(arguments.trace)
    return 0
