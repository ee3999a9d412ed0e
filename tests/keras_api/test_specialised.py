"""The less common losses, metrics, initializers and distributions, against Keras and SciPy."""

import json

import numpy as np
import pytest

import crosstrain
from crosstrain import graph, initializers, losses, metrics, random

RNG = np.random.default_rng(0)
LABELS, FLAGS = RNG.integers(0, 4, 12), RNG.integers(0, 2, (12, 4))
SHARES, VALUES = RNG.dirichlet(np.ones(4), 12).astype("f"), RNG.normal(size=(12, 4)).astype("f")
POINTS = VALUES / np.linalg.norm(VALUES, axis=1, keepdims=True)
WEIGHTS = RNG.uniform(size=12).astype("f")
CASES = [
    (
        "losses.CTC",
        {},
        np.sort(LABELS.reshape(6, 2))[:, ::-1].repeat(2, 0),
        VALUES[:, None] * POINTS[..., None],
    ),
    ("losses.Circle", dict(gamma=4.0), np.r_[9, LABELS[1:]], POINTS),
    ("losses.Circle", dict(remove_diagonal=False, margin=0.2), LABELS, POINTS),
    ("losses.CategoricalGeneralizedCrossEntropy", dict(q=0.3), LABELS, SHARES),
    ("losses.SparseCategoricalFocalCrossentropy", dict(alpha=[1, 2, 3, 4.0]), LABELS, SHARES),
    (
        "losses.SparseCategoricalFocalCrossentropy",
        dict(from_logits=True, ignore_class=1),
        LABELS,
        VALUES,
    ),
    ("metrics.PearsonCorrelation", {}, SHARES, VALUES),
    ("metrics.ConcordanceCorrelation", {}, SHARES, VALUES),
    ("metrics.AUC", dict(curve="PRGAIN"), FLAGS, (SHARES + FLAGS / 4) * 0.8),
    ("metrics.PrecisionAtRecall", dict(recall=0.4), FLAGS, SHARES),
    ("metrics.RecallAtPrecision", dict(precision=0.5, class_id=1), FLAGS, SHARES),
    ("metrics.SensitivityAtSpecificity", dict(specificity=0.6, num_thresholds=9), FLAGS, SHARES),
    ("metrics.SpecificityAtSensitivity", dict(sensitivity=0.3), FLAGS, SHARES),
    (
        "metrics.SparseTopKCategoricalAccuracy",
        dict(k=2, from_sorted_ids=True),
        LABELS,
        SHARES.argsort(),
    ),
]


@pytest.mark.parametrize(("path", "settings", "y_true", "y_pred"), CASES, ids=[x[0] for x in CASES])
def test_it_gives_what_keras_gives(path, settings, y_true, y_pred):
    module, name = path.split(".")
    ours, theirs = (
        getattr(getattr(k, module), name)(**settings)
        for k in (crosstrain, pytest.importorskip("keras"))
    )
    ours = type(ours).from_config(json.loads(json.dumps(ours.get_config())))
    np.testing.assert_allclose(
        ours(y_true, y_pred, WEIGHTS), theirs(y_true, y_pred, WEIGHTS), rtol=2e-5
    )


def test_circle_has_finite_gradients_where_a_sample_has_no_positive():
    slope = graph.compile(lambda x: graph.gradients(losses.Circle()(np.r_[9, LABELS[1:]], x), x))
    assert np.isfinite(slope(POINTS)).all() and np.any(slope(POINTS))


def test_a_dtype_is_that_of_the_result():
    loss = losses.MeanSquaredError(dtype="float16")(np.zeros((9, 1)), np.full((9, 1), 200.0))
    assert (loss.dtype, float(loss)) == ("float16", 40_000)  # though the sum is beyond float16
    assert metrics.Sum(dtype="int32")([1, 2]).numpy().dtype == np.int32
    assert type(metrics.get("mae")) is metrics.MeanAbsoluteError


def test_a_metric_resets_to_the_array_that_it_began_with():
    metric = metrics.Metric()
    variable = metric.add_variable((2,), np.array([1.0, 2.0]))
    variable.assign([0, 0])
    metric.reset_state()
    assert variable.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("gamma", [0.2]), ("gamma", [300.0]), ("beta", [0.3, 0.2]), ("beta", [2.0, 7.0])],
)
def test_draws_follow_their_distribution(name, parameters):
    stats = pytest.importorskip("scipy.stats")
    draws = getattr(random, name)((20_000,), *parameters, seed=1).numpy()
    shares = np.linspace(0.1, 0.9, 9)
    below = (draws[:, None] <= getattr(stats, name)(*parameters).ppf(shares)).mean(0)
    np.testing.assert_allclose(below, shares, atol=0.012)  # 3.4 standard errors


def test_binomial_draws_follow_their_distribution():
    stats = pytest.importorskip("scipy.stats")
    counts, chances = np.array([0, 1, 6, 31, 9, 9]), np.array([0.5, 0.3, 0.6, 0.1, 0, 1])
    draws = random.binomial((10_000, 6), counts, chances, seed=2).numpy()
    steps = np.arange(10)[:, None]
    below = (draws <= steps[..., None]).mean(1)
    np.testing.assert_allclose(below, stats.binom.cdf(steps, counts, chances), atol=0.017)


def test_narrow_uniform_numbers_stay_below_their_bound():
    draws = random.uniform((5000,), dtype="bfloat16", seed=0)
    assert draws.dtype == "bfloat16" and 0.99 < draws.numpy().astype("f").max() < 1


def test_an_initializer_draws_afresh_from_a_seed_generator():
    first, second = (initializers.HeNormal(seed=random.SeedGenerator(1)) for _ in range(2))
    second = initializers.deserialize(json.loads(json.dumps(initializers.serialize(second))))
    values = first((3, 3))
    np.testing.assert_array_equal(values, second((3, 3)))
    assert not np.allclose(values, first((3, 3)))


def test_fans_follow_the_axes_that_are_named():
    values = initializers.LecunNormal(0, input_axes=[0], output_axes=[1, 2])((25, 20, 20))
    np.testing.assert_allclose(values.std(), 0.2, rtol=0.03)


def test_the_stft_kernel_is_a_fourier_transform():
    x, window = RNG.normal(size=6), RNG.uniform(size=6)
    real, imag = (
        initializers.STFT(side, window, "spectrum")((6, 1, 5)) for side in ("real", "imag")
    )
    np.testing.assert_allclose(
        x @ (real + 1j * imag)[:, 0], np.fft.rfft(x * window, 8) / window.sum(), atol=1e-6
    )
