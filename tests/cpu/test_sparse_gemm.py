"""Products with a factor that is mostly zeros, which the CPU skips."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpu.devices import INSTRUCTION_SETS, check_every_instruction_set, cpu
from crosstrain._selftest.case import Case
from crosstrain._selftest.cases.epilogues import EPILOGUES
from crosstrain._selftest.cases.gemm import gemm
from crosstrain._selftest.cases.updates import OPTIMIZERS
from crosstrain._selftest.runner import run_case

UPDATE = dict(a="transposed", column_sums=True)

SHAPES = {
    "forward": dict(sparse="a", mnk=(130, 203, 150), epilogue="bias+relu"),
    "input_gradient": dict(sparse="a", mnk=(97, 333, 129), b="transposed", epilogue="accumulate"),
    "sparse_inputs": dict(sparse="a", mnk=(400, 130, 64), optimizer="adam", **UPDATE),
    "sparse_weights": dict(sparse="b", mnk=(211, 140, 170), c="padded", epilogue="bias+relu"),
    "many_blocks": dict(sparse="a", mnk=(530, 1100, 70)),
    "many_blocks_of_one_chunk": dict(sparse="b", mnk=(1100, 530, 32), **UPDATE),
    "slices": dict(sparse="a", mnk=(40, 200, 2300), epilogue="tanh"),
    "deep_gradient": dict(sparse="b", mnk=(190, 70, 2100), **UPDATE),
    "narrow_rest": dict(sparse="b", mnk=(600, 65, 64), optimizer="sgd", **UPDATE),
    **{
        f"lines_into_{name}": dict(sparse="a", mnk=(700, n, 32), optimizer=name, **UPDATE)
        for name, n in zip(OPTIMIZERS, [128, 203, 512, 144], strict=True)
    },
    **{name: dict(sparse="b", mnk=(403, 101, 61), optimizer=name, **UPDATE) for name in OPTIMIZERS},
}


def case_with_zeros(sparse, density=0.2, zero=0.0, planted=None, **shape):
    def build(random):
        fields = gemm(random, **shape)
        values, other = (fields[name].values for name in (sparse, "ab".replace(sparse, "")))
        values[(random.random(values.shape) >= density) & np.isfinite(values)] = zero
        if planted is not None:
            other.flat[random.choice(np.flatnonzero(np.isfinite(other)), 3)] = planted
        return fields

    # The name seeds the case, and so leaves out `zero`.
    return Case("gemm", repr((sparse, shape)), build, {}, 1e-5)


@pytest.mark.parametrize("name", SHAPES)
def test_against_float64(name):
    check_every_instruction_set(case_with_zeros(**SHAPES[name]), [1, 2, 3])


@pytest.mark.parametrize("cache_kib", [64, 1024])
@pytest.mark.parametrize("name", SHAPES)
def test_skipping_changes_no_bit(name, cache_kib):
    """A sample's results must not depend on how many zeros the rest of its batch has."""
    for instruction_set in INSTRUCTION_SETS:
        device = cpu(2, instruction_set, cache_kib)
        skipped, multiplied = (
            run_case(device, case_with_zeros(zero=zero, **SHAPES[name])) for zero in (0.0, 1e-30)
        )
        for field, values in skipped.items():
            # Where every term is zero, the tiny stand-ins are all that is left.
            np.testing.assert_allclose(values, multiplied[field], rtol=0, atol=1e-25)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("planted", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["forward", "input_gradient", "sparse_weights", "deep_gradient"])
def test_zero_times_infinity_is_still_nan(name, planted):
    check_every_instruction_set(case_with_zeros(planted=planted, **SHAPES[name]), [2])


@pytest.mark.parametrize("sparse", "ab")
def test_a_nan_among_the_zeros_is_kept(sparse):
    check_every_instruction_set(case_with_zeros(sparse, mnk=(130, 203, 150), nan=sparse), [2])


extents = st.integers(40, 420)
layouts = st.sampled_from(["plain", "transposed", "padded", "padded_transposed", "reversed_rows"])
endings = st.fixed_dictionaries(
    dict(epilogue=st.sampled_from(["", *EPILOGUES]), c=st.sampled_from(["plain", "padded"]))
) | st.fixed_dictionaries(
    dict(optimizer=st.sampled_from([None, *OPTIMIZERS]), column_sums=st.booleans())
)


@settings(max_examples=80)
@given(
    sparse=st.sampled_from("ab"),
    density=st.sampled_from([0.0, 0.1, 0.4, 0.6]),
    mnk=st.tuples(extents, extents, extents),
    a=layouts,
    b=layouts,
    ending=endings,
    threads=st.integers(1, 4),
    cache_kib=st.sampled_from([16, 1024]),
)
def test_any_product(ending, threads, cache_kib, **shape):
    check_every_instruction_set(case_with_zeros(**shape, **ending), [threads], cache_kib)
