"""Time every tile and split of a GPU's products, beside the one that the planner chooses.

    python benchmarks/tiles.py [WORD ...] [--save FILE]

The planner's model is in backends/gpu/launch/tiling.cpp. This shows what its mistakes cost on the
card at hand, and --save keeps every time as JSON, to fit the model to.
"""

import argparse
import functools
import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from convolution import LAYERS, our_calls
from sides import fastest_turn, is_gpu, our_timer

from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Device
from crosstrain._runtime.dispatch import default_device, open_device
from kernels import PRODUCTS, our_call

SPLITS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512]
TURN_SECONDS = 2e-4
# More splits of a tile are not tried once they take this many times as long as its best.
HOPELESS = 1.3


def named_calls(device: Device, words: list[str]) -> Iterator[tuple[str, Call]]:
    for name, product in PRODUCTS.items():
        if any(word in name for word in words):
            yield name, our_call(device, product)
    for name, layer in LAYERS.items():
        tiled = layer.kind == "conv" and not 1 < layer.groups == layer.channels
        if tiled and any(word in name for word in words):
            for direction, call in zip(
                ["", ", data", ", weights"], our_calls(device, layer), strict=True
            ):
                yield name + direction, call


@functools.cache
def forced(backend: str, variant: str) -> Device:
    """It shares the default device's context, and so its memory."""
    return open_device(backend, variant=variant)


def plan_of(device: Device, call: Call) -> str:
    return device.compile([call]).describe()["variant.0"]


def seconds_of(device: Device, call: Call) -> float:
    return fastest_turn(our_timer(device, call), TURN_SECONDS, 2)


def sweep(device: Device, call: Call) -> dict[str, float]:
    times: dict[str, float] = {}
    is_scalar = "_scalar" in plan_of(device, call)
    for tile in device.facts["variants"].split(","):
        if not tile[0].isdigit() or tile.endswith("_scalar") != is_scalar:
            continue
        best = float("inf")
        for splits in SPLITS:
            variant = forced(device.backend, f"{tile}+split:{splits}")
            plan = plan_of(variant, call)
            if not plan.partition(",")[0].endswith(f"_{tile}"):
                break
            if plan not in times:
                times[plan] = seconds_of(variant, call)
            best = min(best, times[plan])
            if times[plan] > HOPELESS * best:
                break
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="only the calls whose names hold one of these")
    parser.add_argument("--save", type=Path)
    options = parser.parse_args()
    device = default_device()
    if not is_gpu(device):
        parser.error(f"expected a GPU, got {device}. `crosstrain doctor` says why.")
    print(f"{device}, {device.facts['compute_units']} compute units; times in µs")
    results, losses = {}, []
    for name, call in named_calls(device, options.words or [""]):
        chosen = plan_of(device, call)
        times = results[name] = {chosen: seconds_of(device, call), **sweep(device, call)}
        best = min(times, key=times.__getitem__)
        losses.append(times[chosen] / times[best])
        print(f"{name:30}{times[chosen] * 1e6:9.1f} {chosen:58}{times[best] * 1e6:9.1f} {best}")
    if not losses:
        parser.error("no product of kernels.py or layer of convolution.py has such a name.")
    mean = statistics.geometric_mean(losses)
    print(f"The choice takes {mean:.2f} times as long as the best, and at worst {max(losses):.2f}.")
    if options.save:
        options.save.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
