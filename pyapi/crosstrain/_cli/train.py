"""Train a Caffe job, given --solver, or a cuda-convnet job, given --layer-def or --load-file."""

import argparse
import dataclasses

from crosstrain._cli._caffe_flags import add_flag, add_shared_flags
from crosstrain._convnet import config
from crosstrain._convnet.options import Options, flag_of

_SIGNAL_FLAGS = {"sigint_effect": "stop", "sighup_effect": "snapshot"}
_CAFFE_FLAGS = (
    "solver",
    "snapshot",
    "weights",
    "stage",
    "level",
    "policy",
    "log_dir",
    *_SIGNAL_FLAGS,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "gpu", "the GPU to use; for Caffe also several, as in 0,1 or all")
    caffe = parser.add_argument_group("Caffe (one dash will also do)")
    add_flag(caffe, "solver", "the solver's .prototxt file")
    add_flag(caffe, "snapshot", "a .solverstate to resume from")
    add_shared_flags(caffe)
    for name, effect in _SIGNAL_FLAGS.items():
        help = f"what {name.removesuffix('_effect').upper()} does (default: {effect})"
        add_flag(caffe, name, help, choices=["stop", "snapshot", "none"])

    convnet = parser.add_argument_group("cuda-convnet")
    for field in dataclasses.fields(Options):
        names = [flag_of(field.name), *["-f"] * (field.name == "load_file")]
        help = field.metadata["help"]
        if isinstance(field.default, int) and field.default > 0:
            help += f" (default: {field.default:d})"
        if isinstance(field.default, bool):
            convnet.add_argument(*names, help=help, nargs="?", const="1", metavar="0|1")
        else:
            convnet.add_argument(*names, help=help)


def run(arguments: argparse.Namespace) -> int:
    values = {name: value for name, value in vars(arguments).items() if value is not None}
    convnet = {f.name: values[f.name] for f in dataclasses.fields(Options) if f.name in values}
    caffe = [name for name in _CAFFE_FLAGS if name in values]
    if caffe and convnet:
        raise ValueError(
            f"--{caffe[0]} is for a Caffe job, and {flag_of(next(iter(convnet)))} for a "
            "cuda-convnet job. Give the flags of one."
        )
    if convnet:
        return _train_convnet(convnet, arguments.gpu)
    if not arguments.solver:
        raise ValueError("Give --solver for a Caffe job, or --layer-def for a cuda-convnet job.")
    from crosstrain._caffe.commands import train

    return train(arguments)


def _train_convnet(flags: dict[str, str], gpus: str | None) -> int:
    from crosstrain._convnet.job import Job
    from crosstrain._distribution.mpi_group import launched_ranks
    from crosstrain._jobs.devices import opened, preferred_device
    from crosstrain._runtime.choice import environment_request

    if launched_ranks() > 1:
        raise ValueError(
            "A cuda-convnet job runs as one process. Start it without mpiexec or srun."
        )
    if gpus is None:
        return Job(flags, opened(environment_request())).run()
    try:
        first, *others = config.listed(config.natural)(gpus)
    except ValueError as error:
        raise ValueError(f"--gpu={gpus}: {error}") from None
    if others:
        config.warn(f"A job runs on one GPU, so only GPU {first} is used.")
    # cuda-convnet2 cannot start without this flag, so it is no more than a wish.
    return Job(flags, preferred_device(f"--gpu={gpus}", first, config.warn)).run()
