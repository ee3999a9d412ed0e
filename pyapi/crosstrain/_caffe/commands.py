"""`caffe train`, `caffe test` and `caffe time`, from their parsed flags."""

import argparse
import signal

from crosstrain import _system
from crosstrain._caffe import log, schema
from crosstrain._caffe.data.feed import Feed
from crosstrain._caffe.definition import make_state, read_definition
from crosstrain._caffe.network import Network
from crosstrain._caffe.passes import Forward, Means, named_values
from crosstrain._caffe.settings import Settings
from crosstrain._caffe.solver import Solver, describe
from crosstrain._caffe.timing import benchmark
from crosstrain._caffe.weights import load_weights
from crosstrain._distribution.mpi_group import launched_ranks
from crosstrain._jobs.devices import opened, preferred_request
from crosstrain._jobs.progress import progress_bar
from crosstrain._jobs.ranks import gpu_requests, join_job, start_ranks
from crosstrain._jobs.signals import listening
from crosstrain._jobs.text import split_commas
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.choice import choose
from crosstrain._runtime.device import Device
from crosstrain._training.randomness import new_seed


def train(flags: argparse.Namespace) -> int:
    if flags.snapshot and flags.weights:
        raise ValueError("Give --snapshot to resume or --weights to fine-tune, but not both.")
    with log.copied_to(flags.log_dir):
        settings = Settings.read(flags.solver)
        options = settings.solver
        options.train_state.MergeFrom(make_state(None, flags.level, split_commas(flags.stage)))
        wish = "solver_mode: GPU" if schema.enum_name(options, "solver_mode") == "GPU" else None
        index = options.device_id if options.HasField("device_id") else None
        device = _training_device(flags, wish, index)
        weights = split_commas(flags.weights or ",".join(options.weights))
        solver = Solver(settings, device, weights, flags.snapshot, _compute_dtype(flags))
        effects = {
            signal.SIGINT: flags.sigint_effect or "stop",
            _system.HANGUP: flags.sighup_effect or "snapshot",
            signal.SIGTERM: "stop",
        }
        with listening(effects) as requests:
            solver.solve(requests)
        log.info("caffe.cpp:259", "Optimization Done.")
    return requests.exit_status


def test(flags: argparse.Namespace) -> int:
    with log.copied_to(flags.log_dir):
        network, device = _load(flags, schema.TEST)
        feed = Feed(network.streams, device, flags.iterations)
        forward, means, done = Forward(network, feed, Workspace(device)), Means(), 0
        log.info("caffe.cpp:290", f"Running for {flags.iterations} iterations.")
        with progress_bar("Batch", 0, flags.iterations) as show:
            for stretch in forward.stretches(range(flags.iterations)):
                means.add(stretch)
                for row in range(len(stretch.losses)):
                    for name, value, _ in named_values(network, [a[row] for a in stretch.outputs]):
                        log.info("caffe.cpp:313", f"Batch {done}, {name} = {value:g}")
                    done += 1
                show(done)
        log.info("caffe.cpp:318", f"Loss: {means.loss:g}")
        for score in named_values(network, means.outputs):
            log.info("caffe.cpp:330", log.scored(*score))
    return 0


def time(flags: argparse.Namespace) -> int:
    with log.copied_to(flags.log_dir):
        phase = schema.TEST if flags.phase == "TEST" else schema.TRAIN
        profile = benchmark(*_load(flags, phase), flags.iterations)
    if flags.trace:
        profile.save_chrome_trace(flags.trace)
    return 0


def _load(flags: argparse.Namespace, phase: int) -> tuple[Network, Device]:
    state = make_state(phase, flags.level, split_commas(flags.stage))
    definition = read_definition(flags.model, state)
    device = _device(flags.gpu)
    network = Network(definition, new_seed(), compute_dtype=_compute_dtype(flags))
    describe(network)
    if device.uses_host_memory:
        network.check_memory(2)
    paths = split_commas(flags.weights)
    loaded = {each for path in paths for x in load_weights(path, network) for each in x.parameters}
    for layer in network.layers:
        if paths and not loaded.issuperset(layer.parameters):
            log.warning(f"{flags.weights} has no layer '{layer.name}', so it is untrained.")
    return network, device


def _compute_dtype(flags: argparse.Namespace) -> str:
    return (flags.policy or "float32").removeprefix("mixed_")


def _device(gpus: str | None) -> Device:
    first, *others = gpu_requests(gpus) if gpus else [preferred_request(None, None, log.warning)]
    if others:
        log.warning(f"--gpu {gpus}: only training uses several GPUs, so this uses the first.")
    return _announced(opened(first))


def _training_device(flags: argparse.Namespace, wish: str | None, index: int | None) -> Device:
    is_launched = launched_ranks() > 1
    if flags.gpu:
        requests = gpu_requests(flags.gpu)
    else:  # several ranks on the solver's one device_id would only slow each other
        requests = [preferred_request(wish, None if is_launched else index, log.warning)]
    if is_launched:
        return _announced(join_job(requests, lambda text: log.info("caffe.cpp:218", text)))
    if len(requests) > 1:
        for request in requests:
            choose(request)  # to refuse a missing GPU once, and not on every rank
        start_ranks(len(requests), flags.words)
    return _announced(opened(requests[0]))


def _announced(device: Device) -> Device:
    log.info("caffe.cpp:211", f"{'Use CPU.' if device.backend == 'cpu' else 'Use GPU.'} {device}")
    return device
