"""Shapes that are large or odd enough to be shared among threads, against float64 NumPy."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpu.devices import case_of, check_every_instruction_set, cpu
from crosstrain._selftest.case import normal
from crosstrain._selftest.cases import CASES, moves, rows, updates
from crosstrain._selftest.cases.elementwise import constant, elementwise, step
from crosstrain._selftest.cases.layouts import lay_out, lay_out_result

LARGE = [
    *(
        case_of(
            kernel, partial(getattr(rows, kernel.removesuffix("_backward")), kernel), shape=shape
        )
        for kernel in ["softmax", "softmax_backward", "layer_norm", "layer_norm_backward"]
        for shape in [(1201, 10), (301, 67), (5, 9001)]
    ),
    *(
        case_of("cross_entropy", rows.cross_entropy, shape=shape, truth=truth, values=values)
        for shape in [(701, 2), (403, 16), (401, 17), (201, 33), (7, 5003)]
        for truth, values in [("bad_labels", "ties"), ("soft", "normal"), ("one_hot", "nan")]
    ),
    *(
        case_of("reduce", rows.reduce, op=op, shape=shape, values=values)
        for op, values in [("sum", "normal"), ("max", "nan"), ("min", "normal"), ("argmin", "ties")]
        for shape in [(1, 200_003, 1), (2, 700, 67), (3, 20, 2500), (2001, 11, 1), (301, 9, 5)]
    ),
    case_of("reduce", rows.reduce, op="product", shape=(1, 400, 300)),
    *(
        case_of(kernel, partial(moves.index, kernel), 0, outer=3, extent=37, count=601, **more)
        for kernel in ["gather", "scatter_add"]
        for more in [dict(inner=67), dict(inner=2, bad=37)]
    ),
    *(
        case_of(kernel, partial(moves.batch, kernel), 0, rows=count, arrays=arrays, cursor=2)
        for count in [21, 400]
        for kernel, arrays in [
            ("load_batch", [("uint8", 1501), ("float32", 1203), ("int32", 1)]),
            ("store_batch", [("float32", 1203), ("int32", 1)]),
        ]
    ),
    *(
        case_of("update", updates.update, optimizer=name, sizes=[5, 70_001, 1, 30_003])
        for name in updates.OPTIMIZERS
    ),
]


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_large_case(case):
    check_every_instruction_set(case, [1, 2, 5])


@pytest.mark.parametrize("kernel", sorted({case.kernel for case in CASES}))
def test_case_table_with_many_threads_and_a_tiny_cache(kernel):
    for case in CASES:
        if case.kernel == kernel and cpu(1).supports(kernel, case.dtype):
            check_every_instruction_set(case, [8], cache_kib=16)


@st.composite
def programs(draw):
    """Any layouts and any reuse of registers. The ops are exact, whatever their order."""
    shape = draw(
        st.lists(st.sampled_from([1, 2, 3, 7, 16, 20, 48, 300, 1100]), min_size=1, max_size=4)
    )
    while np.prod(shape) > 80_000:
        shape[np.argmax(shape)] //= 3
    axes = range(len(shape))
    few_axes = st.sets(st.sampled_from(axes))
    whole = st.just({}) | st.fixed_dictionaries(
        {}, optional=dict(order=st.permutations(axes), gap=st.integers(1, 16), step=st.just(2))
    )
    partial_ = st.fixed_dictionaries(dict(broadcast=few_axes), optional=dict(reverse=few_axes))
    inputs = draw(st.dictionaries(st.integers(0, 4), whole | partial_, min_size=1))
    known, program = set(inputs), []
    for _ in range(draw(st.integers(0, 6))):
        op = draw(st.sampled_from(["int_add", "int_subtract", "int_multiply", "position", "7"]))
        operands = [draw(st.sampled_from(sorted(known))) for _ in "ab" if op.startswith("int")]
        target = draw(st.integers(0, 4))
        program.append(constant(target, np.uint32(7)) if op == "7" else step(op, target, *operands))
        known.add(target)
    # An output is a new array with this layout, or the input that is loaded into this register.
    writable = [slot for slot, layout in inputs.items() if "broadcast" not in layout]
    outputs = {}
    for slot in draw(st.sets(st.sampled_from(sorted(known)), min_size=1, max_size=3)):
        outputs[slot] = writable.pop() if writable and draw(st.booleans()) else draw(whole)
    return dict(shape=shape, inputs=inputs, program=program, outputs=outputs)


def build_program(random, shape, inputs, program, outputs):
    loaded = {
        slot: lay_out(normal(random, *shape).values.view(np.int32), **layout)
        for slot, layout in inputs.items()
    }
    stored = {}
    for slot, place in outputs.items():
        is_new = isinstance(place, dict)
        stored[slot] = lay_out_result(shape, np.int32, **place) if is_new else loaded[place]
        stored[slot][0].writable = True
    return elementwise(shape, loaded, program, stored)


@settings(max_examples=250)
@given(program=programs(), threads=st.integers(1, 5))
def test_any_elementwise_program(program, threads):
    check_every_instruction_set(case_of("elementwise", build_program, 0, **program), [threads])
