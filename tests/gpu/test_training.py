"""The real cuda and hip backends, end to end, on the stand-in drivers."""

import functools
import os
import re

import numpy as np
import pytest

from crosstrain._runtime.dispatch import open_device
from gpu import scenarios
from graph.checking import assert_close
from keras_api.twins import running_on

BOTH_VENDORS = pytest.mark.parametrize(("release", "kind"), [("cuda", "sm_"), ("hip", "gfx1")])


@functools.cache
def cpu_weights():
    with running_on(open_device("cpu")):
        untrained, trained = scenarios.weights_of(scenarios.cnn()), scenarios.fitted_cnn()
        weights = np.array(scenarios.weights_of(trained))
    assert np.abs(weights - untrained).max() > 0.05
    return weights


def assert_trained_as_on_the_cpu(outcome):
    assert_close(np.array(outcome["weights"]), cpu_weights())


def step_graphs(machine):
    """The trial graph has two nodes."""
    return [line for line in machine.log() if re.fullmatch(r"captured (?!2$)\d+", line)]


@pytest.mark.parametrize(
    ("release", "kind", "version", "graphs", "replays"),
    [
        ("cuda", "sm_", 13000, "", True),
        ("cuda", "sm_", 13000, "0", False),
        ("hip5", "gfx9", 50700000, "", False),
        ("hip5", "gfx1", 50221153, "", False),
        ("hip", "gfx9", 70100000, "1", True),
        ("hip", "gfx1", 60200000, "", False),
    ],
)
def test_a_cnn_trains_and_the_process_exits_with_it_alive(
    sound_machine, release, kind, version, graphs, replays
):
    card = sound_machine.target(kind)
    sound_machine.install(release, card, version=version)
    sound_machine.set(CROSSTRAIN_GRAPHS=graphs)
    outcome = sound_machine.run("train")
    assert (outcome["backend"], outcome["warnings"]) == (release.rstrip("5"), [])
    assert_trained_as_on_the_cpu(outcome)
    assert bool(step_graphs(sound_machine)) == replays


def test_ptx_is_used_when_the_cubin_is_refused(machine):
    card = machine.target("sm_")
    machine.install("cuda", card, refuse="cubin")
    outcome = machine.run("train")
    assert_trained_as_on_the_cpu(outcome)
    (warning,) = outcome["warnings"]
    assert re.search(rf"It runs compute_\d+, .* {card}: .*CUDA_ERROR_NO_BINARY_FOR_GPU", warning)
    assert [line for line in machine.log() if line.startswith("loaded")][-1].endswith("PTX")


def test_kepler_trains_on_a_driver_without_graphs(machine):
    machine.target("compute_30")
    machine.install("cuda10", "sm_30", version=10000)
    outcome = machine.run("train")
    assert_trained_as_on_the_cpu(outcome)
    assert "this driver has no graphs" in outcome["warnings"][0]
    assert "loaded sm_30 PTX" in machine.log()


@pytest.mark.parametrize(
    ("capture", "message"),
    [
        ("fails", r"capture failed: .*CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"),
        ("runs", "the driver captured 0 of 2 launches"),
        ("fails_later", r"capture failed: .*CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"),
        ("drops", r"the driver captured \d+ of \d+ launches"),
        ("too_large", r"capture failed: .*CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_a_bad_capture_falls_back_to_launches(sound_machine, capture, message):
    sound_machine.install("cuda", sound_machine.target("sm_"), capture=capture)
    outcome = sound_machine.run("train")
    assert_trained_as_on_the_cpu(outcome)
    (warning,) = outcome["warnings"]
    assert re.search(f"launches kernels one by one, because {message}", warning)


@BOTH_VENDORS
def test_any_thread_may_open_train_and_free(sound_machine, release, kind):
    card = sound_machine.target(kind)
    sound_machine.install(release, f"{card},{card}:big")
    outcome = sound_machine.run("use_other_threads")
    assert_trained_as_on_the_cpu(outcome)
    assert outcome["leaked"] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@BOTH_VENDORS
def test_a_fork_works_before_first_use_and_is_told_why_not_after(sound_machine, release, kind):
    sound_machine.install(release, sound_machine.target(kind))
    outcome = sound_machine.run("fork_before_and_after")
    assert outcome["before"]["backend"] == release
    assert_trained_as_on_the_cpu(outcome["before"])
    assert_trained_as_on_the_cpu(outcome)
    for message in outcome["after"]:
        assert re.search("was forked .* 'spawn'", message)


def test_data_streams_and_a_smaller_batch_works_after_memory_ran_out(sound_machine):
    with running_on(open_device("cpu")):
        model, fit = scenarios.large_data_job()
        fit(16)
    sound_machine.install("cuda", sound_machine.target("sm_"), memory=2 << 20)
    outcome = sound_machine.run("run_out_of_memory")
    assert re.search(r"4\.\d MiB more is needed, and 1\.\d MiB is free. Use a sm", outcome["error"])
    assert_close(np.array(outcome["weights"]), np.array(scenarios.weights_of(model)))


@BOTH_VENDORS
def test_a_kernel_fault_is_an_error_from_then_on(sound_machine, release, kind):
    sound_machine.install(release, sound_machine.target(kind))
    for message in sound_machine.run("fault")["errors"]:
        assert re.search(
            r"(?i)stand-in \w+: a kernel faulted: .*illegal_?address.* Restart", message
        )


def test_the_watchdog_is_explained(sound_machine):
    card = sound_machine.target("sm_")
    sound_machine.install("cuda", card)
    sound_machine.run("open_default")
    sound_machine.install("cuda", card, times_out="ct_update_metrics")
    message = sound_machine.run("first_training")["error"]
    assert re.search("watchdog .* Use a smaller batch", message)


def test_a_card_that_has_become_busy_gives_way_to_the_next(sound_machine):
    card = sound_machine.target("sm_")
    sound_machine.install("cuda", card)
    assert sound_machine.run("open_default")["backend"] == "cuda"
    sound_machine.install("cuda", f"{card}:busy")
    outcome = sound_machine.run("open_default")
    assert outcome["backend"] == outcome["device"][:3] == "cpu"
    (warning,) = outcome["warnings"]
    assert re.search("making its context: .*CUDA_ERROR_DEVICE_UNAVAILABLE", warning)
