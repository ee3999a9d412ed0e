"""Cases of the kernels that move rows by index."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from crosstrain._selftest.case import (
    Array,
    Fields,
    Random,
    any_bits,
    any_values,
    fault_flag,
    given,
    normal,
    output,
    table,
)


def index(
    kernel: str,
    random: Random,
    outer: int,
    extent: int,
    count: int,
    inner: int,
    bad: int | None = None,
    dtype: str | None = None,
) -> Fields:
    if kernel == "scatter":
        count = min(count, extent)
    indices = random.choice(extent, count, replace=kernel != "scatter")
    if bad is not None:
        indices[count // 2] = bad
    fields: Fields = dict(outer=outer, extent=extent, count=count, inner=inner)
    fields.update(indices=given(indices, np.int32), fault=fault_flag())

    def values(*shape: int) -> Array:
        if dtype:
            return any_values(random, dtype, *shape)
        return normal(random, *shape) if kernel == "scatter_add" else any_bits(random, *shape)

    if kernel == "gather":
        fields["table"] = values(outer, extent, inner)
        fields["rows"] = output(outer, count, inner, dtype=dtype or np.int32)
        return fields
    fields["rows"] = values(outer, count, inner)
    if kernel == "scatter":
        fields["table"] = Array(values(outer, extent, inner).values, writable=True)
    else:
        fields["table"] = output(
            outer, extent, inner, dtype="int32" if "int" in str(dtype) else "float32"
        )
    return fields


def batch(
    kernel: str,
    random: Random,
    rows: int,
    arrays: Sequence[tuple[str, int]],
    cursor: int = 0,
    shuffled: bool = True,
) -> Fields:
    """`arrays` gives each one's dtype, perhaps "as" another in the batch, and its width."""
    samples = cursor + rows + (3 if shuffled else 0)
    placed = []
    for dtype, width in arrays:
        stored, _, loaded = dtype.partition(" as ")
        if np.dtype(stored).itemsize < 4 and kernel == "store_batch":
            pair = output(samples, width, dtype=stored), any_values(random, stored, rows, width)
        elif np.dtype(stored).itemsize < 4:
            pair = (
                any_values(random, stored, samples, width),
                output(rows, width, dtype=loaded or stored),
            )
        elif kernel == "store_batch":
            pair = output(samples, width, dtype=np.int32), any_bits(random, rows, width)
        else:
            pair = any_bits(random, samples, width), output(rows, width, dtype=np.int32)
        placed.append(dict(samples=pair[0], batch=pair[1], width=width))
    return dict(
        order=given(random.permutation(samples), np.int32) if shuffled else None,
        cursor=given(cursor, np.uint32),
        rows=rows,
        count=len(arrays),
        arrays=placed,
    )


_INDEXES: dict[str, Fields] = {
    "one": dict(outer=1, extent=1, count=1, inner=1),
    "embedding": dict(outer=1, extent=50, count=37, inner=32),
    "repeats": dict(outer=1, extent=3, count=301, inner=19),
    "scalars": dict(outer=5, extent=70, count=90, inner=1),
    "stacked": dict(outer=3, extent=7, count=11, inner=5),
    "wide": dict(outer=1, extent=4, count=5, inner=1027),
    "mostly_unused": dict(outer=1, extent=1100, count=9, inner=4),
    **{
        f"{dtype}_{inner}": dict(outer=2, extent=19, count=13, inner=inner, dtype=dtype)
        for dtype in ("bfloat16", "float16", "uint8", "int32")
        for inner in (5, 24)
    },
    **{
        f"bad_index_{name}": dict(outer=2, extent=7, count=9, inner=6, bad=bad)
        for name, bad in {"negative": -1, "at_end": 7, "huge": 2**31 - 1}.items()
    },
}
_BATCHES: dict[str, Fields] = {
    "one": dict(rows=1, arrays=[("float32", 1)], shuffled=False),
    "in_order": dict(rows=7, arrays=[("float32", 10)], cursor=5, shuffled=False),
    "shuffled": dict(rows=32, arrays=[("float32", 196), ("int32", 1)], cursor=9),
    "most_arrays": dict(
        rows=5, arrays=[("int32", 3), ("float32", 1031), ("int32", 1), ("float32", 16)]
    ),
    "narrow": dict(rows=7, arrays=[("uint8", 67), ("bool", 1), ("bfloat16", 40), ("float16", 9)]),
    "many_rows": dict(rows=601, arrays=[("float32", 2)], cursor=1),
}
_BYTE_BATCHES: dict[str, Fields] = {
    "bytes": dict(rows=9, arrays=[("uint8 as float32", 784), ("uint8 as int32", 1)], cursor=4),
    "bytes_ragged": dict(
        rows=6, arrays=[("uint8 as float32", 67), ("int32", 2)], cursor=3, shuffled=False
    ),
    "widened": dict(
        rows=5,
        arrays=[("float16 as float32", 36), ("bool as float32", 3), ("uint8 as bfloat16", 40)],
    ),
}

CASES = [
    *table("gather", partial(index, "gather"), _INDEXES, tolerance=0),
    *table("scatter", partial(index, "scatter"), _INDEXES, tolerance=0),
    *table("scatter_add", partial(index, "scatter_add"), _INDEXES, tolerance=0),
    *table("load_batch", partial(batch, "load_batch"), {**_BATCHES, **_BYTE_BATCHES}, tolerance=0),
    *table("store_batch", partial(batch, "store_batch"), _BATCHES, tolerance=0),
]
