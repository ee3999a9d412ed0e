"""Interprets an elementwise program. A register holds float64 values or int32 bits."""

import math

import numpy as np

from crosstrain._runtime.arguments import ELEMENT_OPERAND_COUNTS
from kernels.oracles.epilogue import ACTIVATIONS, BACKWARD_ACTIVATIONS, multiply_no_nan

KERNELS = ["elementwise"]


def threefry_2x32_20(key, counter):
    """Both words of the generator of Salmon et al. (2011), on arrays of uint32."""
    keys = [key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)]
    low, high = counter[0] + keys[0], counter[1] + keys[1]
    for number in range(20):
        rotation = np.uint32([13, 15, 26, 6, 17, 29, 16, 24][number % 8])
        low = low + high
        high = (high << rotation | high >> (np.uint32(32) - rotation)) ^ low
        if number % 4 == 3:
            injection = number // 4 + 1
            low = low + keys[injection % 3]
            high = high + keys[(injection + 1) % 3] + np.uint32(injection)
    return low, high


def uniform(seed, position, draw):
    seed, position, draw = (bits.astype(np.uint32) for bits in (seed, position, draw))
    word, _ = threefry_2x32_20((seed, np.zeros_like(seed)), (position, draw))
    return (word >> 8) / 2**24


def float_to_int(x):
    # The upper limit is the largest float32 below 2^31.
    return np.trunc(np.clip(np.where(np.isnan(x), 0, x), -(2**31), 2**31 - 128)).astype(np.int32)


erfc = np.vectorize(math.erfc, otypes=[float])


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


FLOAT_OPS = {
    **{name: getattr(np, name) for name in ELEMENT_OPERAND_COUNTS if hasattr(np, name)},
    **{name: function for name, function in ACTIVATIONS.items() if name},
    **{f"{name}_backward": function for name, function in BACKWARD_ACTIVATIONS.items()},
    "erf": np.vectorize(math.erf, otypes=[float]),
    "gelu": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    "gelu_slope": lambda x: (
        erfc(-x / math.sqrt(2)) / 2 + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    ),
    "approximate_gelu": tanh_gelu,
    "approximate_gelu_slope": lambda x: (
        tanh_gelu(x + 1e-20j).imag / 1e-20 + 0 * x
    ),  # a complex step
    "multiply_no_nan": multiply_no_nan,
    "zero_or_divide": lambda a, b: np.where(a == 0, 0, a / b),
    "float_to_int": float_to_int,
    "round_to_bfloat16": lambda a: a.astype("bfloat16").astype(float),
    "round_to_float16": lambda a: a.astype("float16").astype(float),
}
INTEGER_OPS = {
    "int_to_float": lambda a: a.astype(np.float32).astype(float),
    "int_add": np.add,
    "int_subtract": np.subtract,
    "int_multiply": np.multiply,
    **{f"int_{name}": getattr(np, name) for name in ("floor_divide", "left_shift", "right_shift")},
    **{f"int_bitwise_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor")},
    "int_less": np.less,
    "int_equal": np.equal,
    "uniform": uniform,
}


def as_floats(register):
    return (register.view(np.float32) if register.dtype == np.int32 else register).astype(float)


def as_bits(register):
    return register if register.dtype == np.int32 else register.astype(np.float32).view(np.int32)


def evaluate(instruction, registers, shape):
    operands = [
        registers[slot]
        for slot in (instruction.a, instruction.b, instruction.c)
        if slot is not None
    ]
    if instruction.op == "constant":
        return np.full(shape, instruction.immediate, np.uint32).view(np.int32)
    if instruction.op == "position":
        return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    if instruction.op == "select":
        condition, *choices = operands
        read = as_bits if all(choice.dtype == np.int32 for choice in choices) else as_floats
        return np.where(as_floats(condition) != 0, *map(read, choices))
    if instruction.op in INTEGER_OPS:
        return INTEGER_OPS[instruction.op](*map(as_bits, operands))
    return FLOAT_OPS[instruction.op](*map(as_floats, operands))


def elementwise(call):
    registers = {
        each.slot: np.asarray(each.array[each.array.positions(call.shape, each.strides)])
        for each in call.inputs
    }
    registers = {n: x.astype(np.int32) if x.dtype == np.uint8 else x for n, x in registers.items()}
    for instruction in call.program:
        registers[instruction.target] = evaluate(instruction, registers, call.shape)
    for each in call.outputs:
        read = as_bits if each.array.dtype in (np.int32, np.uint8) else as_floats
        each.array[each.array.positions(call.shape, each.strides)] = read(registers[each.slot])
