"""Shape rules carry None through a model, and one arena serves batches of many shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crosstrain as keras
from crosstrain import layers, ops
from crosstrain._graph.extents import Unknown, larger, slice_length
from crosstrain._keras import symbolic
from crosstrain._training import runner

SEQUENCES = {
    "long kernel": lambda x: layers.Conv1D(2, 400, strides=160)(x),
    "same padding": lambda x: layers.MaxPooling1D(3, 2, "same")(x),
    "transposed": lambda x: layers.Conv1DTranspose(2, 3, 2)(x),
    "reshape": lambda x: layers.Reshape((-1, 8))(x),
    "crop and pad": lambda x: layers.ZeroPadding1D(2)(layers.Cropping1D((300, 1))(x)),
    "upsampling": lambda x: layers.UpSampling1D(3)(x),
    "slices": lambda x: ops.concatenate([x[:, :50], x[:, -3:], x[:, ::2]], 1),
    "last step": lambda x: x[:, -1],
    "recurrent": lambda x: layers.Bidirectional(layers.GRU(3, return_sequences=True))(x),
    "each step": lambda x: layers.TimeDistributed(layers.Dense(3))(x),
    "attention": lambda x: layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True),
    "positions": lambda x: layers.Lambda(lambda y: y + ops.arange(ops.shape(y)[1])[:, None])(x),
    "halves": lambda x: ops.subtract(*ops.split(x, 2, axis=0)),
    "tiles": lambda x: ops.repeat(ops.tile(ops.pad(x, [(0, 0), (1, 2), (0, 0)]), (1, 2, 1)), 2, 1),
    "running": lambda x: ops.flip(ops.cumsum(ops.roll(x, 1, 1), 1), 1),
    "order": lambda x: ops.take_along_axis(x, ops.argsort(x, 1), 1),
    "statistics": lambda x: ops.std(x, 1) + layers.GlobalAveragePooling1D()(x),
    "loop": lambda x: ops.vectorized_map(lambda row: row * 2, x),
    "pairs": lambda x: ops.einsum("bsd,btd->bst", x, x),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_the_shape_rules_need_no_number(name, monkeypatch):
    monkeypatch.setattr(symbolic, "_TRIAL_SIZES", ())
    inputs = keras.Input((None, 4))
    model = keras.Model(inputs, SEQUENCES[name](inputs))
    first, second = (model(np.ones((*size, 4), "float32")).shape for size in [(2, 420), (4, 900)])
    for stated, a, b in zip(model.output.shape, first, second, strict=True):
        assert stated == (a if a == b else None)


@given(st.integers(1, 40), st.slices(50), st.integers(1, 7))
def test_arithmetic_on_an_unknown_agrees_with_numbers(number, part, factor):
    def formulas(n):
        sliced = slice_length(n, part) if (part.step or 1) > 0 else 0
        return [(n * factor + 3) // factor, n * n * 6 // (n * 2), larger(n - 9, 0) % factor, sliced]

    for found, expected in zip(formulas(Unknown()), formulas(number), strict=True):
        assert (found.value(lambda _: number) if isinstance(found, Unknown) else found) == expected


class Unrolled(keras.Layer):
    def call(self, x):
        return ops.stack([x[:, step] * step for step in range(x.shape[1])], 1)


def test_python_that_needs_a_number_still_builds():
    assert Unrolled()(keras.Input((None, 3))).shape == (None, None, 3)


def test_a_declared_shape_serves_where_no_trace_can():
    class Picky(keras.Layer):
        def call(self, x):
            if int(x.shape[1]) != 77:
                raise ValueError(f"expected 77 steps, got {x.shape[1]}.")
            return x[:, :5]

    with pytest.raises(TypeError, match=r"extent of its input is None.*compute_output_shape"):
        Picky()(keras.Input((None,)))
    Picky.compute_output_shape = lambda self, shape: (shape[0], 5)
    model = keras.Sequential([keras.Input((None,)), Picky(), layers.Dense(2)])
    assert model(np.ones((3, 77))).shape == (3, 2)
    cut = layers.Lambda(lambda x: x[:, :5], output_shape=(5,))
    assert cut(keras.Input((None,))).shape == (None, 5)


def test_many_lengths_are_planned_once_and_share_memory(monkeypatch):
    plans = []
    monkeypatch.setattr(
        runner, "Plan", lambda *a, new=runner.Plan: plans.append(new(*a)) or plans[-1]
    )
    model = keras.Sequential([keras.Input((None, 8)), layers.Dense(64), layers.Dense(1)])
    model.compile("adam", "mse")
    batches = [(np.ones((16, n, 8)), np.ones((16, n, 1))) for n in range(10, 50)]
    for _ in range(2):
        model.fit(iter(batches), verbose=0)
    assert len(plans) == 40
    largest = max(plan.schedule.arena_bytes for plan in plans)
    assert len({plan.workspace for plan in plans}) == 1
    assert plans[0].workspace.arena(0).size < 1.5 * largest
