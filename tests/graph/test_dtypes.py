"""Each dtype through the planner and the kernels, against NumPy."""

import numpy as np
import pytest

from crosstrain import ops
from crosstrain._graph.dtypes import DTYPES
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.tensor import Placeholder
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace

NAMES = [name for name in DTYPES if name != "float64"]
RANDOM = np.random.default_rng(0)


def computed(function, device, *arrays):
    inputs = [Placeholder(array.shape, array.dtype.name) for array in arrays]
    plan = Plan(function(*inputs), workspace=Workspace(device))
    return plan(dict(zip(inputs, arrays, strict=True)))


@pytest.mark.parametrize("source", NAMES)
def test_casts_and_moves_keep_the_values(source, device):
    x = RANDOM.integers(0, 200, (5, 7)).astype(source)
    rows = np.array([4, 0, 4], np.int32)

    def function(x, rows):
        moved = [x.T, ops.take(x, rows, 0), ops.concatenate([x, x[::-1]], 1), ops.max(x, 0)]
        return [*moved, ops.sort(x), *(ops.cast(x, target) for target in NAMES)]

    expected = [x.T, x[rows], np.concatenate([x, x[::-1]], 1), x.max(0), np.sort(x)]
    expected += [x.astype(np.float32).astype(target) for target in NAMES]
    for actual, wanted in zip(computed(function, device, x, rows), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_integers_are_exact(device):
    a = RANDOM.integers(2**24, 2**26, (3, 9), np.int32) * RANDOM.choice([-1, 1], (3, 9)).astype(
        "i4"
    )
    b = RANDOM.integers(2, 30, (3, 9), np.int32)

    def function(n, a, b):
        reduced = [n.sum(a, 1), n.max(a), n.min(a, 0), n.argmax(a, 1), n.cumsum(a, 1), n.sort(a)]
        compared = [a + 1 > a, a == a + 1, n.maximum(a, a + 1), n.clip(a, 2**24 + 1, 2**25 + 1)]
        return [*reduced, *compared, a // b, a % b, a * b, abs(a), n.matmul(a // 9, n.transpose(b))]

    actual = computed(lambda a, b: function(ops, a, b), device, a, b)
    for values, wanted in zip(actual, function(np, a, b), strict=True):
        np.testing.assert_array_equal(values, wanted)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sums_of_16_bit_floats_are_made_in_float32(dtype, device):
    x, w = np.ones((3, 4000), dtype), np.full((4000, 2), 0.5, dtype)
    total, product = computed(lambda x, w: [ops.sum(x, 1), x @ w], device, x, w)
    np.testing.assert_array_equal(total, np.full(3, 4000, dtype), strict=True)
    np.testing.assert_array_equal(product, np.full((3, 2), 2000, dtype), strict=True)


def test_a_gradient_reaches_a_float32_weight_unrounded(device):
    x, w = RANDOM.normal(size=(64, 5)).astype("bfloat16"), np.ones((5, 1), np.float32)
    (found,) = computed(
        lambda x, w: gradients(ops.sum(x @ ops.cast(w, "bfloat16")), [w]), device, x, w
    )
    np.testing.assert_allclose(found[:, 0], x.astype(float).sum(0), rtol=1e-5)


def test_memory_follows_the_dtype():
    def arena(dtype):
        return Plan([Placeholder((64, 1024), dtype).T]).schedule.arena_bytes

    assert [arena(name) // 2**17 for name in ("uint8", "bool", "float16", "int32")] == [1, 1, 2, 4]


def test_an_arena_may_pass_4_gigabytes():
    """Untouched pages take no memory, so only the ends of the arrays are used."""
    large = [Placeholder((2**30 + 5,), "float16") for _ in range(3)]
    plan = Plan([sum(x[-2:] * 2 for x in large)])
    assert plan.schedule.arena_bytes > 6 * 2**30
    program = plan.program()
    for number, view in enumerate(plan.schedule.placeholders.values()):
        place = plan.array_at(view.narrowed(0, 2**30 + 3, 2))
        place.buffer.write(np.array([number, 10**number], np.float16), place.offset)
    program.run()
    assert plan.results()[0].tolist() == [6, 222]
