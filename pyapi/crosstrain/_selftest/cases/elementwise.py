"""Cases of the fused elementwise kernel: each op, each kind of layout, and whole programs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._runtime.arguments import ELEMENT_OPERAND_COUNTS, LIMITS
from crosstrain._selftest.case import (
    Array,
    Fields,
    Random,
    any_bits,
    any_values,
    given,
    normal,
    table,
)
from crosstrain._selftest.cases.layouts import lay_out, lay_out_result

Laid = tuple[Array, list[int]]

_READS_INTEGERS = ("int_", "uniform")
_WRITES_FLOATS = ("int_to_float", "int_less", "int_equal")  # of those whose name has "int"
_NEEDS_POSITIVES = ("sqrt", "log", "log1p", "log2", "log10", "power")
_OPS = [op for op in ELEMENT_OPERAND_COUNTS if op not in ("constant", "position")]


def step(op: str, target: int, *operands: int) -> Fields:
    return dict(op=op, target=target, **dict(zip("abc", operands, strict=False)))


def constant(target: int, value: np.float32 | np.uint32) -> Fields:
    return dict(op="constant", target=target, immediate=int(value.view(np.uint32)))


def elementwise(
    shape: Sequence[int], inputs: dict[int, Laid], program: list[Fields], outputs: dict[int, Laid]
) -> Fields:
    """`inputs` and `outputs` are keyed by register."""
    fields: Fields = dict(rank=len(shape), shape=list(shape))
    for name, operands in {"input": inputs, "output": outputs}.items():
        fields[f"{name}_count"] = len(operands)
        fields[f"{name}s"] = [
            dict(array=array, strides=strides, slot=slot)
            for slot, (array, strides) in operands.items()
        ]
    return dict(fields, program=program, instruction_count=len(program))


def apply_op(op: str, operands: Sequence[NDArray[Any]]) -> Fields:
    shape = operands[0].shape
    writes_integers = "int" in op.split("_") and op not in _WRITES_FLOATS
    result = lay_out_result(shape, np.int32 if writes_integers else np.float32)
    inputs = {slot: lay_out(values) for slot, values in enumerate(operands)}
    return elementwise(shape, inputs, [step(op, 3, *inputs)], {3: result})


def one_op(random: Random, op: str, size: int = 133) -> Fields:
    shape = (ELEMENT_OPERAND_COUNTS[op], size)
    if op.startswith(_READS_INTEGERS):
        operands = any_bits(random, *shape).values
        operands[-1, 1::3] = random.integers(-3, 35, len(operands[-1, 1::3]))  # shifts and divisors
    else:
        signs = 1 if op in _NEEDS_POSITIVES else random.choice([-1, 1], shape)
        operands = given(random.uniform(0.25, 3, shape) * signs).values
        operands[:, ::5] = np.ceil(operands[:, ::5] * 2) / 2  # ties in rounding, and some zeros
        operands[0, 1] = operands[-1, 2] = np.nan
    operands[:, 3::7] = operands[0, 3::7]
    return apply_op(op, list(operands))


def copy(random: Random, shape: Sequence[int], source: Fields, target: Fields) -> Fields:
    laid = lay_out(any_bits(random, *shape).values, **source)
    return elementwise(shape, {5: laid}, [], {5: lay_out_result(shape, np.int32, **target)})


def convert(
    random: Random, source: str, target: str, shape: Sequence[int], layout: Fields
) -> Fields:
    values = any_values(random, source, *shape).values
    if "float" in source and values.size > 9:
        with np.errstate(over="ignore"):
            values.flat[:9] = np.array([np.nan, np.inf, -0.0, 65519, 65520, 3e-8, 1e-6, 257, -2049])
    return elementwise(
        shape, {1: lay_out(values, **layout)}, [], {1: lay_out_result(shape, target)}
    )


def mixed_widths(random: Random, shape: Sequence[int]) -> Fields:
    layouts: dict[str, Fields] = dict(bfloat16={}, float16=dict(broadcast=[0]), bool={})
    inputs = {
        slot: lay_out(any_values(random, dtype, *shape).values, **layout)
        for slot, (dtype, layout) in enumerate(layouts.items())
    }
    program = [step("add", 3, 0, 1), step("select", 4, 2, 3, 0), step("less", 5, 0, 1)]
    results = {3: "bfloat16", 4: "float32", 5: "bool"}
    return elementwise(
        shape, inputs, program, {n: lay_out_result(shape, d) for n, d in results.items()}
    )


def multiply_add(random: Random, shape: Sequence[int], layouts: Sequence[Fields]) -> Fields:
    """a · b + c, with a layout for each of the three and for the result."""
    inputs = {slot: lay_out(normal(random, *shape).values, **layouts[slot]) for slot in range(3)}
    program = [step("multiply", 1, 0, 1), step("add", 2, 1, 2)]
    return elementwise(shape, inputs, program, {2: lay_out_result(shape, **layouts[3])})


def in_place(random: Random, shape: Sequence[int], layout: Fields) -> Fields:
    """Each of two arrays is replaced by a function of both."""
    first, second = (lay_out(normal(random, *shape).values, **layout) for _ in range(2))
    first[0].writable = second[0].writable = True
    program = [step("add", 2, 0, 1), step("subtract", 0, 0, 1)]
    return elementwise(shape, {0: first, 1: second}, program, {2: first, 0: second})


def generate(random: Random, shape: Sequence[int], layout: Fields) -> Fields:
    program = [step("position", 0), constant(15, np.uint32(0x7F800001))]
    results = {slot: lay_out_result(shape, np.int32, **layout) for slot in (0, 15)}
    return elementwise(shape, {}, program, results)


def select_bits(random: Random) -> Fields:
    shape = (7, 23)
    inputs = {slot: lay_out(any_bits(random, *shape).values) for slot in (1, 2)}
    inputs[0] = lay_out(given(random.integers(0, 2, shape)).values)
    return elementwise(
        shape, inputs, [step("select", 1, 0, 1, 2)], {1: lay_out_result(shape, np.int32)}
    )


def dropout(random: Random, shape: Sequence[int]) -> Fields:
    scalar: Fields = dict(broadcast=range(len(shape)))
    inputs = {slot: lay_out(any_bits(random, *shape).values, **scalar) for slot in (1, 2)}
    inputs[0] = lay_out(normal(random, *shape).values)
    program = [
        step("position", 3),
        step("uniform", 3, 1, 3, 2),
        constant(4, np.float32(0.25)),
        step("less_equal", 3, 4, 3),
        constant(4, np.float32(2)),
        step("multiply", 3, 3, 4),
        step("multiply", 0, 0, 3),
    ]
    return elementwise(shape, inputs, program, {slot: lay_out_result(shape) for slot in (0, 3)})


def longest_program(random: Random) -> Fields:
    """As many inputs, outputs, registers and instructions as the kernel takes."""
    shape, registers = (3, 47), LIMITS["kRegisters"]
    loaded = LIMITS["kMaxInputs"]
    inputs = {slot: lay_out(normal(random, *shape).values) for slot in range(loaded)}
    ops = ["add", "tanh", "multiply", "subtract", "sin", "maximum", "sigmoid"]
    program = []
    for number in range(LIMITS["kMaxInstructions"]):
        op, target = ops[number % len(ops)], loaded + number
        operands = [(target - 1) % registers, (target - loaded) % registers]
        program.append(step(op, target % registers, *operands[: ELEMENT_OPERAND_COUNTS[op]]))
    stored = [instruction["target"] for instruction in program[-LIMITS["kMaxOutputs"] :]]
    return elementwise(shape, inputs, program, {slot: lay_out_result(shape) for slot in stored})


_COPIES: dict[str, tuple[Sequence[int], Fields, Fields]] = {
    "one": ((1,), {}, {}),
    "flat": ((4099,), {}, {}),
    "transpose": ((37, 70), dict(order=(1, 0)), {}),
    "into_transpose": ((33, 18), {}, dict(order=(1, 0))),
    "channels_first": ((2, 5, 6, 3), dict(order=(0, 3, 1, 2)), {}),
    "slice": ((9, 20), dict(gap=4), {}),
    "into_slice": ((9, 21), {}, dict(gap=3)),
    "slice_into_slice": ((9, 19), dict(gap=1), dict(gap=1)),
    "stepped": ((5, 19), dict(step=3), dict(step=2)),
    "reverse": ((6, 35), dict(reverse=[0, 1]), {}),
    "fill": ((7, 40), dict(broadcast=[0, 1]), {}),
    "highest_rank": ((2, 3, 2, 3, 2, 5), dict(order=(4, 2, 0, 5, 3, 1), reverse=[2]), dict(gap=1)),
    "unit_axes": ((1, 9, 1, 4, 1), dict(order=(3, 0, 1, 4, 2)), {}),
}
_BROADCASTS: dict[str, tuple[Sequence[int], list[Fields]]] = {
    "flat": ((40001,), [{}, {}, {}, {}]),
    "scalars": ((5, 67), [{}, dict(broadcast=[0, 1]), dict(broadcast=[0, 1]), {}]),
    "channels": ((3, 9, 16), [{}, dict(broadcast=[0, 1]), dict(broadcast=[0, 1]), {}]),
    "few_channels": ((101, 3), [{}, dict(broadcast=[0]), dict(broadcast=[0]), {}]),
    "columns": ((33, 10), [{}, dict(broadcast=[1]), {}, {}]),
    "outer_product": ((19, 36), [dict(broadcast=[0]), dict(broadcast=[1]), {}, dict(gap=4)]),
    "mixed": ((3, 4, 21), [dict(order=(2, 0, 1)), dict(broadcast=[1]), dict(reverse=[2]), {}]),
}

_CONVERSIONS = [
    *((each, "float32") for each in ("bfloat16", "float16", "bool")),
    *(("float32", each) for each in ("bfloat16", "float16", "bool")),
    *((each, each) for each in ("bfloat16", "float16", "uint8")),
    ("uint8", "int32"),
    ("int32", "uint8"),
]
_CONVERTED_LAYOUTS: dict[str, Fields] = {
    "flat": dict(shape=(1031,), layout={}),
    "rows": dict(shape=(9, 24), layout=dict(gap=8)),
    "transposed": dict(shape=(37, 70), layout=dict(order=(1, 0))),
}

CASES = [
    *table(
        "elementwise",
        convert,
        {
            f"{source}_to_{target}_{name}": dict(source=source, target=target, **settings)
            for source, target in _CONVERSIONS
            for name, settings in _CONVERTED_LAYOUTS.items()
        },
        tolerance=0,
    ),
    *table(
        "elementwise",
        mixed_widths,
        {"mixed_widths": dict(shape=(33, 40)), "mixed_widths_ragged": dict(shape=(7, 67))},
        tolerance=1e-7,
    ),
    *table("elementwise", one_op, {f"op_{op}": dict(op=op) for op in _OPS}, tolerance=1e-6),
    *table(
        "elementwise",
        copy,
        {
            f"copy_{name}": dict(shape=shape, source=source, target=target)
            for name, (shape, source, target) in _COPIES.items()
        },
        tolerance=0,
    ),
    *table(
        "elementwise",
        multiply_add,
        {
            f"broadcast_{name}": dict(shape=shape, layouts=layouts)
            for name, (shape, layouts) in _BROADCASTS.items()
        },
        tolerance=1e-6,
    ),
    *table(
        "elementwise",
        in_place,
        {
            "in_place": dict(shape=(1027,), layout={}),
            "in_place_strided": dict(shape=(9, 21), layout=dict(order=(1, 0), gap=2)),
        },
        tolerance=1e-6,
    ),
    *table(
        "elementwise",
        generate,
        {
            "position": dict(shape=(3, 5, 77), layout={}),
            "position_transposed": dict(shape=(3, 5, 19), layout=dict(order=(2, 0, 1), gap=1)),
        },
        tolerance=0,
    ),
    *table("elementwise", select_bits, {"select_bits": {}}, tolerance=0),
    *table("elementwise", dropout, {"dropout": dict(shape=(32, 129))}, tolerance=0),
    *table("elementwise", longest_program, {"longest_program": {}}),
]
