import functools
import pickle
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crosstrain
from crosstrain import graph, ops
from graph.checking import assert_close, check, run
from keras_api import scientific_op_cases
from keras_api.public_op_cases import LIKE_KERAS, LIKE_NUMPY, inputs_of
from keras_api.traced import in_real_keras

CASES = {
    name: (function, inputs_of(name, specs))
    for name, (function, *specs) in (LIKE_NUMPY | LIKE_KERAS).items()
}
SCIENTIFIC = {
    name: (function, oracle, inputs_of(name, specs))
    for name, (function, oracle, *specs) in scientific_op_cases.CASES.items()
}


@pytest.fixture(scope="module")
def from_keras():
    def through_ops(function):
        return lambda keras, *tensors: function(keras.ops, *tensors)

    cases = {name: (through_ops(function), arrays) for name, (function, arrays) in CASES.items()}
    return in_real_keras(cases, values_only=LIKE_NUMPY)


@pytest.mark.parametrize("name", LIKE_NUMPY)
def test_value_and_gradients_match_numpy(name, device):
    function, arrays = CASES[name]
    check(functools.partial(function, ops), functools.partial(function, np), arrays, device)


@pytest.mark.parametrize("name", CASES)
def test_matches_keras(name, from_keras):
    function, arrays = CASES[name]
    found = run(functools.partial(function, ops), arrays)
    assert found[0].dtype.kind == from_keras[name][0].dtype.kind
    for actual, expected in zip(found, from_keras[name], strict=name in LIKE_KERAS):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", SCIENTIFIC)
def test_a_less_common_op_matches_its_oracle(name):
    function, oracle, arrays = SCIENTIFIC[name]
    check(functools.partial(function, ops), oracle, arrays)


def test_every_op_has_a_case():
    used = set()

    class Watched(types.SimpleNamespace):
        def __getattribute__(self, name):
            used.add(name)
            return super().__getattribute__(name)

    watched = Watched(**vars(ops) | {"image": Watched(**vars(ops.image))})
    for function, *_, arrays in [*CASES.values(), *SCIENTIFIC.values()]:
        function(watched, *(graph.placeholder(x.shape, x.dtype) for x in arrays))
    questions = {"convert_to_numpy", "dtype", "is_tensor", "ndim", "shape", "size"}
    elsewhere = {"custom_gradient", "grad", "linalg", "nn", "numpy"}
    assert {*ops.__all__, *ops.image.__all__} - used - elsewhere == questions


@pytest.mark.parametrize("module", [ops.linalg, ops.nn, ops.numpy])
def test_the_submodules_hold_the_same_functions(module):
    assert all(getattr(module, name) is getattr(ops, name) for name in module.__all__)


def test_questions_about_tensors():
    x, symbolic = ops.ones((2, 3), "int32"), crosstrain.Input((4,))
    assert (ops.shape(x), ops.ndim(x), ops.size(x), ops.dtype(x)) == ((2, 3), 2, 6, "int32")
    assert (ops.shape(symbolic), ops.size(symbolic), ops.shape([[1.0]])) == (
        (None, 4),
        None,
        (1, 1),
    )
    assert ops.is_tensor(x) and not ops.is_tensor(np.ones(2))
    assert ops.convert_to_numpy(x).tolist() == [[1, 1, 1]] * 2


@settings(max_examples=150)
@given(st.data())
def test_einsum_matches_numpy(data):
    extents = dict(a=2, b=3, c=1, d=4, E=2)
    terms = data.draw(st.lists(st.text("".join(extents), max_size=4), min_size=1, max_size=3))
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    equation = ",".join(terms)
    if data.draw(st.booleans()):
        equation += "->" + "".join(letters[: data.draw(st.integers(0, len(letters)))])
    random = np.random.default_rng(0)
    arrays = [random.uniform(0.5, 1, [extents[axis] for axis in term]) for term in terms]
    assert_close(ops.einsum(equation, *arrays).numpy(), np.einsum(equation, *arrays))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 8), (8, 2, 4)]),
        ("abcd,cde->abe", [(2, 3, 2, 4), (2, 4, 8)]),
        ("aecd,abcd->acbe", [(2, 3, 2, 4), (2, 5, 2, 4)]),
    ],
)
def test_einsum_of_attention_copies_nothing(equation, shapes):
    inputs = [graph.placeholder(shape) for shape in shapes]
    assert "1 call" in str(graph.function(inputs, ops.einsum(equation, *inputs)))


def test_ops_and_operators_build_models_that_can_be_saved(tmp_path):
    inputs = crosstrain.Input((None, 4))
    first, second = ops.split(2 - inputs[:, ::-1] ** 2, 2, axis=-1)
    outputs = ops.einsum("btf,btg->bfg", ops.pad(first, [(0, 0), (0, 0), (1, 0)]), second)
    assert outputs.shape == (None, 3, 2)
    crosstrain.Model(inputs, outputs).save(tmp_path / "model.safetensors")
    x = np.random.default_rng(0).standard_normal((2, 5, 4))
    y = 2 - x**2
    expected = np.einsum("btf,btg->bfg", np.pad(y[..., :2], [(0, 0), (0, 0), (1, 0)]), y[..., 2:])
    model = crosstrain.saving.load_model(tmp_path / "model.safetensors")
    assert_close(model.predict(x, verbose=0), expected)


