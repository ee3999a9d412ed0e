"""Every way in which the CPU cuts up a matrix product, against float64 NumPy."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpu.devices import INSTRUCTION_SETS, case_of, check_every_instruction_set, cpu
from crosstrain._selftest.cases.epilogues import EPILOGUES
from crosstrain._selftest.cases.gemm import MATRIX_LAYOUTS, gemm
from crosstrain._selftest.cases.updates import OPTIMIZERS
from crosstrain._selftest.runner import PlacedCase, run_case

SMALL_CACHE_KIB = 64
UPDATE = dict(a="transposed", column_sums=True)

# Each shape, with the words by which the backend must describe it on two threads.
PATHS = {
    "in_place": (dict(mnk=(70, 110, 60), epilogue="bias+relu"), "tiles, 2 threads"),
    "packed_b": (dict(mnk=(300, 131, 150), epilogue="accumulate+relu_backward"), "b packed"),
    "copied_b": (dict(mnk=(60, 531, 300), epilogue="bias+tanh"), "b copied by tiles"),
    "copied_b_update": (dict(mnk=(60, 531, 90), optimizer="sgd", **UPDATE), "b copied by tiles"),
    "copied_stack": (dict(mnk=(50, 43, 30), stack=(4, 3)), "b copied by tiles"),
    "transposed_b": (dict(mnk=(33, 531, 141), b="transposed", epilogue="tanh"), "b packed"),
    "one_vector": (dict(mnk=(700, 3, 300), a="stepped", epilogue="accumulate"), "b packed"),
    "narrow": (dict(mnk=(701, 1, 300), epilogue="bias+addend+tanh+sigmoid_backward"), "narrow"),
    "narrow_update": (dict(mnk=(2701, 1, 100), optimizer="adam", **UPDATE), "narrow"),
    "narrow_rest": (dict(mnk=(37, 33, 70), epilogue="bias+relu"), "narrow rest"),
    "narrow_rest_update": (dict(mnk=(37, 33, 70), optimizer="sgd", **UPDATE), "narrow rest"),
    "one_row": (dict(mnk=(1, 2503, 150), a="stepped", epilogue="bias+relu"), "one row"),
    "one_row_of_dots": (dict(mnk=(1, 2503, 150), b="transposed", epilogue="accumulate"), "one row"),
    "one_deep_row": (dict(mnk=(1, 37, 9000), optimizer="adam"), "one row"),
    "slices": (dict(mnk=(18, 100, 1000), epilogue="bias+addend+tanh+sigmoid_backward"), "2 slices"),
    "narrow_slices": (dict(mnk=(6, 3, 9000), **UPDATE), "2 slices"),
    "updated_slices": (dict(mnk=(30, 50, 900), optimizer="nesterov", **UPDATE), "2 slices"),
    "columns": (dict(mnk=(9, 2500, 130), epilogue="bias"), "2 threads"),
    "tall": (dict(mnk=(4500, 35, 140), optimizer="sgd", **UPDATE), "2 threads"),
    "many_matrices": (dict(mnk=(40, 33, 70), stack=(30, 5), a="heads", c="heads"), "2 threads"),
    "few_matrices": (dict(mnk=(90, 70, 200), stack=(1, 3), b="transposed"), "2 threads"),
    "ragged_b": (dict(mnk=(600, 67, 9), optimizer="sgd", **UPDATE), "b packed"),
    **{
        f"strips_{name}": (dict(mnk=(256, 603, 7), optimizer=name, **UPDATE), "a in strips")
        for name in ["sgd", "adam"]
    },
    **{
        f"packed_a_{name}": (dict(mnk=(301, 277, 140), optimizer=name, **UPDATE), "a packed")
        for name in ["sgd", "adam"]
    },
}


@pytest.mark.parametrize("name", PATHS)
def test_path(name):
    shape, words = PATHS[name]
    case = case_of("gemm", gemm, **shape)
    for instruction_set in INSTRUCTION_SETS:
        device = cpu(2, instruction_set, SMALL_CACHE_KIB)
        placed = PlacedCase(device, case)
        assert words in device.compile([placed.call]).describe()["variant.0"]
    check_every_instruction_set(case, [1, 2, 6], SMALL_CACHE_KIB)


@pytest.mark.parametrize("rows", [256, 512])
def test_strips_of_a_deep_product(rows):
    case = case_of("gemm", gemm, mnk=(rows, 100, 150), optimizer="momentum", **UPDATE)
    check_every_instruction_set(case, [1, 3])


@pytest.mark.parametrize("height", range(1, 9))
def test_every_size_of_tile(height):
    for width in [3, 4, 7, 8, 11, 16, 29, 41, 61]:
        case = case_of("gemm", gemm, mnk=(height, width, 3), epilogue="accumulate+relu_backward")
        check_every_instruction_set(case, [1])


@pytest.mark.parametrize("columns", [2, 3, 4, 18, 35, 36, 100])
def test_every_narrow_width(columns):
    for more in [dict(epilogue="accumulate+relu_backward"), dict(optimizer="momentum", **UPDATE)]:
        for m, k in [(150, 77), (21, 1500), (700, 67)]:
            case = case_of("gemm", gemm, mnk=(m, columns, k), **more)
            check_every_instruction_set(case, [1, 3])


extents = st.integers(1, 20) | st.integers(21, 330)
machines = dict(threads=st.integers(1, 7), cache_kib=st.sampled_from([16, 1024]))
layouts = st.sampled_from(["plain", "transposed"]) | st.sampled_from(list(MATRIX_LAYOUTS))


@settings(max_examples=120)
@given(
    mnk=st.tuples(extents, extents, extents),
    stack=st.sampled_from([(1, 1), (1, 1), (2, 1), (2, 2)]),
    a=layouts,
    b=layouts,
    c=st.sampled_from(["plain", "padded", "heads"]),
    epilogue=st.sampled_from(["", *EPILOGUES]),
    **machines,
)
def test_any_product(threads, cache_kib, **shape):
    check_every_instruction_set(case_of("gemm", gemm, **shape), [threads], cache_kib)


@settings(max_examples=60)
@given(
    mnk=st.tuples(extents, extents, extents),
    a=layouts,
    b=layouts,
    optimizer=st.sampled_from([None, *OPTIMIZERS]),
    weight_decay=st.sampled_from([0.0, 0.2]),
    column_sums=st.booleans(),
    **machines,
)
def test_any_weight_gradient(threads, cache_kib, **shape):
    check_every_instruction_set(case_of("gemm", gemm, **shape), [threads], cache_kib)


def test_results_do_not_depend_on_which_thread_takes_a_task():
    case = case_of("gemm", gemm, mnk=(60, 200, 3000))
    results = {run_case(cpu(5), case)["c"].tobytes() for _ in range(8)}
    assert len(results) == 1
