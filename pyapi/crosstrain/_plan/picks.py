"""Has matrix products read a batch from its samples, so that it need not be copied.

A CPU's threads share a batch of few, wide rows by columns. Each then writes half of every row, and
its prefetcher keeps taking the lines that the other is writing.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from crosstrain._graph.view import Storage
from crosstrain._plan.steps import Step, mentions

_LEAST_WIDTH = 256
_LEAST_WIDTH_PER_ROW = 4
# Narrower products have faster methods, which need evenly spaced rows.
_LEAST_COLUMNS = 16


def pick_in_products(steps: list[Step], kept: Collection[Storage]) -> None:
    users = mentions(steps)
    for load in [step for step in steps if step.kernel == "load_batch"]:
        fields = load.fields
        rows, cursor = fields["rows"], fields["cursor"]
        # The products will read the cursor later, so only the tally, which is last, may move it.
        if any(step.kernel not in ("load_batch", "tally") for step in users[cursor.storage.root]):
            continue
        for array in [each for each in fields["arrays"] if _repays(each, rows)]:
            batch = array["batch"].storage
            readers = [step for step in users[batch] if step is not load]
            axes = [_picked_axis(step, batch, rows, array["width"]) for step in readers]
            if batch in kept or not all(axes):
                continue
            for step, axis in zip(readers, axes, strict=True):
                step.fields["a"] = replace(step.fields["a"], storage=array["samples"].storage)
                step.fields["a_picks"] = dict(order=fields["order"], cursor=cursor, axis=axis)
            fields["arrays"] = [other for other in fields["arrays"] if other is not array]
            fields["count"] -= 1
            load.writes.remove(batch)
        if not fields["arrays"]:
            steps.remove(load)


def _repays(array: dict[str, Any], rows: int) -> bool:
    is_wide = array["width"] >= max(_LEAST_WIDTH, _LEAST_WIDTH_PER_ROW * rows)
    return is_wide and rows > 1 and array["dtype"] == "float32" and array["batch"].fills_temporary


def _picked_axis(step: Step, batch: Storage, rows: int, width: int) -> str | None:
    """The axis of `a` that counts the samples, if the step reads the whole batch, as `a` alone."""
    fields = step.fields
    if step.kernel != "gemm" or fields["outer"] * fields["inner"] > 1:
        return None
    a = fields["a"]
    uses = sum(view.storage.root is batch for view in step.views())
    if a.storage is not batch or uses > 1 or a.offset or fields["n"] < _LEAST_COLUMNS:
        return None
    layout = fields["m"], fields["k"], *a.strides[-2:]
    return {(rows, width, width, 1): "row", (width, rows, 1, width): "column"}.get(layout)