def test_public_functions_can_be_pickled():
    modules = ops, ops.image, crosstrain.activations, crosstrain.losses, crosstrain.metrics
    functions = [getattr(module, name) for module in modules for name in module.__all__]
    functions = [x for x in functions if callable(x) and x.__name__ != "from_config"]
    assert pickle.loads(pickle.dumps(functions)) == functions


def test_integer_division_and_rounding_are_exact():
    sizes = np.array([1, 2, 7, 2**24 + 1, 10**9 + 7, 2**30, 2**31 - 1], np.int32)
    divisors = np.concatenate([sizes, -sizes])
    dividends = np.concatenate([divisors, divisors - 1])[:, None].clip(-(2**31) + 1)
    for name in ("floor_divide", "mod"):
        actual, expected = (getattr(library, name)(dividends, divisors) for library in (ops, np))
        np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(ops.round(divisors), divisors, strict=True)


def test_integer_powers_are_exact():
    pairs = [(a, b) for a in range(-12, 13) for b in range(40) if abs(a**b) < 2**31]
    assert ops.power(*np.transpose(pairs)).tolist() == [a**b for a, b in pairs]
    assert ops.power([1, -1, -1, 3], [-2, -2, -3, -1]).tolist() == [1, 1, -1, 0]


def test_a_difference_of_truths_is_a_truth():
    truths = np.array([True, False, False, True, True])
    np.testing.assert_array_equal(ops.diff(truths, 2), np.diff(truths, 2), strict=True)


def test_printing_shows_a_value_that_is_known():
    assert str(ops.arange(3) * 2) == "[0 2 4]"
    assert str(graph.placeholder((3,)) * 2) == "<Tensor shape=(3,) dtype=float32>"


def test_an_extent_may_be_a_known_tensor():
    half = ops.floor_divide(ops.shape(np.ones(6))[0], 2)
    assert ops.reshape(ops.arange(6), (half, -1))[: half - 1].shape == (2, 2)


def test_cond_makes_only_the_chosen_assignments():
    rises, falls = graph.Variable(0), graph.Variable(0.0)
    mean = crosstrain.metrics.Mean()

    def fall(x):
        mean.update_state(x)
        return falls.assign_add(x)

    @graph.compile
    def count(x):
        rises.assign_add(10)
        return ops.cond(x > 0, lambda: rises.assign_add(1) * 1.0, lambda: fall(x))

    assert [float(count(x)) for x in (1.0, -2.0, 3.0, -4.0)] == [11, -2, 32, -6]
    assert (int(rises), float(falls), float(mean.result())) == (42, -6, -3)


def test_cond_on_a_known_value_runs_one_branch():
    assert ops.cond(ops.sum([1, 2]) == 3, lambda: "yes", pytest.fail) == "yes"


def test_a_copy_keeps_the_value_from_before_an_assignment():
    variable = graph.Variable(1.0)

    @graph.compile
    def double():
        before = ops.copy(variable)
        variable.assign(variable * 2)
        return before

    before = ops.copy(variable)
    assert [float(double()), float(double()), float(before)] == [1, 2, 1]


X = np.ones((2, 3), np.float32)
IS_POSITIVE = graph.placeholder(()) > 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ops.view_as_complex, "has no 'view_as_complex'"),
        (lambda: ops.einsum("ab,bc->ac", X, X), r"one extent for each letter.*\(2, 3\)"),
        (lambda: ops.einsum("abc->a", X), "a letter for each axis"),
        (lambda: ops.einsum("ab,bc->ac", X), "a letter for each axis"),
        (lambda: ops.einsum("ab->z", X), "letters of the operands"),
        (lambda: ops.einsum("a+b", X), "expected an equation"),
        (lambda: ops.split(X, 2, axis=1), "divides 3"),
        (lambda: ops.pad(X, [(1, 1)] * 3), "for each axis"),
        (lambda: ops.pad(X, 1, "mirror"), "'mirror'"),
        (lambda: ops.take(X, [3], axis=1).numpy(), "from 0 to 2"),
        (lambda: ops.take_along_axis(X, [[3], [0]], 1).numpy(), "got one outside"),
        (lambda: ops.get_item(X, (..., [True, False])), "mask of extent 3 for axis 1.*got 2"),
        (lambda: ops.get_item(X, (None, X[:1] > 0)), "mask of extent 2 for axis 0.*got 1"),
        (lambda: ops.get_item(X, True), "got one truth value"),
        (lambda: ops.get_item(X, (0, np.False_)), "got one truth value"),
        (lambda: ops.slice(X, (1, 1), (2, 2)), "a block inside"),
        (lambda: ops.cast(X, "float8_e5m2"), "one of the dtypes"),
        (lambda: ops.top_k(X, 4), "k from 1"),
        (lambda: ops.norm(X[0], "nuc"), "'nuc'"),
        (lambda: ops.cond(IS_POSITIVE, lambda: X, lambda: X[0]), "one shape from both"),
        (lambda: ops.cond(X > 0, lambda: X, lambda: X), "one truth value"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, IndexError, AttributeError), match=message):
        mistake()


@given(st.integers(-300, 300), st.integers(-300, 300), st.integers(1, 60), st.booleans())
def test_whole_points_of_a_linspace_are_exact(start, stop, num, endpoint):
    points = ops.linspace(start, stop, num, endpoint, dtype="int32")
    parts = max(num - endpoint, 1)
    assert np.asarray(points).tolist() == [start + (stop - start) * i // parts for i in range(num)]
