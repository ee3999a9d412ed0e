"""Activations, regularizers, constraints and initializers."""

import numpy as np
import pytest

import crosstrain
from crosstrain import activations, constraints, initializers, regularizers
from graph.checking import assert_close, run
from keras_api.traced import in_real_keras
from keras_api.twins import real_keras

X = np.random.default_rng(0).standard_normal((4, 6)).astype(np.float32) * 3
EXTREMES = np.float32([[-1e4, -100, -20, 20, 100, 1e4]])
ACTIVATIONS = sorted(set(activations.__all__) - {"get", "serialize", "deserialize", "threshold"})


def activation(name, x=X, **arguments):
    return lambda keras, x: keras.activations.get(name)(x, **arguments), [x]


def rule(module, name, **arguments):
    def function(keras, x):
        family = getattr(keras, module)
        made = getattr(family, name)(**arguments)
        return (family.deserialize(family.serialize(made)) if keras is crosstrain else made)(x)

    return function, [X]


CASES = {name: activation(name) for name in ACTIVATIONS} | {
    "relu, with every argument": activation("relu", negative_slope=0.1, max_value=3, threshold=1),
    "relu, with a slope": activation("relu", negative_slope=0.1),
    "relu, with a maximum": activation("relu", max_value=2.0),
    "gelu, approximate": activation("gelu", approximate=True),
    "elu, with an alpha": activation("elu", alpha=0.5),
    "softmax, along the first axis": activation("softmax", axis=0),
    "softplus, at zero": activation("softplus", np.zeros(2, np.float32)),
    "threshold": activation("threshold", threshold=1.0, default_value=-2.0),
    "L1": rule("regularizers", "L1"),
    "L2": rule("regularizers", "l2", l2=0.3),
    "L1L2": rule("regularizers", "l1_l2", l1=0.2, l2=0.3),
    "orthogonal rows": rule("regularizers", "OrthogonalRegularizer"),
    "orthogonal columns": rule("regularizers", "OrthogonalRegularizer", mode="columns"),
    "NonNeg": rule("constraints", "NonNeg"),
    "UnitNorm": rule("constraints", "UnitNorm", axis=1),
    "MaxNorm": rule("constraints", "max_norm", max_value=5),
    "MinMaxNorm": rule("constraints", "MinMaxNorm", min_value=4, max_value=6, rate=0.7),
}


@pytest.fixture(scope="module")
def from_keras():
    return in_real_keras(CASES)


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_match_keras(name, from_keras, device):
    function, arrays = CASES[name]
    found = run(lambda x: function(crosstrain, x), arrays, device)
    for actual, expected in zip(found, from_keras[name], strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", sorted(set(ACTIVATIONS) - {"exponential"}))
def test_activations_stay_finite_and_never_hide_a_nan(name):
    assert all(np.isfinite(x).all() for x in run(activations.get(name), [EXTREMES]))
    assert np.isnan(run(activations.get(name), [EXTREMES * np.nan])[0]).all()


def test_activations_serialize_by_name():
    assert [activations.serialize(activations.get(x)) for x in (None, "swish")] == [
        "linear",
        "silu",
    ]
    assert activations.deserialize("mine", {"mine": abs}) is abs


SHAPE = (3, 3, 40, 60)
INITIALIZERS = [
    (name, {}, SHAPE)
    for family in ("glorot", "he", "lecun", "random")
    for name in (f"{family}_normal", f"{family}_uniform")
] + [
    ("truncated_normal", dict(mean=1.0, stddev=0.5), SHAPE),
    ("random_uniform", dict(minval=2.0, maxval=5.0), SHAPE),
    ("variance_scaling", dict(scale=3.0, mode="fan_out", distribution="untruncated_normal"), SHAPE),
    ("he_uniform", {}, (21600,)),
    ("orthogonal", dict(gain=2.0), SHAPE),
]


@pytest.mark.parametrize(("name", "arguments", "shape"), INITIALIZERS, ids=str)
def test_distributions_match_keras(name, arguments, shape):
    """By Kolmogorov and Smirnov's test, which a true match fails once in 100,000 seeds."""
    ours, theirs = (
        np.sort(np.ravel(getattr(keras.initializers, name)(seed=1, **arguments)(shape)))
        for keras in (crosstrain, real_keras())
    )
    distance = np.abs(np.searchsorted(theirs, ours) - np.arange(ours.size)).max() / ours.size
    assert distance < 2.47 * np.sqrt(2 / ours.size)
    assert ours.std() == pytest.approx(theirs.std(), rel=0.025)


def test_fixed_initializers():
    assert initializers.get("zeros")((2,), "int32").tolist() == [0, 0]
    assert initializers.get("Ones")((), None).dtype == np.float32
    assert initializers.Constant([1, 2])((2, 2)).tolist() == [[1, 2], [1, 2]]
    assert initializers.Identity(3)((2, 3)).tolist() == [[3, 0, 0], [0, 3, 0]]


@pytest.mark.parametrize("shape", [(3, 8), (2, 4, 3)])
def test_orthogonal_is_orthogonal(shape):
    matrix = initializers.Orthogonal(gain=2)(shape).reshape(-1, shape[-1])
    wide = matrix if len(matrix) < shape[-1] else matrix.T
    assert_close(wide @ wide.T, 4 * np.eye(3))


def test_seeds():
    def draws(seed):
        crosstrain.utils.set_random_seed(seed)
        return [initializers.get("he_normal")((4,)).tolist() for _ in range(2)]

    assert draws(1) == draws(1) != draws(2)
    assert draws(1)[0] != draws(1)[1]
    seeded = initializers.HeNormal(seed=5)
    copy = initializers.deserialize(initializers.serialize(seeded))
    assert copy((4,)).tolist() == seeded((4,)).tolist()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: activations.get("Relu"), "Did you mean 'relu'"),
        (lambda: activations.glu(X[:, :3]), "an even extent"),
        (lambda: initializers.get("xavier"), "Unknown initializer 'xavier'"),
        (lambda: initializers.get(0.1), "got 0.1"),
        (lambda: initializers.Constant([1, 2])((3,)), r"broadcasts to \(3,\)"),
        (lambda: initializers.RandomNormal(stddev=-1), "stddev to be at least 0"),
        (lambda: initializers.VarianceScaling(mode="in"), "mode to be one of"),
        (lambda: initializers.Orthogonal()((3,)), "at least two axes"),
        (lambda: regularizers.L2(float("nan")), "a finite number for l2"),
        (lambda: regularizers.get(0.01), "got 0.01"),
        (lambda: constraints.MinMaxNorm(2, 1), "max_value to be at least 2"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
