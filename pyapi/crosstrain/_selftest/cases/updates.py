"""Cases of the kernels that end a step: the optimizer's update and the metrics'."""

from collections.abc import Sequence

import numpy as np

from crosstrain._selftest.case import Fields, Random, given, normal, output, plant_nan, table

OPTIMIZERS = ["sgd", "momentum", "nesterov", "adam"]


def make_rule(optimizer: str, steps_done: int = 3, weight_decay: float = 0.0) -> Fields:
    # The rate is large, so that a wrong step is not lost in the rounding of the weight.
    return dict(
        optimizer=optimizer,
        learning_rate=given(0.3),
        steps_done=given(steps_done, np.uint32),
        beta1=0.9,
        beta2=0.999,
        one_minus_beta1=0.1,
        one_minus_beta2=0.001,
        epsilon=1e-3,
        weight_decay=weight_decay,
    )


def make_moments(random: Random, optimizer: str, *shape: int) -> Fields:
    fields = {}
    if optimizer != "sgd":
        fields["first_moment"] = normal(random, *shape, writable=True)
    if optimizer == "adam":
        fields["second_moment"] = given(random.uniform(0.001, 0.1, shape), writable=True)
    return fields


def update(
    random: Random,
    optimizer: str,
    sizes: Sequence[int],
    steps_done: int = 3,
    weight_decay: float = 0.0,
    nan: bool = False,
    narrow: str | None = None,
    scale: float | None = None,
) -> Fields:
    parameters = []
    for size in sizes:
        moments = make_moments(random, optimizer, size)
        if steps_done == 0:
            for moment in moments.values():
                moment.values[:] = 0
        value, gradient = normal(random, size, writable=True), normal(random, size)
        if nan:
            plant_nan(random, gradient)
        copy = output(size, dtype=narrow) if narrow else None
        parameters.append(dict(value=value, gradient=gradient, size=size, narrow=copy, **moments))
    rule = make_rule(optimizer, steps_done, weight_decay)
    factor = None if scale is None else given(scale)
    return dict(rule=rule, gradient_scale=factor, count=len(sizes), parameters=parameters)


def update_metrics(
    random: Random, sizes: Sequence[int], counters: int, nan: bool = False
) -> Fields:
    totals: list[Fields] = [
        dict(
            total=given(random.uniform(1, 9), np.float64, writable=True),
            values=given(random.uniform(0, 3, size)),
            size=size,
            scale=0.5 + number,
        )
        for number, size in enumerate(sizes)
    ]
    if nan:
        plant_nan(random, totals[0]["values"])
    starts = [2**32 - 1, *range(2**31 - 3, 2**31 + 4)][:counters]
    return dict(
        total_count=len(sizes),
        totals=totals,
        counter_count=counters,
        counters=[
            dict(value=given(start, np.uint32, writable=True), increment=2 + 31 * number)
            for number, start in enumerate(starts)
        ],
    )


def count_of_hits(random: Random) -> Fields:
    """A count far beyond what a float32 holds exactly."""
    total = given(2.0**40 + 1, np.float64, writable=True)
    hits = given(random.integers(0, 2, 333))
    return dict(total_count=1, totals=[dict(total=total, values=hits, size=333, scale=1.0)])


CASES = [
    *table(
        "update",
        update,
        {
            **{name: dict(optimizer=name, sizes=[1, 1030, 67, 16]) for name in OPTIMIZERS},
            **{
                f"{name}_decay": dict(optimizer=name, sizes=[133], weight_decay=0.2)
                for name in OPTIMIZERS
            },
            "adam_first_step": dict(optimizer="adam", sizes=[259], steps_done=0),
            "adam_late_step": dict(optimizer="adam", sizes=[65], steps_done=1500),
            "adam_last_step": dict(optimizer="adam", sizes=[65], steps_done=2**32 - 1),
            "most_parameters": dict(optimizer="adam", sizes=range(9, 41)),
            "narrow_copy": dict(optimizer="adam", sizes=[1, 1030, 67, 16], narrow="bfloat16"),
            "scaled": dict(optimizer="momentum", sizes=[133, 64], narrow="float16", scale=0.25),
            "skipped": dict(optimizer="adam", sizes=[133, 64], narrow="float16", scale=0, nan=True),
            "large": dict(optimizer="momentum", sizes=[3, 40001, 5]),
            "nan": dict(optimizer="adam", sizes=[37], nan=True),
        },
    ),
    *table(
        "update_metrics",
        update_metrics,
        {
            "both": dict(sizes=[32, 1], counters=2),
            "most": dict(sizes=[1, 2, 31, 33, 64, 65, 257, 3001], counters=8),
            "totals_only": dict(sizes=[100], counters=0),
            "counters_only": dict(sizes=[], counters=3),
            "nothing": dict(sizes=[], counters=0),
            "nan": dict(sizes=[70, 5], counters=1, nan=True),
        },
    ),
    *table("update_metrics", count_of_hits, {"exact_count": {}}, tolerance=0),
]
