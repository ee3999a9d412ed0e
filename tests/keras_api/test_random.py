import math

import numpy as np
import pytest

import crosstrain
from crosstrain import graph, random
from graph.checking import assert_close
from keras_api.twins import running_on

COUNT = 20_000


def normal_share(x):
    return 0.5 + 0.5 * np.vectorize(math.erf)(x / math.sqrt(2))


@pytest.mark.parametrize(
    ("draw", "share_below"),
    [
        (lambda: random.uniform((COUNT,), -1, 3, seed=1), lambda x: (x + 1) / 4),
        (lambda: random.normal((COUNT,), 2, 3, seed=1), lambda x: normal_share((x - 2) / 3)),
        (
            lambda: random.truncated_normal((COUNT,), 2, 3, seed=1),
            lambda x: (normal_share((x - 2) / 3) - normal_share(-2)) / math.erf(math.sqrt(2)),
        ),
        (lambda: random.randint((COUNT,), -5, 10**6, seed=1), lambda x: (x + 5) / (10**6 + 5)),
    ],
    ids=["uniform", "normal", "truncated_normal", "randint"],
)
def test_distributions(draw, share_below):
    shares = share_below(np.sort(draw().numpy()).astype(float))
    assert shares[0] >= 0 and shares[-1] <= 1
    assert np.abs(shares - np.arange(COUNT) / COUNT).max() < 2.47 / math.sqrt(COUNT)


def test_truncated_normal_is_the_exact_quantile_of_its_uniform_numbers():
    within = math.erf(math.sqrt(2))
    shares = random.uniform((2000,), 0.5 - within / 2, 0.5 + within / 2, seed=1).numpy()
    assert_close(shares, normal_share(random.truncated_normal((2000,), seed=1).numpy()), 1e-6)


def assert_frequencies(numbers, shares):
    counts = np.bincount(numbers, minlength=len(shares))
    expected = np.multiply(shares, len(numbers))
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("span", [1, 3, 7, 10])
def test_randint_reaches_each_number_of_a_small_range(span):
    assert_frequencies(
        random.randint((COUNT,), -1, span - 1, seed=2).numpy() + 1, [1 / span] * span
    )


def test_categorical_follows_each_row():
    shares = np.array([[0.7, 0.2, 0.1, 0], [0, 0.25, 0.25, 0.5]])
    with np.errstate(divide="ignore"):
        drawn = random.categorical(np.log(shares) + 5, COUNT, seed=1).numpy()
    for numbers, row in zip(drawn, shares, strict=True):
        assert_frequencies(numbers, row)


def test_dropout_keeps_the_mean_and_shares_noise_along_axes():
    dropped = random.dropout(np.full((COUNT, 2), 3.0), 0.25, (None, 1), seed=1).numpy()
    assert set(dropped.ravel()) == {0, 4} and (dropped[:, 0] == dropped[:, 1]).all()
    assert_frequencies(np.int32(dropped[:, 0] > 0), [0.25, 0.75])


def test_shuffle_permutes():
    order = random.shuffle(np.arange(50), seed=1).numpy().tolist()
    assert order != sorted(order) == list(range(50))


@pytest.mark.parametrize("compiled", [False, True])
def test_each_kind_of_seed(compiled):
    def draws(global_seed, seed):
        def draw():
            return [random.uniform((3,), seed=seed) for _ in range(2)]

        crosstrain.utils.set_random_seed(global_seed)
        step = graph.compile(draw) if compiled else draw
        found = step() + step()
        crosstrain.utils.set_random_seed(99)
        return [tuple(np.asarray(x)) for x in found]

    assert draws(1, None) == draws(1, None) != draws(2, None)
    assert draws(1, random.SeedGenerator(5)) == draws(2, random.SeedGenerator(5))
    assert len(set(draws(1, None))) == len(set(draws(1, random.SeedGenerator(5)))) == 4
    assert len(set(draws(1, 7) + draws(2, 7))) == 1


def test_backends_draw_the_same_bits(device):
    expected = random.randint((100,), 0, 1000, seed=3).numpy()
    with running_on(device):
        np.testing.assert_array_equal(random.randint((100,), 0, 1000, seed=3), expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: random.uniform((2,), dtype="int32"), "expected a float dtype"),
        (lambda: random.normal((2,), seed=0.5), "a whole number for seed"),
        (lambda: random.randint((2,), 3, 3), "got 3 to 3"),
        (lambda: random.categorical([1.0, 2.0], 1), r"\(batch, classes\)"),
        (lambda: random.dropout([1.0], 1.5), "rate to be from 0 to 1"),
        (lambda: random.dropout(graph.placeholder((2,)), 0.5), "graph.compile"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
