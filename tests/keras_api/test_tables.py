"""pandas tables, and integers beyond int32, at every entry."""

from decimal import Decimal

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import graph, layers, losses, metrics, ops, utils
from graph.checking import assert_close

pd = pytest.importorskip("pandas")

LARGE = np.array([[9 * 10**8, 1], [25 * 10**8, 2], [3 * 10**9, 0], [4 * 10**9, 7]])
TRUTHS = [True, False, False, True]
DATA = {
    "dummies": pd.DataFrame({"a": [1.5, 2, 4, 9], "b": TRUTHS}),
    "objects": pd.DataFrame({"a": [1, 2, 4, 9], "b": TRUTHS}).to_numpy(),
    "nullable": pd.DataFrame({"a": [1, 2, 4, 9], "b": TRUTHS}).convert_dtypes(),
    "nullable integers": pd.DataFrame(LARGE, dtype="Int64"),
    "categories": pd.DataFrame({"a": pd.Categorical([1, 2, 4, 2]), "b": TRUTHS}),
    "decimals": pd.DataFrame({"a": map(Decimal, "1249"), "b": TRUTHS}),
    "int64": LARGE,
    "negative": -LARGE,
    "uint32": LARGE.astype(np.uint32),
    "uint64": LARGE.astype(np.uint64) * np.uint64(4 * 10**9),
}


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(2, kernel_initializer="identity")

    def call(self, x):
        return self.dense(x)


def identities():
    for start in ([keras.Input((2,))], []):
        yield keras.Sequential([*start, layers.Dense(2, kernel_initializer="identity")])
    yield Subclassed()


@pytest.fixture(params=DATA)
def data(request):
    """As it is given, and as float64."""
    return DATA[request.param], np.asarray(DATA[request.param]).astype(np.float64)


def test_models(data):
    given, values = data
    for model in identities():
        model.compile(keras.optimizers.SGD(0.0), "mae")
        for found in (model.predict(given, verbose=0), model.predict_on_batch(given), model(given)):
            assert_close(np.asarray(found), values)
        zeros = 0 * values
        history = model.fit(given, zeros, validation_data=(zeros, given), verbose=0).history
        found = [
            *history["loss"],
            *history["val_loss"],
            model.evaluate(iter([(zeros, given)]), verbose=0),
            model.train_on_batch(zeros, given),
            model.test_on_batch(zeros, zeros + 1, abs(np.asarray(given))),
        ]
        np.testing.assert_allclose(found, np.abs(values).mean(), rtol=1e-5)


def test_layers(data):
    given, values = data
    for source in (given, iter([given[:3], given[3:]])):
        scaler = layers.Normalization()
        scaler.adapt(source)
        assert_close(np.asarray(scaler(given)), (values - values.mean(0)) / values.std(0))


def test_losses_and_metrics(data):
    given, values = data
    for kind in (losses.MeanAbsoluteError, metrics.MeanAbsoluteError):
        assert_close(kind()(given, 0 * values).numpy(), np.abs(values).mean())
        assert_close(kind()(0 * values, given).numpy(), np.abs(values).mean())
    assert_close(metrics.Sum()(given).numpy(), values.sum())
    assert float(metrics.R2Score()(given, given)) == 1


def test_ops_and_graphs(data):
    given, values = data
    x = graph.placeholder((4, 2))
    found = [
        ops.cast(given, "float32"),
        ops.convert_to_tensor(given, "float32"),
        ops.convert_to_tensor(np.asarray(given).tolist(), float),
        ops.multiply(given, 1.0),
        keras.Variable(given, dtype="float32"),
        graph.function([x], x + 0.0)(given),
        graph.compile(lambda x: x / 2 * 2)(given),
    ]
    for each in found:
        assert_close(np.asarray(each), values)


def test_utils(data):
    given, values = data
    assert_close(utils.normalize(given), values / np.linalg.norm(values, axis=1, keepdims=True))
    windows, _ = utils.timeseries_dataset_from_array(given, given, 4)[0]
    assert windows.dtype != object
    assert_close(windows[0].astype(float), values)


@pytest.mark.parametrize("dtype", [object, "category", "Int64", "boolean"])
def test_labels_in_a_series(dtype):
    labels = pd.Series([1, 0, 0, 1]).astype(dtype)
    np.testing.assert_array_equal(utils.to_categorical(labels), np.eye(2)[[1, 0, 0, 1]])
    model = next(identities())
    model.compile("sgd", losses.SparseCategoricalCrossentropy(from_logits=True))
    found = model.train_on_batch(np.zeros((4, 2)), labels, class_weight={1: 3})
    assert found == pytest.approx(2 * np.log(2))


def test_a_missing_value_is_nan():
    table = pd.DataFrame({"a": [1, None], "b": [True, None]}).convert_dtypes()
    for given in (table, table.to_numpy()):
        np.testing.assert_array_equal(ops.convert_to_tensor(given), [[1, 1], [np.nan, np.nan]])


def test_large_integers_may_first_come_in_a_later_batch():
    model = Subclassed()
    found = model.predict(iter([LARGE[:1], LARGE[1:2]]), verbose=0)
    assert_close(found, LARGE[:2].astype(float))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: ops.convert_to_tensor(x),
        lambda x: ops.cast(x, "int32"),
        lambda x: layers.Embedding(9, 2)(x),
        lambda x: layers.Lambda(lambda x: x % 7)(x),
        lambda x: graph.compile(lambda x: x // 7)(x),
        lambda x: keras.Sequential([layers.Lambda(lambda x: x % 7)]).predict(x),
        lambda x: keras.Sequential([keras.Input((2,), dtype="int32"), layers.Dense(1)]).predict(x),
        lambda x: keras.Sequential([keras.Input((2,), dtype="int32"), layers.Dense(1)])(x),
        lambda x: utils.pad_sequences(x),
    ],
)
def test_what_must_be_int32_is_refused(use):
    with pytest.raises(ValueError, match="expected values that fit int32"):
        use(LARGE)


def test_padding_drops_no_fraction():
    with pytest.raises(ValueError, match=r"got 0\.5\. Pass dtype='float32'"):
        utils.pad_sequences([[0.5, 2.0], [1.0]])


def test_text_is_not_read_as_numbers():
    with pytest.raises(TypeError, match="Encode any text"):
        Subclassed().predict(pd.DataFrame({"code": ["007", "1"], "b": [True, False]}))
