"""Cases of flash attention and of the fused LSTM and GRU."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from crosstrain._selftest.case import Fields, Random, given, in_16_bits, normal, output, table
from crosstrain._selftest.cases.layouts import lay_out

# A 16-bit kernel rounds its weights or its hidden state between two GEMMs. This is one unit in the
# last place.
_CHAINED_TOLERANCES = dict(bfloat16=2**-7, float16=2**-10)


def attention(
    kernel: str,
    random: Random,
    lengths: tuple[int, int],
    heads: tuple[int, int] = (2, 2),
    sizes: tuple[int, int] = (16, 16),
    batch: int = 1,
    causal: bool = False,
    offset: int | None = None,
    mask: str = "",
    bias: bool = False,
    dropout: float = 0.0,
    spread: float = 1.0,
    **layout: Any,
) -> Fields:
    """Each pair is of the queries, then of the keys; `sizes` is of the keys, then of the values."""
    (queries, keys), scores = lengths, (batch, heads[0], *lengths)
    fields: Fields = dict(
        batch=batch, queries=queries, keys=keys, heads=heads[0], key_heads=heads[1]
    )
    fields.update(
        key_size=sizes[0], value_size=sizes[1], scale=spread * sizes[0] ** -0.5, causal=causal
    )
    shapes = dict(
        query=(batch, queries, heads[0], sizes[0]),
        key=(batch, keys, heads[1], sizes[0]),
        value=(batch, keys, heads[1], sizes[1]),
    )
    for name, shape in shapes.items():
        fields[name], strides = lay_out(normal(random, *shape).values, **layout)
        fields[f"{name}_strides"] = dict(zip(("batch", "step", "head"), strides, strict=False))
    extras = {}
    if bias:
        extras["bias"] = lay_out(normal(random, *scores).values, broadcast=[0])
    if mask == "left_padding":  # under a causal mask, the first queries then see no key
        sees = np.arange(keys) >= random.integers(1, keys, (batch, 1, 1, 1))
        extras["mask"] = lay_out(np.broadcast_to(sees, scores), broadcast=[1, 2])
    elif mask:
        sees = (random.random(scores) < 0.7) & (np.arange(queries) % 9 != 4)[:, None]
        extras["mask"] = lay_out(sees)
    for name, (array, strides) in extras.items():
        fields[name] = array
        fields[f"{name}_strides"] = dict(
            zip(("outer", "inner", "row", "column"), strides, strict=True)
        )
    if offset is not None:
        fields["query_offset"] = given(offset, np.int32)
    if dropout:
        fields.update(dropout=dropout, seed=given(77, np.uint32), draw=given(3, np.uint32))
        fields["first_position"] = 2**32 - 1000
    result = (batch, queries, heads[0], sizes[1])
    if kernel == "attention":
        return dict(fields, output=output(*result), statistics=output(*scores[:3], 2))
    # The kernel's formula holds for any statistics, so these need only be of the usual size.
    fields["statistics"] = given(random.uniform((2, 0.1), (4, 0.5), (*scores[:3], 2)))
    fields.update(output=normal(random, *result), output_gradient=normal(random, *result))
    return fields | {f"{name}_gradient": output(*shape) for name, shape in shapes.items()}


def recurrent(
    kernel: str,
    random: Random,
    cell: str,
    shape: tuple[int, int, int],
    reverse: bool = False,
    optional: bool = True,
) -> Fields:
    batch, steps, units = shape
    width = units * dict(lstm=4, gru=3)[cell]
    fields: Fields = dict(batch=batch, steps=steps, units=units, cell=cell, reverse=reverse)
    fields["weights"] = normal(random, units, width, scale=units**-0.5)
    if optional:
        fields["mask"] = given(random.random((batch, steps)) < 0.7, bool)
        fields["first_state"] = normal(random, batch, units)
    if kernel == "recurrent":
        fields.update(inputs=normal(random, batch, steps, width))
        fields.update(outputs=output(*shape), states=output(*shape))
        if optional:
            fields.update(gates=output(batch, steps, 4 * units), previous=output(*shape))
            fields["first_hidden"] = normal(random, batch, units)
            fields["candidate_bias"] = normal(random, units) if cell == "gru" else None
        return fields
    fields["gates"] = given(random.uniform(0, 1, (batch, steps, 4 * units)))
    fields.update(states=normal(random, *shape), outputs_gradient=normal(random, *shape))
    fields["last_state_gradient"] = normal(random, batch, units) if optional else None
    for name in ["inputs", *["recurrent"] * (cell == "gru")]:
        fields[f"{name}_gradient"] = output(batch, steps, width)
    return fields | {f"first_{x}_gradient": output(batch, units) for x in ("hidden", "state")}


_ATTENTIONS: dict[str, Fields] = {
    "one_key": dict(lengths=(1, 1), heads=(1, 1), sizes=(8, 8)),
    "whole_tiles": dict(lengths=(64, 128), heads=(1, 1), sizes=(64, 64)),
    "ragged": dict(lengths=(19, 70), sizes=(24, 40), batch=2),
    "largest_heads": dict(lengths=(33, 35), heads=(1, 1), sizes=(128, 128)),
    "heads_of_72": dict(lengths=(9, 66), heads=(1, 1), sizes=(72, 8), causal=True, offset=60),
    "causal": dict(lengths=(131, 131), heads=(1, 1), causal=True),
    "causal_more_keys": dict(lengths=(10, 80), heads=(1, 1), causal=True),
    "decoding": dict(lengths=(1, 100), heads=(4, 2), causal=True, offset=70, batch=2),
    "grouped": dict(lengths=(20, 21), heads=(6, 2)),
    "heads_first": dict(lengths=(13, 17), order=(0, 2, 1, 3), gap=8, batch=2),
    "left_padding": dict(lengths=(70, 70), heads=(1, 1), causal=True, mask="left_padding", batch=2),
    "masked": dict(lengths=(21, 67), heads=(2, 1), mask="any", bias=True),
    "dropout": dict(lengths=(18, 69), heads=(2, 1), dropout=0.3, batch=2),
}
_SEQUENCES: dict[str, Fields] = {
    "": dict(shape=(5, 4, 24)),
    "_one_step": dict(shape=(1, 1, 8)),
    "_bare": dict(shape=(3, 3, 16), optional=False),
    "_reversed": dict(shape=(35, 3, 40), reverse=True),
    "_wide": dict(shape=(2, 2, 136)),
}
_RECURRENTS = {
    cell + name: dict(settings, cell=cell)
    for cell in ("lstm", "gru")
    for name, settings in _SEQUENCES.items()
}

CASES = [
    *table("attention", partial(attention, "attention"), _ATTENTIONS),
    *table("attention_backward", partial(attention, "attention_backward"), _ATTENTIONS),
    *table("recurrent", partial(recurrent, "recurrent"), _RECURRENTS),
    *table("recurrent_backward", partial(recurrent, "recurrent_backward"), _RECURRENTS),
]
# Scores far beyond float16's range. One key takes all the weight, so rounding changes nothing.
CASES += table(
    "attention", partial(attention, "attention"), {"huge_scores": dict(lengths=(9, 70), spread=1e6)}
)
CASES += [
    replace(case, tolerance=_CHAINED_TOLERANCES[case.dtype])
    for case in in_16_bits(CASES, " ".join([*_ATTENTIONS, *_RECURRENTS, "huge_scores"]))
]
